# The watcher and every sandbox mount both, so with several nodes the storage class must offer ReadWriteMany.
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
      storage: 10Gi
