# The watcher and sandboxes mount both, so with several nodes the storage class must offer ReadWriteMany.
# postern-records holds the homes, a private copy of the work tree for each policy, and what `postern undo` brings back.
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  name: postern-work
  namespace: postern
spec:
  accessModes: [ReadWriteMany]
  resources:
    requests:
      storage: 10Gi
---
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  name: postern-records
  namespace: postern
spec:
  accessModes: [ReadWriteMany]
  resources:
    requests:
      storage: 30Gi
