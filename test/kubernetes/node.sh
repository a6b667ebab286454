#!/usr/bin/env bash
# The first process of the test cluster's namespaces: a control plane and one node. with-cluster.sh starts it.
# Usage: node.sh DIR CGROUP_ROOT
set -euo pipefail
dir=$1
cgroup_root=$2
shipped=$(cd "$(dirname "$0")/../../kubernetes/node" && pwd)
[ $$ = 1 ] || { echo "node.sh needs namespaces of its own: use with-cluster.sh" >&2 && exit 1; }
cd "$dir"

# These ranges are reserved for documentation, and the namespace has no route out.
node=192.0.2.1
api_service=198.51.100.1
pods=192.0.2.128/25
hostname node
ip link set lo up
ip address add $node/32 dev lo
ip address add $api_service/32 dev lo

mount -t tmpfs tmpfs /run
for name in lib log; do
  mkdir -p var/$name
  mount --bind var/$name /var/$name
done
# The kubelet sets these unless they already read so, and they belong to the whole machine.
for pair in vm/overcommit_memory=1 vm/panic_on_oom=0 kernel/panic=10 kernel/panic_on_oops=1 \
  kernel/keys/root_maxkeys=1000000 kernel/keys/root_maxbytes=25000000; do
  stand_in=$(mktemp /run/sysctl.XXXXXX)
  echo "${pair#*=}" >"$stand_in"
  mount --bind "$stand_in" "/proc/sys/${pair%=*}"
done
mount --make-rshared /

openssl req -x509 -newkey rsa:2048 -nodes -days 2 -subj /CN=postern-test -keyout key.pem -out cert.pem \
  -addext "subjectAltName=IP:127.0.0.1,IP:$node,IP:$api_service" 2>/dev/null
token=$(openssl rand -hex 16)
echo "$token,admin,admin,system:masters" >tokens.csv
cat >admin.yaml <<CONF
apiVersion: v1
kind: Config
current-context: test
clusters: [{ name: test, cluster: { server: "https://$node", certificate-authority: $dir/cert.pem } }]
users: [{ name: test, user: { token: "$token" } }]
contexts: [{ name: test, context: { cluster: test, user: test, namespace: postern } }]
CONF

mkdir -p cni/open cni/closed /var/lib/kubelet/seccomp
cp "$shipped/closed-network.conflist" cni/closed/
cp "$shipped/postern-seccomp.json" /var/lib/kubelet/seccomp/
cat >cni/open/open.conflist <<CONF
{ "cniVersion": "0.4.0", "name": "open", "plugins": [{ "type": "bridge", "bridge": "open", "isDefaultGateway": true,
  "ipam": { "type": "host-local", "subnet": "$pods" } }] }
CONF
cat >containerd.toml <<CONF
version = 2
[plugins."io.containerd.internal.v1.opt"]
path = "$dir/opt"
[plugins."io.containerd.grpc.v1.cri"]
sandbox_image = "localhost/pause:test"
restrict_oom_score_adj = true
disable_apparmor = true
cni = { bin_dir = "/usr/lib/cni", conf_dir = "$dir/cni/open" }
[plugins."io.containerd.grpc.v1.cri".containerd.runtimes.runc]
runtime_type = "io.containerd.runc.v2"
[plugins."io.containerd.grpc.v1.cri".containerd.runtimes.postern-closed]
runtime_type = "io.containerd.runc.v2"
cni_conf_dir = "$dir/cni/closed"
CONF
cat >kubelet.yaml <<CONF
apiVersion: kubelet.config.k8s.io/v1beta1
kind: KubeletConfiguration
authentication: { anonymous: { enabled: true }, webhook: { enabled: false } }
authorization: { mode: AlwaysAllow }
containerRuntimeEndpoint: unix:///run/containerd/containerd.sock
cgroupDriver: cgroupfs
cgroupRoot: /$cgroup_root
failCgroupV1: false
failSwapOn: false
oomScoreAdj: 0
makeIPTablesUtilChains: false
resolvConf: ""
imageGCHighThresholdPercent: 100
evictionHard: { memory.available: 50Mi }
podPidsLimit: 256
CONF

start() { "$@" >"$1.log" 2>&1 & }
start containerd --config containerd.toml
ETCD_UNSUPPORTED_ARCH=arm64 start etcd --data-dir /run/etcd --listen-client-urls http://127.0.0.1:2379 \
  --advertise-client-urls http://127.0.0.1:2379 --listen-peer-urls http://127.0.0.1:2380
start kube-apiserver --etcd-servers http://127.0.0.1:2379 --secure-port 443 --advertise-address $node \
  --tls-cert-file cert.pem --tls-private-key-file key.pem --token-auth-file tokens.csv --authorization-mode RBAC \
  --service-account-key-file cert.pem --service-account-signing-key-file key.pem --service-account-issuer test \
  --service-cluster-ip-range $api_service/24 --watch-cache=false --endpoint-reconciler-type none \
  --kubelet-preferred-address-types InternalIP
until [ -e images-made ]; do sleep 0.2; done
for archive in images/*.tar; do ctr --namespace k8s.io images import "$archive"; done
until kubectl --kubeconfig admin.yaml --cache-dir cache get --raw /readyz >/dev/null 2>&1; do sleep 0.5; done
start kube-controller-manager --kubeconfig admin.yaml --leader-elect=false --secure-port 0 --root-ca-file cert.pem
start kube-scheduler --kubeconfig admin.yaml --leader-elect=false --secure-port 0
start kubelet --kubeconfig admin.yaml --config kubelet.yaml --node-ip $node
wait
