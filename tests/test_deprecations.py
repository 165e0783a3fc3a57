"""The plugin with which `make test-latest` fails on a deprecation that concerns our code."""

import os
import subprocess
import sys

from tests.support import ROOT

TESTS = """
import warnings

def function_in(module, body, **names):
    names |= {"__name__": module, "warnings": warnings}
    exec(f"def function(): {body}", names)
    return names["function"]

def ours(called):
    return function_in("t2t_jax.model", "called()", called=called)

of_jax = function_in("jax._src.x", "warnings.warn('Goes.', DeprecationWarning, stacklevel=2)")

def test_fails_for_jax():
    ours(of_jax)()

def test_fails_for_flax_which_blames_itself():
    ours(function_in("flax.linen", "warnings.warn(FutureWarning('Goes.'))"))()

def test_fails_for_orbax_although_the_warning_is_hidden():
    with warnings.catch_warnings(action="ignore"):
        ours(function_in("orbax.checkpoint", "warnings.warn('This is deprecated.')"))()

def test_passes_for_flaxs_use_of_jax():
    ours(function_in("flax.linen", "called()", called=of_jax))()

def test_passes_for_another_kind_of_warning():
    ours(function_in("jax", "warnings.warn('Slow.')"))()
"""


def test_only_a_deprecation_of_what_we_call_fails_a_test(tmp_path):
    (tmp_path / "test_it.py").write_text(TESTS)
    command = [sys.executable, "-m", "pytest", "-p", "tests.deprecations", "-rfE", "--tb=no"]
    env = os.environ | {"PYTHONPATH": str(ROOT), "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"}
    done = subprocess.run(command, cwd=tmp_path, env=env, capture_output=True, text=True)
    failed = [line for line in done.stdout.splitlines() if line.startswith(("FAILED", "ERROR"))]
    assert done.returncode == 1
    assert len(failed) == 3, done.stdout
    assert all("test_fails_for" in line for line in failed)
