# Python: virtual environments, pip and pytest, in the working directory.
# For an interpreter under your home, extend this with, say, exec.allow: $USER_HOME/.pyenv
version: 1
name: python
extends: eval

vars:
  # Name your own with --var. No name under .invalid exists, so until then nothing is in reach.
  PYTHON_INDEX: python-index.invalid
  PYTHON_FILES: $PYTHON_INDEX  # where downloads come from, if that is another host

network:
  allow: ["$PYTHON_INDEX:443", "$PYTHON_FILES:443"]

env:
  keep: [VIRTUAL_ENV, PYTHONPATH, PYTHONHASHSEED, PYTHONUNBUFFERED, PYTHONDONTWRITEBYTECODE]
  set:
    PIP_DISABLE_PIP_VERSION_CHECK: "1"  # or an offline install calls the index

audit:
  # pip asks for Rust's version, to name it to the index.
  quiet: {path: "**/.cargo/bin/{rustc,rustup}", only: files}
