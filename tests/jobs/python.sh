#!/bin/sh
# A venv, pip install of a local wheel, and pytest with multiprocessing.
set -eu
mkdir -p wheel/tiny-1.0.dist-info
echo 'def square(n): return n * n' >wheel/tiny.py
printf 'Metadata-Version: 2.1\nName: tiny\nVersion: 1.0\n' >wheel/tiny-1.0.dist-info/METADATA
printf 'Wheel-Version: 1.0\nRoot-Is-Purelib: true\n' >wheel/tiny-1.0.dist-info/WHEEL
: >wheel/tiny-1.0.dist-info/RECORD
cat >test_tiny.py <<'END'
import multiprocessing
import tiny

def test_pool(tmp_path):
    with multiprocessing.Pool(2) as pool:
        (tmp_path / "sum").write_text(str(sum(pool.map(tiny.square, range(4)))))
    assert (tmp_path / "sum").read_text() == "14"
END
python3 -m zipfile -c tiny-1.0-py3-none-any.whl wheel/*
# pytest is the system's, since there is no index here.
python3 -m venv --system-site-packages venv
venv/bin/pip install -q --no-index tiny-1.0-py3-none-any.whl
venv/bin/python -m pytest -q test_tiny.py
echo finished
