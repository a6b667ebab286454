# Nothing reaches a sandbox and a sandbox reaches nothing, if the network plugin enforces policies.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: postern-sandboxes
  namespace: postern
spec:
  podSelector:
    matchLabels:
      postern.role: sandbox
  policyTypes: [Ingress, Egress]
