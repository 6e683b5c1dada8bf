apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources: [statefulset.yaml, balancer.yaml]
configMapGenerator:
  - {name: seamgate, files: [gateway.yaml]}
  - {name: seamgate-balancer, files: [nginx.conf]}
images:
  - {name: seamgate, newName: registry.example.com/seamgate, newTag: 0.1.0}
