"""`bailiff why` says what the kernel does, on random policies and paths."""

import json
import os
import random
from errno import EACCES, ENOEXEC

import pytest

from harness import Worker, bailiff
from trees import new_tree, plant

NAMES = ["a", "ab", "b", ".env", "é", "x y.txt"]
WILDCARDS = ["*", "**", "?", "a*", "*.txt", "[a-b]", "{a,.env}"]
KINDS = {"files": ["read", "list", "write", "read_only", "deny"],
         "exec": ["allow", "libraries", "deny"]}

# An allowed exec gets as far as finding that the file is no program.
ATTEMPTS = """
tries = {"read": lambda path: os.close(os.open(path, os.O_RDONLY)), "list": os.listdir,
         "write": lambda path: os.chmod(path, 0o755), "exec": lambda path: os.execv(path, ["x"])}
result = []
for action, path in questions:
    try:
        tries[action](path)
        result.append(0)
    except OSError as error:
        result.append(error.errno)
"""


def random_entries(chance, folder="", depth=3):
    entries = {}
    for name in chance.sample(NAMES, 3):
        if depth == 3 or (depth > 1 and chance.random() < 0.5):
            entries[folder + name] = None
            entries.update(random_entries(chance, f"{folder}{name}/", depth - 1))
        else:
            entries[folder + name] = b"plain text"
    return entries


def random_pattern(chance, tree, entries, depths):
    """Made from a name that exists, so that it often matches."""
    parts = chance.choice(list(entries)).split("/")[:chance.choice(depths)]
    return "/".join([str(tree), *(chance.choice(WILDCARDS) if chance.random() < 0.3 else part
                                  for part in parts)])


def random_policy(chance, tree, entries):
    policy = {"files": {}, "exec": {}, "audit": {"files": "all"}}
    for section, kinds in KINDS.items():
        for kind in kinds:
            rules = policy[section][kind] = []
            for _ in range(chance.randint(1, 2)):
                depths = [2, 3] if kind in ("deny", "read_only") else [1, 1, 2]
                rules.append({"path": random_pattern(chance, tree, entries, depths)})
                if chance.random() < 0.3:
                    rules[-1]["except"] = random_pattern(chance, tree, entries, [2, 3])
                if kind != "list" and chance.random() < 0.15:
                    rules[-1]["only"] = "files"
    policy["audit"]["quiet"] = random_pattern(chance, tree, entries, [2])
    return policy


def compare(seed, limit):
    """Tries everything, and asks about `limit` of the tries, as unlike each other as can be."""
    chance, tree = random.Random(seed), new_tree()
    entries = random_entries(chance)
    plant(tree, "nobody", entries)
    policy = random_policy(chance, tree, entries)
    questions = []
    for number, (name, content) in enumerate(entries.items()):
        (tree / f"link-{number}").symlink_to(name)
        for action in ["read", "write", "exec"] if content else ["list", "write"]:
            spelling = chance.choice([name, f"link-{number}", f"../{tree.name}/./{name}"])
            questions.append((action, f"{tree}/{spelling}"))

    box = Worker(policy, "nobody")
    outcome = box.do(ATTEMPTS, questions=questions)
    alike = {}
    for question, errno, record in zip(questions, outcome.result, outcome.events, strict=True):
        assert errno in ([EACCES] if record["verdict"] == "denied" else [0, ENOEXEC]), record
        alike.setdefault((question[0], record["rule"]), []).append((question, record))
    assert box.close() == 0

    ranked = sorted((rank, chance.random(), item) for group in alike.values()
                    for rank, item in enumerate(chance.sample(group, len(group))))
    verdicts = set()
    for _, _, (question, record) in ranked[:limit]:
        done = bailiff("why", "-p", box.policy, "--json", *question)
        answer = json.loads(done.stdout)
        for key in "verdict", "rule", "target", "quiet":
            assert answer[key] == record.get(key, False), (seed, question, policy)
        assert done.returncode == (record["verdict"] == "denied")
        verdicts.add(record["verdict"])
    assert verdicts == {"allowed", "denied"}


@pytest.mark.parametrize("number", range(2))
def test_why_agrees_with_the_kernel(number):
    compare(f"{os.environ['BAILIFF_GUEST']}/{number}", 12)


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(20))
def test_why_agrees_with_the_kernel_on_many_policies(seed):
    compare(seed, 40)
