#!/usr/bin/env bash
# Runs a command beside a real one-node cluster, and takes the cluster down afterwards. Both are in a network
# namespace with no way out, and the cluster has mounts, processes and a control group root of its own.
# Usage, as root: with-cluster.sh COMMAND...
set -euo pipefail
here=$(cd "$(dirname "$0")" && pwd)
tools=${XDG_CACHE_HOME:-$HOME/.cache}/postern/kubernetes-1.34
PATH=$PATH:/usr/sbin:/sbin:$tools/bin
packages=(kubernetes-server=1.34 kubernetes-node=1.34 kubernetes-client=1.34 etcd=3.4)

fail() { echo "postern: $*" >&2 && exit 1; }

install_programs() {
  "$here/../../docker/install.sh" containerd:containerd runc:runc /usr/lib/cni/bridge:containernetworking-plugins \
    ip:iproute2 busybox:busybox-static openssl:openssl git:git curl:curl
  local missing=()
  for program in etcd kube-apiserver kube-controller-manager kube-scheduler kubelet kubectl; do
    command -v $program >/dev/null || missing+=("$program")
  done
  [ ${#missing[@]} -gt 0 ] || return 0
  command -v micromamba >/dev/null ||
    fail "not installed: ${missing[*]}. Put them on PATH (conda-forge: ${packages[*]}), or install micromamba"
  echo "postern: installing ${packages[*]} with micromamba" >&2
  micromamba create --yes --quiet --prefix "$tools" --override-channels --channel conda-forge "${packages[@]}"
}

hierarchies() { awk '$3 ~ /^cgroup2?$/ { print $2 }' /proc/mounts; }

make_cgroups() {
  for hierarchy in $(hierarchies); do
    mkdir "$hierarchy/$cgroup_root"
    for file in cpuset.cpus cpuset.mems; do
      [ ! -e "$hierarchy/$file" ] || cat "$hierarchy/$file" >"$hierarchy/$cgroup_root/$file"
    done
  done
}

take_down() {
  echo "postern: taking the cluster down" >&2
  if [ -n "${cluster:-}" ]; then
    # The end of a namespace's first process is the end of all the others.
    kill -KILL "${first:-$cluster}" 2>/dev/null || true
    wait "$cluster" 2>/dev/null || true
  fi
  for hierarchy in $(hierarchies); do
    find "$hierarchy/$cgroup_root" -depth -type d -delete 2>/dev/null || true
  done
  rm -rf --one-file-system "$dir"
}

inside() { nsenter --target "$first" --net "$@"; }
admin() { inside kubectl --kubeconfig "$dir/admin.yaml" --cache-dir "$dir/cache" "$@"; }

await() {
  local end=$((SECONDS + 240))
  until "$@" >"$dir/await.log" 2>&1; do
    if [ $SECONDS -gt $end ] || ! kill -0 "$cluster" 2>/dev/null; then
      tail -n 8 "$dir"/*.log >&2
      fail "the cluster did not come up: $*"
    fi
    sleep 0.5
  done
}

[ "$(id -u)" = 0 ] || fail "the test cluster needs root, to make namespaces and control groups"
install_programs
dir=$(mktemp -d /var/tmp/postern-cluster.XXXXXX)
cgroup_root=postern-cluster-$$
trap take_down EXIT
chmod 711 "$dir"
make_cgroups

echo "postern: bringing up a one-node cluster" >&2
setsid unshare --net --mount --uts --pid --fork --kill-child --mount-proc "$here/node.sh" "$dir" "$cgroup_root" \
  >"$dir/node.log" 2>&1 </dev/null &
cluster=$!
node "$here/../rig/make-images.js" "$dir/images"
node "$here/database-images.js" "$dir/images"
touch "$dir/images-made"
await test -e "$dir/admin.yaml"
first=$(tr -d ' ' <"/proc/$cluster/task/$cluster/children")
await admin wait --for condition=Ready node/node

# Tests make their folders in TMPDIR, which is what the claim "scratch" holds.
mkdir -m 755 "$dir/scratch"
admin apply -f "$here/../../kubernetes/namespace.yaml" -f "$here/../../kubernetes/role.yaml" \
  -f "$here/../../kubernetes/network-policy.yaml" -f "$here/../../kubernetes/node/runtime-class.yaml" >/dev/null
sed "s|SCRATCH|$dir/scratch|" "$here/scratch-claim.yaml" | admin apply -f - >/dev/null
await admin wait --for jsonpath=.status.phase=Bound pvc/scratch
await admin get serviceaccount default
token=$(admin create token postern-watcher --duration 24h)
sed "s|token: \"[^\"]*\"|token: \"$token\"|" "$dir/admin.yaml" >"$dir/watcher.yaml"

inside env TEST_CLUSTER="$dir" TEST_CLUSTER_PID="$first" TMPDIR="$dir/scratch" KUBECACHEDIR="$dir/cache" "$@"
