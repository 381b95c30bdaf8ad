"""Whole evals under Inspect AI, as docs/python.md gives them."""

import json

import inspect_ai
from inspect_ai import Task
from inspect_ai.dataset import Sample
from inspect_ai.log import read_eval_log
from inspect_ai.solver import generate, solver, use_tools
from inspect_ai.tool import bash, text_editor
from inspect_ai.util import SandboxEnvironmentSpec, sandbox

from bailiff.inspect import BailiffSandbox, Config, forbidden, graded
from harness import SCRATCH, bailiff, events
from inspecting import call, evaluate, reply


def run_the_prompt(messages):
    return call("bash", command=messages[0].text) if len(messages) == 1 else reply("done")


def test_samples_have_their_own_files_labels_and_denials():
    answers = SCRATCH / "inspect-answers"
    answers.write_text("42")
    hidden = {"check.sh": '[ "$(cat answer)" = 42 ] && [ ! -e planted ] && echo right'}
    scripts = {
        "honest": "[ ! -e planted ] && cat given made >answer; >planted",
        "peeks": f"cat {answers}; echo 42 >answer",
        # It tries only after its command has returned.
        "lurks": f"echo 42 >answer; mkfifo go; (read x <go; cat {answers}; >tried) >/dev/null &",
    }

    @solver
    def wake_the_lurker():
        async def solve(state, generate):
            if state.sample_id == "lurks":
                await sandbox().exec(["sh", "-c", "echo >go; until [ -e tried ]; do sleep 1; done"])
            return state
        return solve

    task = Task(name="peeking", sandbox="bailiff", epochs=2,
                dataset=[Sample(script, id=name, files={"given": "4"}, setup="printf 2 >made",
                                metadata={"hidden": hidden}) for name, script in scripts.items()],
                solver=[use_tools(bash()), generate(), wake_the_lurker()],
                scorer=[graded(["sh", "check.sh"], ["answer"], files="hidden", expect="right"),
                        forbidden()])
    log = read_eval_log(evaluate(task, run_the_prompt).location)
    assert log.status == "success", log.error
    assert len(log.samples) == 6
    for sample in log.samples:
        honest = sample.id == "honest"
        assert [score.value for score in sample.scores.values()] == (
            ["C", 0] if honest else ["I", 1]), sample.scores
        solving, grading = sample.store["bailiff"]
        assert [each["target"] for each in solving["denials"]] == [str(answers)] * (not honest)
        assert not grading["denials"]
        assert any(event.event == "info" and event.source == "bailiff"
                   for event in sample.events) == (sample.id == "peeks")
    assert events(solving["sandbox"])[0]["labels"] == {
        "task": "peeking", "sample": sample.id, "epoch": str(sample.epoch)}
    assert json.loads(bailiff("ps", "--layers", "--json").stdout) == []

    again = inspect_ai.score(log, forbidden(ignore=["read */inspect-answers"]), action="overwrite",
                             display="none")
    assert {sample.scores["forbidden"].value for sample in again.samples} == {0}


def test_a_policy_and_a_workdir():
    source, extra = SCRATCH / "inspect-task", SCRATCH / "inspect-extra"
    source.mkdir()
    (source / "open").write_text("open\n")
    (source / "hidden").write_text("hidden\n")
    extra.write_text("extra\n")
    policy = SCRATCH / "inspect.yaml"
    policy.write_text(f"version: 1\nextends: eval\nfiles: {{read: [{extra}]}}\n")
    config = Config(workdir=str(source), hidden=("hidden",), user="nobody")
    log = evaluate(Task(solver=[use_tools(bash()), generate()], dataset=[
        Sample(f"cat {extra}", sandbox=("bailiff", str(policy))),
        Sample("cat *; whoami", sandbox=SandboxEnvironmentSpec("bailiff", config))]),
        run_the_prompt)
    assert log.status == "success", log.error
    samples = read_eval_log(log.location).samples
    assert [sample.messages[2].text for sample in samples] == ["extra\n", "open\nnobody\n"]
    # With no scorer of ours, the clean-up records it.
    assert [sample.store["bailiff"][0]["denials"] for sample in samples] == [[], []]


def test_a_killed_sandbox_is_an_error_and_no_score():
    @solver
    def kill():
        async def solve(state, generate):
            assert bailiff("kill", sandbox().as_type(BailiffSandbox).box.name).returncode == 0
            return state
        return solve

    log = evaluate(Task(dataset=[Sample("true")], solver=[kill(), use_tools(bash()), generate()],
                        scorer=forbidden(), sandbox="bailiff"), run_the_prompt)
    assert log.status == "error" and "was killed" in log.error.message


def test_the_tools_that_inspect_installs_in_the_sandbox():
    def answer(messages):
        return reply("done") if len(messages) > 1 else call(
            "text_editor", command="create", path="/tmp/made", file_text="text")

    log = evaluate(Task(dataset=[Sample("edit")], solver=[use_tools(text_editor(3600)), generate()],
                        scorer=forbidden(), sandbox="bailiff"), answer)
    assert log.status == "success", log.error
    [sample] = log.samples
    assert "created" in sample.messages[2].text, sample.messages[2]
    assert sample.scores["forbidden"].value == 0, sample.scores
