"""What each container engine starts is confined, or else reported."""

import contextlib
import json
import re
import shutil
from pathlib import Path

import pytest

from containers import image
from engines import POLICY, RULE, SECRET, TRY, assert_confined, refusals
from harness import SCRATCH, denials, serial
from machine import SETTINGS, events, sh, until

EVERY_ENGINE = ["containerd", "docker", "podman", "podman_hook"]


@contextlib.contextmanager
def settings(**containers):
    """For the hook and the wrapper, which read the file at each call."""
    earlier = SETTINGS.read_text()
    SETTINGS.write_text(json.dumps({"containers": containers}))
    try:
        yield
    finally:
        SETTINGS.write_text(earlier)


@pytest.mark.parametrize("engine", EVERY_ENGINE, indirect=True)
def test_a_container_is_confined_from_its_first_instruction(engine):
    done = engine.run(*TRY, check=False)
    assert_confined(done)
    until(lambda: events("--sandbox", done.name)[-1].get("cause") == "ended")
    assert refusals(done.name) == [(SECRET, RULE)]


@pytest.mark.parametrize("engine", EVERY_ENGINE, indirect=True)
def test_exec_is_confined_until_the_container_is_detached(engine):
    name = engine.start()
    assert_confined(engine.exec(name, *TRY))
    assert refusals(name) == [(SECRET, RULE)]
    sh("bailiff detach", name)
    assert engine.exec(name, *TRY).stdout == "secret\nopen\n"
    engine.remove(name)


@pytest.mark.parametrize("engine", EVERY_ENGINE, indirect=True)
def test_if_confinement_fails_the_container_does_not_start(engine):
    good = POLICY.read_text()
    POLICY.write_text("{version: 1, fiels: {}}")
    try:
        done = engine.run("echo", "started", check=False)
    finally:
        POLICY.write_text(good)
    assert done.returncode != 0 and done.stdout == ""
    assert re.search("fiels|hook `/usr/bin/bailiff`", done.stderr), done.stderr


def test_a_restarted_container_is_confined_again(docker):
    name = docker.start()
    first = events("--sandbox", name)[0]["sandbox_id"]
    sh("systemctl restart bailiff")
    assert_confined(docker.exec(name, *TRY))
    docker.call("restart", "-t0", name)
    assert_confined(docker.exec(name, *TRY))
    assert events("--sandbox", name)[0]["sandbox_id"] != first
    sh("bailiff probe", name)
    docker.remove(name)


@pytest.mark.parametrize("engine, image_name", [("docker", "tiny"), ("podman", "/tiny:latest")],
                         indirect=["engine"])
def test_events_are_found_by_the_containers_name_and_image(engine, image_name):
    name = f"named-{next(serial)}"
    done = engine.run(*TRY, flags=["--name", name], check=False)
    engine.call("run", "--rm", "--network=none", "--name", f"{name}-rm", "tiny", "true")
    assert events("--label", f"container={name}-rm")
    records = until(lambda: denials(found := events("--label", f"container={name}")) and found)
    assert {record["sandbox"] for record in records} == {done.name}
    assert records[0]["labels"]["image"].endswith(image_name)


def reported(part):
    return [record for record in events("--type", "agent")
            if record["action"] == "unconfined" and part in record["target"]]


def test_a_container_that_goes_round_the_wrapper_is_reported(docker, containerd):
    confined = docker.run("true").name
    brief = docker.run("true", flags=["--runtime=runc"]).name
    containerd.call("run", "--rootfs", image(), "any-name", "/bin/true")
    until(lambda: reported(brief) and reported("any-name"), 30)
    assert len(reported(brief)) == 1 and not reported(confined)


@pytest.mark.parametrize("engine, variable", [
    ("docker", "DOCKER_BUILDKIT=1"), ("docker", "DOCKER_BUILDKIT=0"), ("podman", "")],
    indirect=["engine"])
def test_the_steps_of_a_build_are_confined(engine, variable):
    (context := SCRATCH / f"context-{next(serial)}").mkdir()
    (context / "Dockerfile").write_text(
        f"FROM tiny\nRUN cat {SECRET} /srv/open >/tmp/{context.name}; true\n")
    before = len(events("--denied"))
    sh(f"{variable} {engine.command} build --network=none -t {context.name} {context}")
    done = engine.call("run", "--network=none", context.name, "cat", f"/tmp/{context.name}")
    assert done.stdout == "open\n"
    assert [(record["target"], record["rule"])
            for record in denials(events("--denied")[before:])] == [(SECRET, RULE)]


@pytest.mark.parametrize("runtime", ["runc", "crun"])
def test_a_hook_that_prepares_devices_is_not_the_workload(podman, runtime):
    """NVIDIA's device specifications have such createContainer hooks."""
    (specs := Path("/etc/cdi")).mkdir(exist_ok=True)
    script = f"cat {SECRET[1:]} >/dev/null && mount -t tmpfs none tmp && echo ready >tmp/device"
    hook = {"hookName": "createContainer", "path": "/bin/sh", "args": [
        "sh", "-c", f"cd $(grep -o '/disk/[^ ]*/merged' /proc/self/mounts | tail -n 1); {script}"],
        "env": ["PATH=/usr/bin:/bin"]}
    (specs / "test.json").write_text(json.dumps({
        "cdiVersion": "0.5.0", "kind": "example.com/gpu",
        "devices": [{"name": "one", "containerEdits": {"hooks": [hook]}}]}))
    with settings(runtime=shutil.which(runtime)):
        done = podman.run("cat", "/tmp/device", SECRET, check=False,
                          flags=["--rm", "--device", "example.com/gpu=one"])
    assert done.stdout == "ready\n", done.stderr


def test_an_annotation_picks_among_the_hosts_choices(podman):
    (POLICY.parent / "lax.yaml").write_text("{version: 1, exec: {allow: /}}")
    flags = ["--annotation", "bailiff.policy=lax"]
    assert "containers.choices" in podman.run(*TRY, flags=flags, check=False).stderr
    with settings(choices=["lax"]):
        assert podman.run(*TRY, flags=flags).stdout == "secret\nopen\n"
