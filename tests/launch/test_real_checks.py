"""The launchers' checks with the real t2t, so that the two agree on options and answers."""

import os
import re
import shlex

import pytest

from tests.support import WARM_T2T

OFFLINE = """
import os, sys
sys.addaudithook(lambda event, _: event in ("socket.connect", "socket.getaddrinfo") and os._exit(9))
"""
TPU, GPU = ["launch/tpu.sh", "all", "--zone=z"], ["launch/gpu.sh", "all"]


@pytest.fixture
def box(sandbox):
    sandbox.recorder("gcloud")
    sandbox.recorder("sky")
    sandbox.program("laptop-t2t", f'exec {shlex.join(WARM_T2T)} "$@"')
    sandbox.env |= {k: v for k, v in os.environ.items() if k.startswith(("JAX_", "WARM_"))}
    sandbox.env["WARM_PRELUDE"] = OFFLINE
    return sandbox


@pytest.mark.parametrize("launcher", [TPU, [*GPU, "--dry-run"]])
def test_a_mistyped_key_rents_nothing(box, launcher):
    result = box.run(*launcher, "--", "--set", "train.sede=2", status=2)
    assert "train.seed" in result.stderr
    assert not result.stdout
    assert not box.calls("gcloud") + box.calls("sky")


@pytest.mark.parametrize("launcher", [TPU, GPU])
def test_the_cap_follows_the_planned_time(box, launcher):
    message = box.run(*launcher, "--dry-run", CONFIG="big").stderr
    least, cap = map(float, re.findall(r"([\d.]+) hours and cost", message))
    assert "peak rate" in message
    assert cap == pytest.approx(8 * least + 1, abs=0.5)  # Both are printed to a tenth.


def test_the_cap_follows_the_minutes_asked_for(box):
    result = box.run(*TPU, "--dry-run", "--", "--minutes", "240", CONFIG="demo")
    assert "run for 6.0 hours" in result.stderr
