"""Pods of the tiny image, and the chart."""

import json

from cluster import KUBECONFIG, TINY, TOOLS, api, write
from machine import CHECKOUT, sh, until

PODS = "/api/v1/namespaces/default/pods"
DAEMON_SET = "/apis/apps/v1/namespaces/kube-system/daemonsets/bailiff"
QUICK = {"automountServiceAccountToken": False, "enableServiceLinks": False,
         "terminationGracePeriodSeconds": 1}


def helm(*words, **options):
    return sh(f"{TOOLS}/bin/helm --kubeconfig {KUBECONFIG} --namespace kube-system", *words,
              **options)


def install(*values):
    """Installs or upgrades the chart. Each of `values` is a file or a dict."""
    files = [write(f"values-{number}.json", each) if isinstance(each, dict) else each
             for number, each in enumerate(values)]
    helm("upgrade", "--install", "bailiff", CHECKOUT / "packaging/helm/bailiff",
         "--disable-openapi-validation", *(f"--values={file}" for file in files))


def is_rolled_out():
    found = api(DAEMON_SET)
    status = found["status"]
    return (status.get("observedGeneration") == found["metadata"]["generation"]
            and status.get("updatedNumberScheduled") == status.get("numberAvailable") == 1)


def installers():
    return api("/api/v1/namespaces/kube-system/pods")["items"]


def container(script, name="main", **more):
    return {"name": name, "image": TINY, "command": ["sh", "-c", script], **more}


def template(*containers, policy=None, confined=True, labels=None, **spec):
    return {"metadata": {"labels": labels or {},
                         "annotations": {"bailiff.policy": policy} if policy else {}},
            "spec": {"containers": containers, "restartPolicy": "Never", **QUICK, **spec,
                     **({"runtimeClassName": "bailiff"} if confined else {})}}


def create(name, pod):
    api(PODS, {**pod, "metadata": {**pod["metadata"], "name": name}})


def remove(*names):
    for name in names:
        api(f"{PODS}/{name}", method="DELETE")
    until(lambda: not any(api(f"{PODS}/{name}") for name in names), 300)


def status(name):
    return api(f"{PODS}/{name}")["status"]


def is_ready(name):
    return any((each["type"], each["status"]) == ("Ready", "True")
               for each in status(name).get("conditions", []))


def log(name, container="main"):
    return api(f"{PODS}/{name}/log?container={container}")


def finish(name):
    """Waits for the pod's end, and gives what it printed."""
    until(lambda: status(name)["phase"] in ("Succeeded", "Failed"), 300)
    return log(name)


def run_job(name, manifest):
    """Gives the name of the Job's pod, and what that printed."""
    api("/apis/batch/v1/namespaces/default/jobs", manifest)
    (made,) = until(lambda: api(f"{PODS}?labelSelector=job-name%3D{name}")["items"])
    return made["metadata"]["name"], finish(made["metadata"]["name"])


def expose(name, app, port):
    """Gives the address of a new Service."""
    return api("/api/v1/namespaces/default/services", {
        "metadata": {"name": name},
        "spec": {"selector": {"app": app}, "ports": [{"port": port}]}})["spec"]["clusterIP"]


def sandbox_of(pod, container="main"):
    (found,) = [row for row in json.loads(sh("bailiff ps --json").stdout)
                if (row["labels"]["pod"], row["labels"].get("container")) == (pod, container)]
    return found["sandbox"]
