"""The main commands, as installed by a plain `pip install .`. `make test-latest` runs this."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support import ROOT

# Every process that a command starts loads this too.
SITE = f"""
import runpy
def report(line):
    with open(__file__ + ".found", "a") as file:
        print(line, file=file)
watching = runpy.run_path({str(ROOT / "tests" / "deprecations.py")!r})
watching["watch"](report)
"""


@pytest.fixture
def run(tmp_path):
    """Runs a program of this environment away from the checkout, without the tests' settings."""
    (tmp_path / "sitecustomize.py").write_text(SITE)
    found = tmp_path / "sitecustomize.py.found"
    env = {k: v for k, v in os.environ.items() if not k.startswith(("JAX_", "PJRT_"))}
    env |= {"PYTHONPATH": str(tmp_path), "JAX_PLATFORMS": "cpu"}

    def run(program, *arguments, text=""):
        command = [Path(sys.executable).with_name(program), *arguments]
        options = {"cwd": tmp_path, "env": env, "input": text, "text": True}
        done = subprocess.run(command, capture_output=True, **options)
        assert done.returncode == 0, done.stdout + done.stderr
        assert not found.exists(), f"Our code uses what is deprecated:\n{found.read_text()}"
        return done.stdout

    return run


def test_check(run):
    assert run("t2t", "check", "--out", "report")


def test_smoke(run):
    assert run("t2t", "smoke", "demo")


def test_plan(run):
    assert "H100" in run("t2t", "plan", "base", "--hardware", "h100-8").upper()


def test_train_and_translate(run):
    run("t2t", "train", "demo", "--out", "run", "--steps", "250")
    assert "Hund" in run("t2t", "translate", "run", text="The dog sees the cat.\n")


def test_a_deprecation_fails_a_command_that_hides_it(run):
    code = """
import warnings
library = {"__name__": "jax.old", "warnings": warnings}
exec("def old(): warnings.warn('It will go.', DeprecationWarning)", library)
warnings.simplefilter("ignore")
exec("old()", {"__name__": "t2t_jax.model", "old": library["old"]})
"""
    with pytest.raises(AssertionError, match="DeprecationWarning: It will go"):
        run("python", "-c", code)
