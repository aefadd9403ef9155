apiVersion: apps/v1
kind: StatefulSet
metadata: {name: trit-replica}
spec:
  replicas: 3 # haproxy.cfg has a line for each, and each has a service below.
  serviceName: trit-replica
  podManagementPolicy: Parallel
  selector:
    matchLabels: {app: trit-replica}
  template:
    metadata:
      labels: {app: trit-replica}
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      terminationGracePeriodSeconds: 90 # A replica that is stopped first finishes its replies.
      securityContext:
        runAsNonRoot: true
        fsGroup: 65532
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: trit
          image: trit
          # Clients may call the service by any name, since each request needs the key.
          args: [serve, bonsai2-2b, --host, 0.0.0.0, --allow-host, "*"]
          env:
            - name: TRIT_API_KEY
              valueFrom:
                secretKeyRef: {name: trit, key: api-key}
          ports: [{name: http, containerPort: 8080}]
          resources: # For a GPU, add nvidia.com/gpu: 1 to the limits.
            requests: {cpu: "4", memory: 4Gi}
            limits: {memory: 4Gi}
          # /health says 503 while the model is downloaded and loaded, which is no reason to restart.
          readinessProbe:
            httpGet: {path: /health, port: http}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: models, mountPath: /data}
            - {name: tmp, mountPath: /tmp}
      volumes: [{name: tmp, emptyDir: {}}]
  volumeClaimTemplates:
    - metadata: {name: models}
      spec:
        accessModes: [ReadWriteOnce]
        resources:
          requests: {storage: 20Gi}
---
# The router must reach one replica and not any of them. A service's address also outlives its pod's.
apiVersion: v1
kind: Service
metadata: {name: trit-replica-0}
spec:
  selector: {statefulset.kubernetes.io/pod-name: trit-replica-0}
  ports: [{port: 8080, targetPort: http}]
---
apiVersion: v1
kind: Service
metadata: {name: trit-replica-1}
spec:
  selector: {statefulset.kubernetes.io/pod-name: trit-replica-1}
  ports: [{port: 8080, targetPort: http}]
---
apiVersion: v1
kind: Service
metadata: {name: trit-replica-2}
spec:
  selector: {statefulset.kubernetes.io/pod-name: trit-replica-2}
  ports: [{port: 8080, targetPort: http}]
