"""What `run` settles before it needs an agent."""

import json

import pytest


@pytest.mark.parametrize("flags, words", [
    (["--timeout", "soon"], '--timeout: "soon" is not a duration'),
    (["--memory", "512"], "it must be from 1M"),
    (["--memory", "0"], 'write "none"'),
    (["--env", "hunter2"], "--env takes NAME=VALUE"),
    (["--env", "A B=hunter2"], "--env takes NAME=VALUE"),
    (["--env", "A=hunter2", "--env", "A=hunter2"], "--env sets A twice"),
])
def test_bad_values_are_refused_and_no_secret_is_echoed(bailiff, flags, words):
    done = bailiff("run", *flags, "--", "true")
    assert done.returncode == 125 and words in done.stderr and "hunter2" not in done.stderr


@pytest.mark.parametrize("line, words", [
    ("start -- true", "`bailiff exec` runs a command"),
    ("start -p missing.yaml", "missing.yaml"),
    ("exec box", "name a sandbox and a command"),
    ("exec -- sh true", "name a sandbox and a command"),
    ("exec --timeout soon box -- true", '--timeout: "soon" is not a duration'),
    ("exec box --env hunter2 -- true", "--env takes NAME=VALUE"),
    ("exec box --cwd a --cwd b -- true", "--cwd is given twice"),
])
def test_start_and_exec_refuse_bad_usage(bailiff, line, words):
    done = bailiff(*line.split())
    assert (done.returncode, done.stdout) == (125, "")
    assert words in done.stderr and "hunter2" not in done.stderr


def test_an_earlier_result_does_not_outlast_a_bad_policy(bailiff, tmp_path):
    (tmp_path / "out.json").write_text("{}")
    done = bailiff("run", "-p", "missing.yaml", "--result", "out.json", "--", "true")
    assert done.returncode == 125
    assert not (tmp_path / "out.json").exists()


def test_none_is_part_of_the_policy_only_where_it_lifts_a_default(bailiff, tmp_path):
    (tmp_path / "p.yaml").write_text(
        "version: 1\nlimits: {memory: none, pids: none, tmp: none, cpus: none, timeout: none}")
    policy = json.loads(bailiff("check", "--json", "--print", "p.yaml").stdout)["policy"]
    assert policy["limits"] == {"memory": "none", "pids": "none", "tmp": "none"}
