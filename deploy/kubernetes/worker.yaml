# Needs Kubernetes 1.33 with user namespaces, in a namespace whose Pod Security
# level is privileged: the other levels forbid Unconfined.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: sbx-worker
spec:
  replicas: 2
  selector:
    matchLabels: {app.kubernetes.io/name: sbx, app.kubernetes.io/component: worker}
  template:
    metadata:
      labels: {app.kubernetes.io/name: sbx, app.kubernetes.io/component: worker}
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      # Kubernetes allows procMount: Unmasked only with this.
      hostUsers: false
      # Longer than preStop.
      terminationGracePeriodSeconds: 330
      securityContext:
        runAsNonRoot: true
        runAsUser: 7420
        runAsGroup: 7420
      containers:
        - name: worker
          # Load it into the nodes, or name your own registry and drop the policy.
          image: sbx:local
          imagePullPolicy: Never
          command: [sbx, worker, --slots, "2"]
          # This SIGTERM lets running jobs finish. After five minutes, that of
          # Kubernetes hands the rest back. A worker that is done sooner takes the
          # hook with it, which shows as a harmless FailedPreStopHook event.
          lifecycle:
            preStop:
              exec:
                command: [sh, -c, "kill 1; sleep 300"]
          env:
            # Only a running server can issue it; see ../README.md.
            - name: SBX_JOIN
              valueFrom:
                secretKeyRef: {name: sbx-join, key: token}
          # Jobs may set aside nine tenths of the memory. cgroups are read-only
          # here, so their limits are polled. If they overshoot this one, the
          # whole container is killed and its jobs run again.
          resources:
            requests: {cpu: "2", memory: 2Gi}
            limits: {memory: 2Gi}
          # No capabilities: sandboxes are made in user namespaces.
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
            # The runtime's filter refuses new namespaces and mounts. Jobs get the filter of sbx.
            seccompProfile: {type: Unconfined}
            # The runtime's profile refuses mounts. On Ubuntu 24.04 and later, load
            # ../apparmor/sbx on the nodes: {type: Localhost, localhostProfile: sbx}
            appArmorProfile: {type: Unconfined}
            # The kernel mounts a new /proc only where no part of the old one is covered.
            procMount: Unmasked
          volumeMounts:
            - {name: scratch, mountPath: /var/lib/sbx}
      volumes:
        - name: scratch
          emptyDir: {}
