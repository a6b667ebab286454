apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: postern
resources: [namespace.yaml, role.yaml, network-policy.yaml, claims.yaml, watcher.yaml]
configMapGenerator:
  - name: postern
    files: [config.json]
images:
  # Where you pushed the image that docker/Dockerfile builds.
  - name: postern
    newName: registry.example/postern
    newTag: 0.1.0
