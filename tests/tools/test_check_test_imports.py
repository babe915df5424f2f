import subprocess
import sys
from pathlib import Path

import pytest


def check(root, text):
    (root / "subject").mkdir()
    (root / "subject/test_a.py").write_text(f'"""A file."""\n{text}\n')
    script = Path(__file__).with_name("check_test_imports.py")
    return subprocess.run([sys.executable, script, root], capture_output=True, text=True)


@pytest.mark.parametrize("text", [
    "import pytest",
    "from harness.jose import token",
    "from . import wire",
    "import sys; sys.executable",
    "import os; os.path.join('sys.path', 'test_b')",
])
def test_an_ordinary_import_passes(tmp_path, text):
    assert check(tmp_path, text).returncode == 0


@pytest.mark.parametrize("text, reason", [
    ("import test_b", "test_a.py:2: imports test_b: move what is shared"),
    ("from test_b import c", "imports test_b.c"),
    ("from . import test_b", "imports test_b"),
    ("from e2e.auth.test_b import c", "imports e2e.auth.test_b.c"),
    ("def f():\n    from conftest import c", "test_a.py:3: imports conftest.c"),
    ("import sys; sys.path.append('..')", "test_a.py:2: uses sys.path"),
    ("from sys import path", "uses sys.path"),
    ("from runpy import run_path", "uses runpy.run_path"),
    ("import importlib.util", "uses importlib.util"),
    ("__import__('test_b')", "uses __import__"),
])
def test_any_other_is_named(tmp_path, text, reason):
    result = check(tmp_path, text)
    assert result.returncode == 1
    assert reason in result.stderr
