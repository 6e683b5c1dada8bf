apiVersion: apps/v1
kind: StatefulSet
metadata: {name: seamgate}
spec:
  # Each replica also has a Service below, and a line in nginx.conf.
  replicas: 3
  serviceName: seamgate-pods
  podManagementPolicy: Parallel
  selector: {matchLabels: {app: seamgate}}
  template:
    metadata: {labels: {app: seamgate}}
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 10001
        fsGroup: 10001
        # Otherwise each mount would make the private spool readable by the group.
        fsGroupChangePolicy: OnRootMismatch
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: seamgate
          image: seamgate
          args: [run, --config, /etc/seamgate/config/gateway.yaml]
          ports:
            - {name: otlp-http, containerPort: 4318}
            - {name: health, containerPort: 13133}
          readinessProbe: {httpGet: {port: health}, periodSeconds: 2}
          livenessProbe: {httpGet: {port: health, path: /live}, initialDelaySeconds: 30}
          resources:
            requests: {cpu: 250m, memory: 256Mi}
            limits: {memory: 2Gi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: spool, mountPath: /var/lib/seamgate}
            - {name: config, mountPath: /etc/seamgate/config}
            - {name: secrets, mountPath: /etc/seamgate/secrets}
            - {name: tls, mountPath: /etc/seamgate/tls}
            - {name: tmp, mountPath: /tmp}
      volumes:
        - {name: config, configMap: {name: seamgate}}
        - {name: secrets, secret: {secretName: seamgate}}
        - {name: tls, secret: {secretName: seamgate-tls}}
        - {name: tmp, emptyDir: {medium: Memory}}
  volumeClaimTemplates:
    - metadata: {name: spool}
      spec:
        accessModes: [ReadWriteOnce]
        resources: {requests: {storage: 10Gi}}
---
apiVersion: v1
kind: Service
metadata: {name: seamgate-pods}
spec:
  clusterIP: None
  selector: {app: seamgate}
# nginx resolves its servers once, so each pod gets an address that outlives it.
---
apiVersion: v1
kind: Service
metadata: {name: seamgate-0}
spec:
  selector: {statefulset.kubernetes.io/pod-name: seamgate-0}
  ports: [{port: 4318}]
---
apiVersion: v1
kind: Service
metadata: {name: seamgate-1}
spec:
  selector: {statefulset.kubernetes.io/pod-name: seamgate-1}
  ports: [{port: 4318}]
---
apiVersion: v1
kind: Service
metadata: {name: seamgate-2}
spec:
  selector: {statefulset.kubernetes.io/pod-name: seamgate-2}
  ports: [{port: 4318}]
