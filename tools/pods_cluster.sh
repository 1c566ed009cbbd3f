#!/usr/bin/env bash
# A cluster of one real Node, for one command. pods.sh starts this in namespaces of its own, with
# no route out, so the private addresses here reach nothing else. When it ends, everything does.
set -euo pipefail
[ $$ = 1 ] || { echo "Run make test-pods." >&2; exit 2; }
work=$1
shift
programs=$("$PYTHON" -c 'from webhook.lab.programs import find_programs; print(find_programs().folder)')
export PATH=$work/runtime/usr/bin:$work/runtime/usr/sbin:$programs:$PATH
unset {http,https,all}_proxy {HTTP,HTTPS,ALL}_PROXY
node=10.200.0.1 pods=10.200.0.0/24 services=10.201.0.0/24

hostname node
for folder in /run /var/lib /var/log; do mount -t tmpfs tmpfs $folder; done
mount --make-rshared /
# The kubelet wants these values, and must not set them on the machine.
for folder in /proc/sys/kernel /proc/sys/vm; do mount --bind -o ro $folder $folder; done
for setting in vm/overcommit_memory=1 kernel/panic=10 kernel/panic_on_oops=1; do
  file=$(mktemp -p /run) && echo "${setting#*=}" >"$file" && mount --bind "$file" "/proc/sys/${setting%=*}"
done
# Mounted anew, each hierarchy starts at our own cgroup, and so the containers stay below that.
hierarchies=$(findmnt --list --noheadings --types cgroup,cgroup2 --output TARGET,FSTYPE,FS-OPTIONS)
umount --recursive /sys/fs/cgroup
mount -t tmpfs tmpfs /sys/fs/cgroup
while read -r target type options; do
  mkdir -p "$target" && mount -t "$type" -o "$options" cgroup "$target"
done <<<"$hierarchies"

clean_up() {
  # Or the shell would report each job that is killed.
  disown -a
  kill -KILL -1 || true
  sleep 2
  find /sys/fs/cgroup -depth -type d -path '*/k8s.io*' -exec rmdir {} + || true
}
trap clean_up EXIT

ip link set lo up
ip link add pods type bridge
ip address add $node/24 dev pods
ip link set pods up
ip route add default dev pods
# This setting belongs to our own network namespace. A Pod reaches a Service by it.
echo 1 >/proc/sys/net/ipv4/ip_forward

start() { "$@" >"/var/log/$1.log" 2>&1 & }
wait_for() {
  for _ in $(seq 120); do "$@" >/dev/null 2>&1 && return || sleep 1; done
  tail -n 15 /var/log/*.log >&2
  echo "Waited two minutes for: $*" >&2
  return 1
}

pki=/run/pki token=$(od -An -N16 -tx1 /dev/urandom | tr -d ' ')
"$PYTHON" -m webhook certs generate --dir $pki --host $node --host ${services%0/24}1 >/dev/null
echo "$token,admin,admin,system:masters" >$pki/tokens
echo "$token-manager,system:kube-controller-manager,manager" >>$pki/tokens
echo "$token-scheduler,system:kube-scheduler,scheduler" >>$pki/tokens
for user in "" -manager -scheduler; do
  export KUBECONFIG=/run/kubeconfig$user
  kubectl config set-cluster pods --server=https://$node:6443 --certificate-authority=$pki/ca.crt
  kubectl config set-credentials user --token="$token$user"
  kubectl config set-context pods --cluster=pods --user=user
  kubectl config use-context pods
done >/dev/null
export KUBECONFIG=/run/kubeconfig KUBECACHEDIR=/run/kubectl

start etcd --data-dir=/var/lib/etcd --unsafe-no-fsync
start kube-apiserver --etcd-servers=http://127.0.0.1:2379 --advertise-address=$node \
  --service-cluster-ip-range=$services --tls-cert-file=$pki/tls.crt --tls-private-key-file=$pki/tls.key \
  --token-auth-file=$pki/tokens --authorization-mode=RBAC --kubelet-preferred-address-types=InternalIP \
  --service-account-issuer=https://$node --service-account-key-file=$pki/tls.key \
  --service-account-signing-key-file=$pki/tls.key
wait_for kubectl get --raw /readyz
start kube-controller-manager --kubeconfig=$KUBECONFIG-manager --leader-elect=false \
  --use-service-account-credentials --root-ca-file=$pki/ca.crt --flex-volume-plugin-dir=/run/volumes
start kube-scheduler --kubeconfig=$KUBECONFIG-scheduler --leader-elect=false
start kube-proxy --kubeconfig=$KUBECONFIG --cluster-cidr=$pods --conntrack-max-per-core=0 \
  --conntrack-tcp-timeout-established=0 --conntrack-tcp-timeout-close-wait=0 --oom-score-adj=0

mkdir /run/cni
cat >/run/cni/pods.conflist <<END
{"cniVersion": "0.4.0", "name": "pods", "plugins": [{"type": "bridge", "bridge": "pods", "hairpinMode": true,
  "ipam": {"type": "host-local", "subnet": "$pods", "gateway": "$node", "routes": [{"dst": "0.0.0.0/0"}]}}]}
END
cat >/run/containerd.toml <<END
version = 2
disabled_plugins = ["io.containerd.internal.v1.opt"]
[plugins."io.containerd.grpc.v1.cri"]
sandbox_image = "localhost/stand-in:latest"
restrict_oom_score_adj = true
cni = {bin_dir = "$work/runtime/usr/lib/cni", conf_dir = "/run/cni"}
END
start containerd --config /run/containerd.toml
wait_for ctr version
for image in "$work"/images/*; do ctr -n k8s.io images import "$image" >/dev/null; done

cat >/run/kubelet.yaml <<END
apiVersion: kubelet.config.k8s.io/v1beta1
kind: KubeletConfiguration
authentication: {anonymous: {enabled: true}, webhook: {enabled: false}}
authorization: {mode: AlwaysAllow}
cgroupsPerQOS: false
enforceNodeAllocatable: []
evictionHard: {}
imageGCHighThresholdPercent: 100
failCgroupV1: false
failSwapOn: false
oomScoreAdj: 0
resolvConf: ""
volumePluginDir: /run/volumes
END
start kubelet --config=/run/kubelet.yaml --kubeconfig=$KUBECONFIG --node-ip=$node
wait_for kubectl wait node/node --for=condition=Ready --timeout=1s

CVK_GUARD_CLUSTER=$KUBECONFIG "$@"
