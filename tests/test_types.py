"""An app that keeps its histories in the SDKs' own types passes both type checkers with no cast."""

import os
import subprocess
import sys

import pytest

from .support.common import ROOT


@pytest.mark.parametrize(
    "checker", [["mypy", "--strict"], ["pyright", "--pythonpath", sys.executable]], ids=lambda it: it[0]
)
def test_a_typed_app_needs_no_cast(checker, tmp_path):
    (tmp_path / "app.py").write_bytes((ROOT / "tests/support/typed_app.py").read_bytes())
    env = os.environ | {"PYRIGHT_PYTHON_IGNORE_WARNINGS": "1"}  # Otherwise it asks the index for its newest version.
    command = [sys.executable, "-m", *checker, "app.py"]
    checked = subprocess.run(command, cwd=tmp_path, env=env, capture_output=True, text=True)
    assert checked.returncode == 0, checked.stdout + checked.stderr
