# For a cluster that enforces no NetworkPolicy. Each node needs the handler: see docs/kubernetes.md.
apiVersion: node.k8s.io/v1
kind: RuntimeClass
metadata:
  name: postern-closed
handler: postern-closed
