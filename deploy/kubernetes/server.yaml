apiVersion: v1
kind: Service
metadata:
  name: sbx
spec:
  selector: {app.kubernetes.io/name: sbx, app.kubernetes.io/component: server}
  ports:
    - {name: api, port: 7420, targetPort: api}
    - {name: broker, port: 7421, targetPort: broker}
---
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: sbx
spec:
  # The broker is inside. A second replica would be a second, unrelated fleet.
  replicas: 1
  serviceName: sbx
  selector:
    matchLabels: {app.kubernetes.io/name: sbx, app.kubernetes.io/component: server}
  template:
    metadata:
      labels: {app.kubernetes.io/name: sbx, app.kubernetes.io/component: server}
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      # No job runs here, so the pod meets the restricted Pod Security Standard.
      securityContext:
        runAsNonRoot: true
        runAsUser: 7420
        runAsGroup: 7420
        fsGroup: 7420
        fsGroupChangePolicy: OnRootMismatch
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: server
          # Load it into the nodes, or name your own registry and drop the policy.
          image: sbx:local
          imagePullPolicy: Never
          # Tokens name both hosts: the Service, and the end of a port-forward.
          command: [sbx, serve, --listen, ":7420", --no-link, --slots, "0", --advertise, sbx, --advertise, localhost]
          ports:
            - {name: api, containerPort: 7420}
            - {name: broker, containerPort: 7421}
          # Any answer will do: every route needs a token. A bare connection would be logged.
          readinessProbe:
            exec:
              command: [curl, --silent, --show-error, --insecure, --output, /dev/null, "https://localhost:7420/v1"]
            timeoutSeconds: 10
          resources:
            requests: {cpu: 500m, memory: 512Mi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: data, mountPath: /var/lib/sbx}
  volumeClaimTemplates:
    - metadata:
        name: data
      spec:
        # A block device or a local disk, not NFS.
        accessModes: [ReadWriteOnce]
        resources:
          requests: {storage: 20Gi}
