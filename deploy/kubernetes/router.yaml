apiVersion: apps/v1
kind: Deployment
metadata: {name: trit-router}
spec:
  replicas: 1 # It remembers in its own memory where each conversation is.
  selector:
    matchLabels: {app: trit-router}
  template:
    metadata:
      labels: {app: trit-router}
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      terminationGracePeriodSeconds: 90
      securityContext:
        runAsNonRoot: true
        runAsUser: 99 # The image's own, which it gives only by name.
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: haproxy
          image: haproxy:2.8
          env:
            - {name: TRIT_LISTEN, value: "0.0.0.0:8080"}
            - {name: TRIT_REPLICA_1, value: "trit-replica-0:8080"}
            - {name: TRIT_REPLICA_2, value: "trit-replica-1:8080"}
            - {name: TRIT_REPLICA_3, value: "trit-replica-2:8080"}
          ports: [{name: http, containerPort: 8080}]
          readinessProbe:
            tcpSocket: {port: http}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts: [{name: config, mountPath: /usr/local/etc/haproxy}]
      volumes: [{name: config, configMap: {name: trit-router}}]
---
apiVersion: v1
kind: Service
metadata: {name: trit}
spec:
  selector: {app: trit-router}
  ports: [{port: 8080, targetPort: http}]
