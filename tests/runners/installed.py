"""Where the tests' host has things, and who its users are."""

import json
from pathlib import Path

from harness import bailiff

SCRIPTS = Path("/usr/libexec/bailiff/ci")
STATE = Path("/disk/state")
UID, GROUP = 2001, 2000
# For subprocess: a runner's service is root, or a member of the group bailiff.
CALLERS = {"root": {}, "member": {"user": UID, "group": UID, "extra_groups": [GROUP]}}
# What a job leaves behind it, and how the next one looks for that.
LEAVE = """
    for folder in . .. "$HOME" /tmp /var/tmp /dev/shm; do echo first >"$folder/left"; done
    git config --global user.name first
    sleep 1234 &>/dev/null &"""
SEEK = """
    for folder in . .. "$HOME" /tmp /var/tmp /dev/shm; do cat "$folder/left" 2>/dev/null || :; done
    git config user.name || :; pgrep -x sleep || :; echo looked"""


def nothing_is_left():
    return json.loads(bailiff("ps", "--layers", "--json").stdout) == [] and \
        not any(STATE.glob("layers/*/*"))
