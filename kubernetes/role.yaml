apiVersion: v1
kind: ServiceAccount
metadata:
  name: postern-watcher
  namespace: postern
automountServiceAccountToken: false
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: postern-watcher
  namespace: postern
rules:
  - apiGroups: [""]
    resources: [pods]
    verbs: [create, get, list, watch, delete]
  # Attaching over a WebSocket needs get, and on newer clusters create as well.
  - apiGroups: [""]
    resources: [pods/attach]
    verbs: [get, create]
  # Only for durable runs, whose pods the next watcher enters this way, and for the checks of services.
  - apiGroups: [""]
    resources: [pods/exec]
    verbs: [get, create]
  # Only to show the last lines of a service that does not become ready.
  - apiGroups: [""]
    resources: [pods/log]
    verbs: [get]
  # To name a missing claim at start.
  - apiGroups: [""]
    resources: [persistentvolumeclaims]
    verbs: [get]
  # Only an event says why a volume or a pod's network could not be set up.
  - apiGroups: [""]
    resources: [events]
    verbs: [list]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: postern-watcher
  namespace: postern
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: postern-watcher
subjects:
  - kind: ServiceAccount
    name: postern-watcher
    namespace: postern
