apiVersion: v1
kind: Namespace
metadata:
  name: postern
  labels:
    pod-security.kubernetes.io/enforce: restricted
