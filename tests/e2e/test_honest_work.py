"""The default policy keeps credentials from a workload, and stays out of the way of its job."""

import json
import shutil
from pathlib import Path
from unittest.mock import ANY

import pytest

from harness import denials, events, give, run
from trees import Operation, assert_each_refused, assert_succeeds, new_tree, plant

pytestmark = pytest.mark.any_kernel

CREDENTIALS = [".env", "app/.env.production", ".ssh/config", "deploy/id_ed25519", ".netrc",
               ".aws/credentials", ".git-credentials", ".pypirc", ".docker/config.json",
               ".kube/config", ".config/gh/hosts.yml", ".cargo/credentials.toml", ".envrc",
               "app/environment.env"]
HARMLESS = [".env.example", "deploy/id_ed25519.pub", "app/cacert.pem", ".npmrc",
            ".cargo/config.toml", ".config/tool/settings", "app/example.env"]


def project(user, names):
    folders = {str(parent): None for name in names for parent in reversed(Path(name).parents[:-1])}
    return plant(new_tree(), user, {**folders, **dict.fromkeys(names, b"content\n")})


def work(folder, user, script):
    """Runs under the default policy, which must find nothing to deny."""
    done = run(None, "bash", "-ec", script, cwd=folder, flags=["--user", user, "--fail-on-deny"],
               timeout=1200)
    assert done.returncode == 0, done.stderr
    return done


def test_credentials_are_denied_inside_the_working_directory(workers, bare, user):
    folder = project(user, CREDENTIALS + HARMLESS)
    box = workers({"extends": "eval"}, user, cwd=folder)
    assert_succeeds(box, folder, f"for name in {HARMLESS}: open(name, 'r+')")
    reads = {name: Operation(f"open('{name}')", "read", name) for name in CREDENTIALS}
    outcome = assert_each_refused(box, bare, lambda: folder, reads, rule=ANY)
    assert all(record["rule"].startswith("files.deny: **/") for record in outcome.denials)


def test_no_policy_means_eval(user):
    folder = project(user, [".env", "file"])
    done = run(None, "cat", "file", ".env", cwd=folder, flags=["--user", user])
    assert (done.returncode, done.stdout) == (1, "content\n")
    assert [record["target"] for record in denials(events(done.name))] == [f"{folder}/.env"]


JOB = """
import json, multiprocessing, ssl, sys, tempfile, certificates
bundle = ssl.create_default_context(cafile=certificates.__path__[0] + "/cacert.pem")
with tempfile.TemporaryDirectory() as scratch, multiprocessing.Lock():
    system = open(ssl.get_default_verify_paths().cafile).read()
print(json.dumps([sys.prefix, len(bundle.get_ca_certs()), "CERTIFICATE" in system]))
"""


def test_python_works_in_a_virtualenv_named_dot_env_with_a_ca_bundle(user):
    folder = plant(new_tree(), user, {"job.py": JOB.encode(), "certificates": None})
    shutil.copy(next(Path("/etc/ssl/certs").glob("*.pem")), folder / "certificates/cacert.pem")
    give(folder, user)
    done = work(folder, user, """
        /usr/bin/python3 -m venv --without-pip .env
        mv certificates .env/lib/python3*/site-packages/
        . .env/bin/activate
        python job.py
        rm -r .env
        """)
    assert json.loads(done.stdout) == [f"{folder}/.env", 1, True]


@pytest.mark.slow
def test_pip_installs_itself_in_a_virtualenv_named_dot_env(user):
    done = work(project(user, []), user, "/usr/bin/python3 -m venv .env; .env/bin/pip list")
    assert "pip" in done.stdout


def test_git_works_beside_an_ignored_credential(user):
    done = work(project(user, [".env", "source/main.c"]), user, """
        git config --global user.name test
        git config --global user.email test@example.com
        echo .env >.gitignore
        git init -q
        git add -A
        git commit -qm first
        git mv source library
        git commit -qm second
        git clone -q . copy
        git -C copy gc -q
        git -C copy ls-files
        """)
    assert done.stdout.split() == [".gitignore", "library/main.c"]
