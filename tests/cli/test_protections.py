"""Rules that take access away: how they are spelt, what bailiff adds to them, what lifts them."""

import json
import subprocess

import pytest

V = "version: 1\n"


@pytest.fixture
def ask(bailiff, tmp_path):
    """The rule that denies an action under a child of `eval`, or None."""

    def run(files, action, target):
        (tmp_path / "p.yaml").write_text(json.dumps({"version": 1, "extends": "eval", **files}))
        done = bailiff("why", "-p", "p.yaml", "--json", action, target)
        assert done.returncode in (0, 1), done.stderr
        return json.loads(done.stdout)["rule"] if done.returncode else None

    return run


@pytest.fixture
def check(bailiff, tmp_path):
    def run(text, *args):
        (tmp_path / "p.yaml").write_text(V + text)
        return bailiff("check", "p.yaml", *args)

    return run


@pytest.mark.parametrize("pattern, paths", [
    ("$WORKDIR/app/[id]", ["app/[id]/key", "app/i/key"]),
    ("**/[...slug]", ["app/[...slug]/key"]),
    ("$WORKDIR/{a,b}", ["{a,b}/key", "b/key"]),
    ("$WORKDIR/*/[id].{ts,js}", ["app/[id].ts"])])
def test_a_deny_covers_its_literal_spelling(ask, pattern, paths):
    for path in paths:
        assert ask({"files": {"deny": pattern}}, "read", path) == f"files.deny: {pattern}"
        assert ask({"files": {"read_only": pattern}}, "write", path)
        assert ask({"exec": {"deny": pattern}}, "exec", path)
    assert not ask({"files": {"deny": pattern}}, "read", "app/other/key")


def test_a_grant_does_not_but_its_exception_does(ask):
    assert ask({"files": {"read": "/no/[id]"}}, "read", "/no/[id]") == "default"
    rule = {"path": "/no", "except": "/no/[id]"}
    assert ask({"files": {"read": [rule]}}, "read", "/no/[id]") == "default"


@pytest.mark.parametrize("path, cause", [
    ("/srv/answers,", "comma"), ("/srv/answers;", "semicolon"), ("/srv/answers# note", "comment"),
    ("/srv/answers#note", "comment"), ('/srv/answers"', "quote"), ("/srv/answers]", "bracket")])
def test_a_likely_typo_is_named(check, path, cause):
    denied = check(f"files:\n  deny:\n    - {path}\n")
    assert denied.returncode == 1
    assert denied.stderr.startswith("bailiff: p.yaml:4:7: ") and cause in denied.stderr
    granted = check(f"files:\n  read:\n    - {path}\n")
    assert granted.returncode == 0 and cause in granted.stderr
    assert check(f"files:\n  deny:\n    - '{path}'\n", "--strict").returncode == 0


def test_the_ceiling_blames_a_rule_of_the_users(check):
    done = check("extends: ci-runner\nfiles:\n  deny:\n    - '**/*a" + "?" * 24 + "'\n")
    assert done.returncode == 1 and done.stderr.startswith("bailiff: p.yaml:5:7: the matcher")


def test_exempt_lifts_only_what_is_inherited(ask, tmp_path):
    (tmp_path / "parent.yaml").write_text(V + "files: {deny: $WORKDIR/a, read_only: $WORKDIR/b}")
    (tmp_path / "sibling.yaml").write_text(V + "files: {exempt: $WORKDIR}")
    child = {"extends": ["eval", "./parent.yaml"]}
    lifted = {**child, "files": {"exempt": ["$WORKDIR/a/x", "$WORKDIR/b/x", "$WORKDIR/c"],
                                 "deny": "$WORKDIR/c"}}
    assert [ask(lifted, "write", path) for path in ("a/x", "b/x", "a/y", "c")] == \
        [None, None, "files.deny: $WORKDIR/a", "files.deny: $WORKDIR/c"]
    writes = {**child, "files": {"exempt": {"path": "$WORKDIR", "only": "writes"}}}
    assert [ask(writes, "write", path) for path in ("a", "b")] == ["files.deny: $WORKDIR/a", None]
    assert ask({"extends": [*child["extends"], "./sibling.yaml"]}, "read", "a")


def test_an_exemption_that_lifts_nothing_draws_a_note(check):
    assert "lifts no inherited rule" in check("files: {deny: /a, exempt: /a/b}").stderr


@pytest.mark.parametrize("text", [
    "[core]\n\thooksPath = my hooks\n",
    '\ufeff[CORE] HOOKSPATH="my hooks" ; note\r\n',
    "[core]\nhooksPath = my \\\nhooks # note\n",
    '[user]\nname = "a ] \\" b"\n[core]\nbare\nhooksPath=my" "hooks  \n'])
def test_the_hooks_that_git_would_run_are_read_only(ask, tmp_path, text):
    subprocess.run(["git", "init", "-q", tmp_path], check=True)
    (tmp_path / ".git/config").write_text(text)
    hooks = subprocess.check_output(["git", "config", "-f", tmp_path / ".git/config",
                                     "core.hooksPath"], text=True).rstrip("\n")
    assert hooks == "my hooks"
    assert ask({}, "write", f"{hooks}/pre-commit") == \
        "files.read_only: git's hooks and configuration"
    assert not ask({}, "write", "my")


def test_a_configuration_that_includes_itself_ends(ask, tmp_path):
    (tmp_path / ".git").mkdir()
    (tmp_path / ".git/config").write_text("[include]\npath = config\npath = ../more\n")
    assert ask({}, "write", "more")
