"""The policies, settings and links that the manual shows, taken from its pages."""

import json
import re
from pathlib import Path

import pytest
import yaml

ROOT = Path(__file__).parents[2]
BLOCKS = [(page.name, text) for page in [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
          for text in re.findall(r"```yaml\n(.*?)```", page.read_text(), re.S)]
RUNNER = ["--var=RUNNER=/opt/runner", "--var=WORKDIR=/opt/runner/_work", "--var=HOME=/home/runner",
          "--var=CI_HOST=github.example.com"]


def blocks_with(*keys):
    return [pytest.param(text, id=page) for page, text in BLOCKS
            if re.search(rf"^({'|'.join(keys)}):", text, re.M)
            and not re.search(r"^apiVersion:", text, re.M)]


def write_policy(folder, text):
    (folder / "p.yaml").write_text(json.dumps({"version": 1, **yaml.safe_load(text)}))


@pytest.mark.parametrize("text", blocks_with("extends", "files", "network"))
def test_each_policy_passes_its_check(bailiff, tmp_path, text):
    write_policy(tmp_path, text)
    # A runner's jobs share its home, which rightly draws warnings.
    done = bailiff("check", "p.yaml", *(RUNNER if "ci-runner" in text else ["--strict"]))
    assert done.returncode == 0, done.stderr


@pytest.mark.parametrize("text", blocks_with("retain_size", "exporters", "containers", "witnesses"))
def test_each_block_of_settings_loads(bailiff, tmp_path, text):
    (tmp_path / "config.json").write_text('{"root": {"path": "/"}}')
    (tmp_path / "agent.yaml").write_text(text)
    # The hook reads all the settings, and only then looks for the container's process.
    done = bailiff("oci-hook", "--config", tmp_path / "agent.yaml",
                   input=json.dumps({"id": "a", "pid": 2 ** 30, "bundle": str(tmp_path)}))
    assert "no process" in done.stderr or "cgroup v2 is not mounted" in done.stderr, done.stderr


@pytest.mark.parametrize("mark, action, allowed, denied", [
    ("graded-eval", "read", "/srv/tasks/demo/answers", "/srv/tasks/1/answers"),
    ("extends: [eval, python]", "read", "/srv/tasks/1/input", "/srv/tasks/1/answers"),
    (".env.development", "read", ".env.development", ".env"),
    (".pyenv", "exec", "/home/you/.pyenv/versions/3.12.4/bin/python", "/home/you/.pyenv/bin/pyenv"),
    ("ads.cdn", "resolve", "img.cdn.example.com", "ads.cdn.example.com"),
    ("web.yaml", "resolve", "api.example.com", "example.com"),
])
def test_a_policy_does_what_its_page_says(bailiff, tmp_path, mark, action, allowed, denied):
    [text] = [text for _, text in BLOCKS if mark in text]
    write_policy(tmp_path, text)
    assert [bailiff("why", "-p", "p.yaml", "--var=USER_HOME=/home/you", action, target).returncode
            for target in (allowed, denied)] == [0, 1]


def prose(page):
    return re.sub(r"^```.*?^```", "", page.read_text(), flags=re.M | re.S)


def anchors(page):
    return {re.sub(r"[^\w -]", "", title).lower().replace(" ", "-")
            for title in re.findall(r"^#+ (.*)", prose(page), re.M)}


@pytest.mark.parametrize("page", [*sorted(ROOT.glob("*.md")), *sorted(ROOT.glob("docs/*.md"))],
                         ids=lambda page: page.name)
def test_each_link_leads_somewhere(page):
    broken = []
    for name, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", prose(page)):
        target = page.parent / name if name else page
        if not target.exists() or (anchor and anchor not in anchors(target)):
            broken.append(f"{name}#{anchor}")
    assert broken == []
