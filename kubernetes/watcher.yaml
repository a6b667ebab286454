# One session: a watcher, and an egress container for the proxy and your launcher. They share only two folders.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: postern
  namespace: postern
spec:
  replicas: 1
  strategy:
    type: Recreate
  selector:
    matchLabels:
      postern.role: watcher
  template:
    metadata:
      labels:
        postern.role: watcher
      annotations:
        kubectl.kubernetes.io/default-container: egress
    spec:
      serviceAccountName: postern-watcher
      # The token is mounted by hand below, so that the egress container does not get it.
      automountServiceAccountToken: false
      enableServiceLinks: false
      # The last changes come home after the signal.
      terminationGracePeriodSeconds: 75
      securityContext:
        runAsNonRoot: true
        runAsUser: 1000
        runAsGroup: 1000
        # Makes new, empty claims writable. Remove these two lines if user 1000 can already write yours.
        fsGroup: 1000
        fsGroupChangePolicy: OnRootMismatch
        seccompProfile:
          type: RuntimeDefault
      containers:
        - name: watcher
          image: postern
          command: [postern, watch, --keep, --quiet, --config, /etc/postern/config.json]
          env:
            - { name: POSTERN_MAILBOX, value: /run/memory }
            - { name: POSTERN_EGRESS, value: /run/egress }
            - { name: POSTERN_WORKSPACE, value: /work }
            - { name: POSTERN_ROOT, value: /records/homes }
            - { name: POSTERN_STATE, value: /records/state }
            # Holds what `postern undo` brings back, and work that waits for `postern apply`.
            - { name: XDG_STATE_HOME, value: /records/user }
          readinessProbe:
            exec:
              command: [grep, -Eq, '"state": ?"ready"', /run/memory/host.json]
            periodSeconds: 5
          resources:
            requests: { cpu: 100m, memory: 256Mi }
            limits: { memory: 1Gi }
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: { drop: [ALL] }
          volumeMounts:
            - { name: mailbox, mountPath: /run/memory }
            - { name: egress, mountPath: /run/egress, readOnly: true }
            - { name: work, mountPath: /work }
            - { name: records, mountPath: /records }
            - { name: config, mountPath: /etc/postern, readOnly: true }
            - { name: token, mountPath: /var/run/secrets/kubernetes.io/serviceaccount, readOnly: true }
        - name: egress
          image: postern
          # Add --allow and --route flags, and your launcher after "--".
          command: [postern, egress, --socket, /run/egress/egress.sock]
          resources:
            requests: { cpu: 100m, memory: 128Mi }
            limits: { memory: 1Gi }
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: { drop: [ALL] }
          volumeMounts:
            - { name: mailbox, mountPath: /run/memory }
            - { name: egress, mountPath: /run/egress }
      volumes:
        - { name: mailbox, emptyDir: {} }
        - { name: egress, emptyDir: {} }
        - { name: work, persistentVolumeClaim: { claimName: postern-work } }
        - { name: records, persistentVolumeClaim: { claimName: postern-records } }
        - { name: config, configMap: { name: postern } }
        - name: token
          projected:
            sources:
              - serviceAccountToken: { path: token }
              - configMap:
                  name: kube-root-ca.crt
              - downwardAPI:
                  items: [{ path: namespace, fieldRef: { fieldPath: metadata.namespace } }]
