apiVersion: apps/v1
kind: Deployment
metadata: {name: seamgate-balancer}
spec:
  # The hash has no state, so every balancer routes alike.
  replicas: 2
  selector: {matchLabels: {app: seamgate-balancer}}
  template:
    metadata: {labels: {app: seamgate-balancer}}
    spec:
      automountServiceAccountToken: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 101
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: nginx
          image: nginx:1.30
          command: [nginx, -e, stderr, -c, /etc/seamgate/config/nginx.conf, -g, "daemon off;"]
          ports: [{name: otlp-http, containerPort: 4318}]
          readinessProbe: {tcpSocket: {port: otlp-http}}
          resources:
            requests: {cpu: 50m, memory: 32Mi}
            limits: {memory: 256Mi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: config, mountPath: /etc/seamgate/config}
            - {name: tls, mountPath: /etc/seamgate/tls}
            - {name: tmp, mountPath: /tmp}
      volumes:
        - {name: config, configMap: {name: seamgate-balancer}}
        - {name: tls, secret: {secretName: seamgate-tls}}
        - {name: tmp, emptyDir: {medium: Memory}}
---
apiVersion: v1
kind: Service
metadata: {name: seamgate}
spec:
  selector: {app: seamgate-balancer}
  ports: [{port: 4318}]
