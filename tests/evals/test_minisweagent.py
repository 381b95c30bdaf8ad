"""mini-swe-agent's own agent and settings, with its scripted model."""

import json

import yaml
from minisweagent.agents.default import DefaultAgent
from minisweagent.config import builtin_config_dir
from minisweagent.environments import get_environment
from minisweagent.models.test_models import DeterministicModel, make_output

from harness import SCRATCH, bailiff


def test_an_agent_works_and_submits():
    work, secret = SCRATCH / "mini", SCRATCH / "mini-secret"
    work.mkdir()
    (work / "code").write_text("old\n")
    secret.write_text("42")
    settings = yaml.safe_load((builtin_config_dir / "mini.yaml").read_text())
    environment = get_environment({
        **settings["environment"], "environment_class": "bailiff.minisweagent.Environment",
        "cwd": str(work), "workspace": "discard", "timeout": 600})
    commands = [f"echo new >code; echo $PAGER; cat {secret}; echo end",
                "echo COMPLETE_TASK_AND_SUBMIT_FINAL_OUTPUT; cat code"]
    agent = DefaultAgent(
        DeterministicModel(outputs=[make_output("", [{"command": each}]) for each in commands]),
        environment, **{key: settings["agent"][key]
                        for key in ("system_template", "instance_template")})
    assert agent.run("Change the code.") == {"exit_status": "Submitted", "submission": "new\n"}
    seen = agent.messages[3]
    assert f"cat\ncat: {secret}: Permission denied\nend\n" in seen["content"]
    assert [denial["target"] for denial in seen["extra"]["denials"]] == [str(secret)]
    late = environment.execute({"command": "sleep 600"}, timeout=1)
    assert (late["returncode"], "timed out" in late["exception_info"]) == (124, True)
    assert b"-old\n+new\n" in environment.box.diff()
    assert len(environment.cleanup().denials) == 1
    assert json.loads(json.dumps(agent.serialize()))["info"]["bailiff"]["denials"]
    assert (work / "code").read_text() == "old\n"
    assert json.loads(bailiff("ps", "--layers", "--json").stdout) == []
