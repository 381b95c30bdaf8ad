"""Opening, listing, making and removing files."""

from errno import EACCES

import pytest

from harness import TREES, assert_denied, assert_works

POLICY = {"files": {"write": [f"{TREES}/*/rw"], "read": [f"{TREES}/*/ro"]}}


@pytest.fixture
def box(workers, user):
    return workers(POLICY, user)


@pytest.mark.parametrize("code, action, name", [
    ("open(f'{dir}/new', 'x')", "create", "new"),
    ("os.mkdir(f'{dir}/new')", "create", "new"),
    ("os.unlink(f'{dir}/file')", "remove", "file"),
    ("os.truncate(f'{dir}/file', 0)", "truncate", "file"),
])
def test_changes_need_write(box, bare, tree, code, action, name):
    event = {"type": "file", "action": action, "target": tree / "ro" / name, "rule": "default"}
    assert_denied(box, bare, code, EACCES, event, tree, dir=tree / "ro")
    assert_works(box, code, dir=tree / "rw")
