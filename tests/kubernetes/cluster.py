"""A one-node cluster, each of whose parts is a systemd service."""

import json
import os
import secrets
import ssl
import urllib.error
import urllib.request
from pathlib import Path

from machine import UNITS, sh, until

TOOLS = Path(os.environ["KUBERNETES"])
HOME = Path("/run/cluster")
KUBECONFIG = HOME / "kubeconfig"
CONTAINERD_CONFIG = Path("/etc/containerd/config.toml")
NODE, PODS, SERVICES, DNS = "192.0.2.1", "198.51.100.0/24", "203.0.113.0/24", "203.0.113.10"
SERVER = "https://127.0.0.1:6443"
TINY = "registry.test/tiny:1"
CTR = "ctr -n k8s.io"
KEY, CERTIFICATE = HOME / "key.pem", HOME / "certificate.pem"
# Each controller that the tests can do without would only slow the guest.
CONTROLLERS = ("daemonset,job,endpointslice,serviceaccount,root-ca-cert-publisher,garbagecollector,"
               "nodelifecycle")


def api(path, body=None, method=None):
    """Gives the answer's JSON or text, or None if there is no such object. A body may be YAML."""
    kind = "merge-patch+json" if method == "PATCH" else "yaml"
    if isinstance(body, dict):
        body = json.dumps(body)
    request = urllib.request.Request(
        SERVER + path, body and body.encode(), method=method,
        headers={"Authorization": f"Bearer {(HOME / 'token').read_text()}",
                 "Content-Type": f"application/{kind}"})
    try:
        with urllib.request.urlopen(
                request, timeout=120,
                context=ssl.create_default_context(cafile=CERTIFICATE)) as answer:
            text = answer.read().decode()
            return json.loads(text) if "json" in answer.headers["Content-Type"] else text
    except urllib.error.HTTPError as error:
        if error.code == 404:
            return None
        raise OSError(error.read().decode()) from None


def is_ready():
    try:
        return api("/readyz") == "ok"
    except OSError:
        assert Path("/sys/fs/cgroup/system.slice/kube-apiserver.service").exists()
        return False


def write(name, content):
    (HOME / name).write_text(content if isinstance(content, str) else json.dumps(content))
    return HOME / name


def serve(name, command, settings=""):
    (UNITS / f"{name}.service").write_text(
        f"[Service]\nExecStart={command}\nTimeoutSec=600\n{settings}")
    sh("systemctl start", name)


def make_credentials():
    sh("openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=cluster "
       "-addext subjectAltName=IP:127.0.0.1 -keyout", KEY, "-out", CERTIFICATE)
    token = secrets.token_hex()
    write("token", token)
    write("tokens.csv", f"{token},admin,admin,system:masters\n")
    write("kubeconfig", {
        "apiVersion": "v1", "kind": "Config", "current-context": "test",
        "clusters": [{"name": "test", "cluster": {"server": SERVER,
                                                  "certificate-authority": str(CERTIFICATE)}}],
        "users": [{"name": "test", "user": {"token": token}}],
        "contexts": [{"name": "test", "context": {"cluster": "test", "user": "test"}}]}
    ).chmod(0o600)


def start_control_plane():
    serve("etcd", f"{TOOLS}/bin/etcd --data-dir {HOME}/etcd --logger zap --log-level error")
    serve("kube-apiserver",
          f"{TOOLS}/bin/kube-apiserver --etcd-servers http://127.0.0.1:2379 "
          f"--advertise-address {NODE} --service-cluster-ip-range {SERVICES} --allow-privileged "
          f"--tls-cert-file {CERTIFICATE} --tls-private-key-file {KEY} "
          f"--token-auth-file {HOME}/tokens.csv --service-account-issuer https://cluster.test "
          f"--service-account-key-file {CERTIFICATE} --service-account-signing-key-file {KEY} "
          "--kubelet-preferred-address-types InternalIP --enable-priority-and-fairness=false "
          # The cache needs notices of progress, which conda-forge's etcd is too old to send.
          "--watch-cache=false")
    until(is_ready, 600)
    alone = f"--kubeconfig {KUBECONFIG} --leader-elect=false --secure-port 0"
    serve("kube-controller-manager", f"{TOOLS}/bin/kube-controller-manager {alone} "
          f"--controllers {CONTROLLERS} --root-ca-file {CERTIFICATE}")
    serve("kube-scheduler", f"{TOOLS}/bin/kube-scheduler {alone}")


def start_containerd():
    for folder in ("/etc/cni/net.d", CONTAINERD_CONFIG.parent):
        Path(folder).mkdir(parents=True, exist_ok=True)
    Path("/etc/cni/net.d/10-pods.conflist").write_text(json.dumps({
        "cniVersion": "0.4.0", "name": "pods", "plugins": [{
            "type": "ptp",
            "ipam": {"type": "host-local", "subnet": PODS, "routes": [{"dst": "0.0.0.0/0"}]}}]}))
    CONTAINERD_CONFIG.write_text(f"""version = 3
root = "/disk/containerd"

[plugins."io.containerd.cri.v1.images".pinned_images]
sandbox = "registry.test/pause:1"

[plugins."io.containerd.cri.v1.runtime"]
disable_apparmor = true

[plugins."io.containerd.cri.v1.runtime".cni]
bin_dirs = ["{TOOLS}/lib/cni"]

[plugins."io.containerd.cri.v1.runtime".containerd.runtimes.runc]
runtime_type = "io.containerd.runc.v2"

[plugins."io.containerd.cri.v1.runtime".containerd.runtimes.runc.options]
SystemdCgroup = true
""")
    serve("containerd", "/usr/bin/containerd", "Type=notify\nDelegate=yes\nKillMode=process\n")


def start_node():
    kubelet = write("kubelet.json", {
        "apiVersion": "kubelet.config.k8s.io/v1beta1", "kind": "KubeletConfiguration",
        "authentication": {"anonymous": {"enabled": True}, "webhook": {"enabled": False}},
        "authorization": {"mode": "AlwaysAllow"}, "cgroupDriver": "systemd",
        "tlsCertFile": str(CERTIFICATE), "tlsPrivateKeyFile": str(KEY),
        "clusterDNS": [DNS], "clusterDomain": "cluster.local", "resolvConf": "",
        "localStorageCapacityIsolation": False, "evictionHard": {"memory.available": "1Mi"},
        "imageGCHighThresholdPercent": 100, "syncFrequency": "20s"})
    serve("kubelet", f"{TOOLS}/bin/kubelet --config {kubelet} --kubeconfig {KUBECONFIG} "
          f"--node-ip {NODE} --root-dir /run/kubelet")
    serve("kube-proxy", f"{TOOLS}/bin/kube-proxy --kubeconfig {KUBECONFIG} --cluster-cidr {PODS} "
          "--conntrack-max-per-core 0 --iptables-sync-period 1h")


def start_dns():
    """CoreDNS runs on the node, behind a Service as usual."""
    corefile = write("Corefile", f""".:5353 {{
        log
        kubernetes cluster.local {{
            kubeconfig {KUBECONFIG} test
        }}
    }}""")
    serve("coredns", f"{TOOLS}/bin/coredns -conf {corefile}")
    api("/api/v1/namespaces/kube-system/services", {
        "metadata": {"name": "kube-dns"},
        "spec": {"clusterIP": DNS, "ports": [{"name": "dns", "port": 53, "protocol": "UDP"}]}})
    api("/apis/discovery.k8s.io/v1/namespaces/kube-system/endpointslices", {
        "metadata": {"name": "kube-dns", "labels": {"kubernetes.io/service-name": "kube-dns"}},
        "addressType": "IPv4", "endpoints": [{"addresses": [NODE]}],
        "ports": [{"name": "dns", "port": 5353, "protocol": "UDP"}]})


def node_is_ready():
    node = api(f"/api/v1/nodes/{os.uname().nodename}")
    return node and not node["spec"].get("taints")


def start(images):
    HOME.mkdir()
    # The guest has no network card, and the kubelet wants an address and a default route.
    sh(f"ip link add node type veth peer name nowhere; ip address add {NODE}/24 dev node; "
       "ip link set node up; ip link set nowhere up; ip route add default dev node; "
       "mount --make-rshared /; sysctl net.ipv4.ip_forward=1; modprobe nf_conntrack")
    make_credentials()
    start_control_plane()
    start_containerd()
    for image in images:
        sh(f"{CTR} images import", image)
    start_node()
    start_dns()
    until(node_is_ready, 600)
    until(lambda: api("/api/v1/namespaces/default/serviceaccounts/default"))
