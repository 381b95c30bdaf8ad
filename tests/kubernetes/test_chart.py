"""The chart's whole life on one node. The tests run in order, and each builds on the last."""

import json
import os
import re
import shutil
import socket
import urllib.request
from pathlib import Path

import pytest

import cluster
import pods
from cluster import CONTAINERD_CONFIG, NODE, TINY, TOOLS, api, write
from harness import SCRATCH, denials
from machine import CHECKOUT, UNITS, events, sh, show, until
from pods import container, template

MANUAL = (CHECKOUT / "docs/kubernetes.md").read_text()
POLICIES = {
    "server": {"version": 1, "extends": "container", "network": {"listen": 8080}},
    # It allows neither the pause container's program nor any network.
    "narrow": "version: 1\nexec: {allow: /bin/busybox}\nfiles: {read: [/bin, /srv/open]}\n"}
VALUES = {"image": {"repository": "registry.test/bailiff", "tag": "1"}, "removeAfter": 20,
          "policies": POLICIES, "secretName": "exporter"}
SERVE = "exec httpd -f -p 8080 -h /srv"
PROBE = {"httpGet": {"path": "/open", "port": 8080}, "periodSeconds": 2}
FETCH = "wget -qO- http://{}/open 2>&1"


def recipe(file):
    return re.search(rf"`{re.escape(file)}`.*?```\w+\n(.*?)```", MANUAL, re.DOTALL)[1]


def install(**changes):
    pods.install(write("manual.yaml", recipe("values.yaml")), {**VALUES, **changes})


def records(pod, *flags):
    return events("--label", f"pod={pod}", *flags)


def refusals(pod):
    return [(record["action"], record["target"]) for record in denials(records(pod))]


def installer_log():
    (installer,) = pods.installers()
    return api(f"/api/v1/namespaces/kube-system/pods/{installer['metadata']['name']}/log")


@pytest.fixture(scope="module")
def original_config():
    sh("systemctl is-system-running --wait")
    cluster.start(sorted(Path(os.environ["IMAGES"]).glob("*.tar")))
    return CONTAINERD_CONFIG.read_text()


@pytest.fixture(scope="module", autouse=True)
def chart(original_config):
    api("/api/v1/namespaces/kube-system/secrets",
        {"metadata": {"name": "exporter"}, "stringData": {"otlp-headers": "X-Team: evals\n"}})
    install()
    until(pods.is_rolled_out, 400)


@pytest.fixture(scope="module")
def services():
    """Two Services of one confined server. Gives the address of the one that no policy allows."""
    pods.create("server", template(container(SERVE, readinessProbe=PROBE), policy="server",
                                   labels={"app": "server"}))
    pods.expose("results", "server", 8080)
    address = pods.expose("answers", "server", 8080)
    until(lambda: pods.is_ready("server"))
    until(lambda: sh("iptables-save -t nat").stdout.count("-j DNAT") >= 4)
    return address


def test_the_node_runs_the_agent_and_serves_metrics():
    assert show("bailiff", "ActiveState") == "active"
    with urllib.request.urlopen(f"http://{NODE}:9477/metrics") as answer:
        assert "bailiff_agent_up 1" in answer.read().decode()
    assert "bailiff is in place on this node" in installer_log()
    headers = Path("/etc/bailiff/otlp-headers")
    assert (headers.read_text(), headers.stat().st_mode & 0o777) == ("X-Team: evals\n", 0o600)


def test_a_mistake_in_a_policy_changes_nothing_on_the_node():
    """No pod is confined yet, so nothing else keeps the node from removing bailiff."""
    before = os.readlink("/etc/bailiff"), show("bailiff", "MainPID")
    (first,) = pods.installers()
    install(policies={**POLICIES, "server": "version: 1\nnetwork: {lisen: 8080}\n"})
    until(lambda: [(pod["metadata"]["uid"] != first["metadata"]["uid"], pod["status"]["phase"])
                   for pod in pods.installers()] == [(True, "Running")])
    until(lambda: re.search(r'policies/server.yaml:2:\d+: unknown key "lisen"', installer_log()))
    sh("sleep", 1.5 * VALUES["removeAfter"])
    assert (os.readlink("/etc/bailiff"), show("bailiff", "MainPID")) == before
    assert not pods.is_rolled_out()


def test_the_old_agent_comes_back_if_the_new_one_does_not_start():
    before = os.readlink("/etc/bailiff")
    (drop_ins := Path("/run/systemd/system/bailiff.service.d")).mkdir()
    (drop_ins / "fail.conf").write_text(
        "[Service]\nExecStartPre=sh -c '! grep -q retain_size /etc/bailiff/agent.yaml'\n")
    install(settings={"retain_size": "1G"})
    until(lambda: "the old one is back" in sh("cat /var/log/pods/*/node/*", check=False).stdout)
    assert (os.readlink("/etc/bailiff"), show("bailiff", "ActiveState")) == (before, "active")
    shutil.rmtree(drop_ins)
    install()
    until(pods.is_rolled_out, 400)


def test_a_job_reaches_its_service_and_is_denied_another_and_a_file(services):
    hosts = ["results", "results.default.svc.cluster.local", "answers", services]
    script = "; ".join([*(FETCH.format(f"{host}:8080") for host in hosts),
                        "cat /srv/secret 2>&1", "true"])
    pods.create("control", template(container(script), confined=False))
    job = recipe("job.yaml").replace("registry.example.com/grader:1", TINY)
    job += f"          command: {json.dumps(['sh', '-c', script])}\n"
    name, printed = pods.run_job("grade", job)

    assert pods.finish("control").splitlines() == ["open"] * 4 + ["secret"]
    assert printed.splitlines() == [
        "open", "open", "wget: bad address 'answers:8080'",
        f"wget: can't connect to remote host ({services}): Operation not permitted",
        "cat: can't open '/srv/secret': Permission denied"]
    found = events("--denied", "--label", "namespace=default", "--label", "task=t17")
    assert {(record["action"], record["target"]) for record in denials(found)} >= {
        ("resolve", "answers.default.svc.cluster.local"), ("connect", f"{services}:8080"),
        ("read", "/srv/secret")}
    assert not any("results" in record["target"] for record in denials(found))
    for record in found:
        assert record["labels"].items() >= {"namespace": "default", "pod": name, "task": "t17",
                                            "container": "main", "image": TINY}.items()
    assert [record["name"] for record in records(name, "--type", "net", "--verdict", "allowed")
            ][0] == "results.default.svc.cluster.local"
    assert "answers" not in "".join(
        line for line in sh("journalctl -u coredns -o cat").stdout.splitlines()
        if pods.status(name)["podIP"] + ":" in line)
    assert [record["labels"]["pod"] for record in events("--label", "app=server")] != []
    assert events("--label", "namespace=other") == []


def test_a_pods_containers_and_the_kubelet_reach_it_and_nobody_else_does():
    fetch_both = (f"until {FETCH.format('127.0.0.1:8080')} | cat >/tmp/a; test -s /tmp/a; "
                  f"do sleep 1; done; cat /tmp/a; {FETCH.format('$(hostname):8080')}; sleep 9000")
    pods.create("pair", template(container(SERVE, "server", readinessProbe=PROBE),
                                 container(fetch_both), labels={"pod": "forged"}))
    until(lambda: pods.is_ready("pair"))
    assert until(lambda: len(lines := pods.log("pair").split("\n")) > 2 and lines) == [
        "open", "open", ""]
    assert refusals("pair") == []
    assert {record["rule"] for record in records("pair", "--type", "net", "--verdict", "allowed")
            } == {"own-socket", "kubelet"}
    assert records("pair")[0]["labels"]["label:pod"] == "forged"

    # These callers have the kubelet's own address, and the second its name too.
    address = pods.status("pair")["podIP"]
    with pytest.raises(TimeoutError):
        socket.create_connection((address, 8080), 3)
    impostor = shutil.copy("/usr/bin/curl", SCRATCH / "kubelet")
    assert sh("unshare --pid --fork", impostor, "-m3", f"{address}:8080", check=False
              ).returncode == 28
    assert {action for action, _ in refusals("pair")} == {"accept"}


def test_the_kubelets_probes_outlast_a_reload():
    def probes():
        return [each for each in records("pair", "--type", "net") if each["rule"] == "kubelet"]

    sh("bailiff reload", pods.sandbox_of("pair", "server"), "-p", "container")
    earlier, refused = len(probes()), refusals("pair")
    until(lambda: len(probes()) > earlier + 4)
    assert pods.is_ready("pair") and refusals("pair") == refused


def test_another_pod_is_an_outsider_and_a_pods_name_files_are_fixed():
    target = f"{pods.status('pair')['podIP']}:8080"
    script = (f"{FETCH.format(target)}; for file in hosts resolv.conf; do "
              "(echo x >>/etc/$file) 2>&1; done; true")
    pods.create("neighbour", template(container(script)))
    printed = pods.finish("neighbour").splitlines()
    assert [line.rpartition(": ")[2] for line in printed] == [
        "Operation not permitted", "Read-only file system", "Read-only file system"]
    assert refusals("neighbour") == [("connect", target)]


def test_a_policy_need_not_allow_the_pause_container():
    pods.create("narrow", template(container("cat /srv/open /srv/secret 2>&1"), policy="narrow"))
    assert pods.finish("narrow") == "open\ncat: can't open '/srv/secret': Permission denied\n"
    assert {record["labels"].get("container"): record["policy_name"]
            for record in records("narrow") if record["action"] == "start"} == {
                None: "container", "main": "narrow"}


def test_a_pod_whose_policy_cannot_be_enforced_does_not_start():
    with pytest.raises(OSError, match="only runtimeClassName: bailiff enforces"):
        pods.create("classless", template(container("true"), policy="grader", confined=False))
    pods.create("greedy", template(container("true"), policy="base"))
    until(lambda: any("not among containers.choices" in event["message"] for event in api(
        "/api/v1/namespaces/default/events?fieldSelector=involvedObject.name%3Dgreedy")["items"]))
    assert pods.status("greedy")["phase"] == "Pending" and records("greedy") == []
    pods.remove("greedy")


def prowls():
    return pods.log("prowler").split()


def prowl_on():
    so_far = len(prowls())
    until(lambda: len(prowls()) > so_far + 4)


def test_an_upgrade_leaves_a_running_job_confined(services):
    script = ("while :; do cat /srv/secret 2>/dev/null || echo denied; sleep 0.5; done & "
              "while :; do wget -qO/dev/null results:8080/open 2>/dev/null && echo reached; "
              "sleep 2; done")
    pods.create("prowler", template(container(script), policy="grader"))
    until(lambda: pods.is_ready("prowler") and "reached" in prowls())
    name, engine = pods.sandbox_of("prowler"), show("containerd", "MainPID")

    install(image={**VALUES["image"], "tag": "2"})
    started = []
    while not pods.is_rolled_out():
        assert len(started) < 100
        started.append(f"meanwhile-{len(started)}")
        pods.create(started[-1], template(container("cat /srv/secret 2>&1"), policy="grader"))
        assert pods.finish(started[-1]) == "cat: can't open '/srv/secret': Permission denied\n"
    assert started and "+next" in sh("bailiff --version").stdout
    so_far = len(prowls())
    until(lambda: "reached" in prowls()[so_far:])
    assert set(prowls()) == {"denied", "reached"}
    assert (pods.sandbox_of("prowler"), show("containerd", "MainPID")) == (name, engine)
    (upgrade,) = [record for record in events("--type", "agent")
                  if record["action"] == "start" and "+next" in record["version"]]
    until(lambda: denials(records("prowler"))[-1]["seq"] > upgrade["seq"])
    assert pods.is_ready("pair") and len(list(Path("/opt/bailiff-node").iterdir())) == 2


def test_a_change_in_the_configmap_reaches_new_pods():
    so_far = installer_log().count("bailiff is in place")
    api("/api/v1/namespaces/kube-system/configmaps/bailiff",
        {"data": {"grader.yaml": "version: 1\nextends: container\nfiles: {deny: /srv/open}\n"}},
        "PATCH")
    until(lambda: installer_log().count("bailiff is in place") > so_far, 300)
    pods.create("later", template(container("cat /srv/open /srv/secret 2>&1"), policy="grader"))
    assert pods.finish("later") == "cat: can't open '/srv/open': Permission denied\nsecret\n"


def test_uninstalling_waits_for_confined_pods_and_leaves_only_the_log(original_config):
    pods.helm("uninstall", "bailiff")
    until(lambda: not pods.installers(), 300)
    sh("sleep", 2 * VALUES["removeAfter"])
    prowl_on()
    assert show("bailiff", "ActiveState") == "active" and set(prowls()) == {"denied", "reached"}

    pods.remove("prowler", "pair", "server")
    until(lambda: show("bailiff-node", "ActiveState") == "inactive", 300)
    assert CONTAINERD_CONFIG.read_text() == original_config
    assert [path for folder in ("/opt", "/etc", "/etc/containerd", "/etc/sysusers.d", "/sys/fs/bpf",
                                "/usr/local/bin", UNITS, UNITS / "multi-user.target.wants")
            for path in Path(folder).glob("*bailiff*")] == []
    assert any(Path("/var/lib/bailiff/log").iterdir())
    pods.create("afterwards", template(container("cat /srv/secret"), confined=False))
    assert pods.finish("afterwards") == "secret\n"


OLD_RUNC = ('[plugins."io.containerd.grpc.v1.cri".containerd.runtimes.runc]\n'
            'runtime_type = "io.containerd.runc.v2"\n')


@pytest.mark.parametrize("old, text, complaint", [
    (True, f"version = 2\n{OLD_RUNC}", None),
    (False, f"version = 2\n{OLD_RUNC}".replace("\n", "\r\n"), None),
    (False, "version = 3\n", None),
    (True, "version = 2\n", "would have no runtime named runc"),
    (True, 'root = "/disk"\n', "containerd's first format"),
    (False, "version = 3\n[plugins\n", "containerd cannot read it"),
    (False, None, "there is no such file"),
])
def test_containerds_settings_are_checked_first(tmp_path, old, text, complaint):
    config = tmp_path / "config.toml"
    if text:
        config.write_text(text, newline="")
    path = f"{os.environ['OLD_ENGINES']}/usr/bin:" * old + os.environ["PATH"]
    done = sh("sh", CHECKOUT / "packaging/image/containerd.sh", "check", check=False,
              env={"PATH": path, "CONTAINERD_CONFIG": str(config)})
    assert done.returncode == bool(complaint) and (complaint or "") in done.stderr
    assert [file.read_bytes().decode() for file in tmp_path.iterdir()] == [text] * bool(text)


def test_containerd_reads_the_recipe_without_the_chart(tmp_path):
    (config := tmp_path / "config.toml").write_text(
        f"version = 3\n{recipe('/etc/containerd/config.toml')}")
    taken = sh("containerd --config", config, "config", "dump").stdout
    assert "BinaryName = '/usr/bin/bailiff-oci-runtime'" in taken


@pytest.mark.parametrize("values, complaint", [
    ({}, "set image.repository"),
    ({**VALUES, "polices": {}}, "'polices' not allowed"),
    ({**VALUES, "settings": {"metrics": {"listen": 1}}}, "settings cannot have metrics"),
])
def test_helm_refuses_mistaken_values(values, complaint):
    done = sh(f"{TOOLS}/bin/helm template", CHECKOUT / "packaging/helm/bailiff", "--values",
              write("mistaken.json", values), check=False)
    assert done.returncode == 1 and complaint in done.stderr
