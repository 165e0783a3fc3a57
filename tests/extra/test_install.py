"""Installs the committed project as users do, and uses it away from the checkout."""

import os
import subprocess
import sys

import pytest

from tests.support import ROOT


@pytest.mark.parametrize("origin", ["wheel", "git"])
def test_trains_and_translates(tmp_path, origin):
    env = {**os.environ, "JAX_NUM_CPU_DEVICES": "1", "PYTHONPATH": ""}

    def run(*command, **options):
        return subprocess.run(
            command, cwd=tmp_path, env=env, check=True, stdout=subprocess.PIPE, **options
        ).stdout.decode()

    run(sys.executable, "-m", "venv", "env")
    pip, t2t = (tmp_path / "env" / "bin" / name for name in ("pip", "t2t"))
    package = f"git+file://{ROOT}"
    if origin == "wheel":
        run(pip, "wheel", "--quiet", "--no-deps", ROOT)
        [package] = tmp_path.glob("t2t_jax-*.whl")
    run(pip, "install", "--quiet", "--no-compile", package)
    run(t2t, "train", "demo", "--out", "run", "--steps", "250")
    assert "Hund" in run(t2t, "translate", "run", input=b"The dog sees the cat.\n")
    assert '"parameters"' in run(t2t, "plan", "table3/a-heads-1", "--json")
