apiVersion: v1
kind: PersistentVolume
metadata: { name: scratch }
spec:
  capacity: { storage: 100Gi }
  accessModes: [ReadWriteMany]
  local: { path: SCRATCH }
  claimRef: { namespace: postern, name: scratch }
  nodeAffinity:
    required:
      nodeSelectorTerms: [{ matchExpressions: [{ key: kubernetes.io/hostname, operator: Exists }] }]
---
apiVersion: v1
kind: PersistentVolumeClaim
metadata: { name: scratch, namespace: postern }
spec:
  accessModes: [ReadWriteMany]
  volumeName: scratch
  resources: { requests: { storage: 100Gi } }
