"""Runs the notebook's own cells on a CPU. Its pip has no index, and finds our dependencies here."""

import json
import os
import re
import sysconfig
import tempfile

import pytest

from t2t_jax.corpus.datasets import demo
from tests.support import ROOT, write_pairs

CELLS = json.loads((ROOT / "notebooks" / "multi30k.ipynb").read_text())["cells"]


@pytest.fixture(autouse=True)
def _offline(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    for name in [name for name in os.environ if name.startswith("PIP_")]:
        monkeypatch.delenv(name)
    # pip takes the value of PIP_NO_BUILD_ISOLATION as that of its isolation.
    pip = {"PIP_CONFIG_FILE": os.devnull, "PIP_NO_INDEX": "1", "PIP_NO_BUILD_ISOLATION": "0"}
    ours = {"PYTHONPATH": sysconfig.get_path("purelib"), "JAX_NUM_CPU_DEVICES": "1"}
    for name, value in (pip | ours | {"PIP_DISABLE_PIP_VERSION_CHECK": "1"}).items():
        monkeypatch.setenv(name, value)


def run_cells(count=None, **parameters):
    names = {}
    for cell in [cell for cell in CELLS if cell["cell_type"] == "code"][:count]:
        exec("".join(cell["source"]), names)
        if "parameters" in cell["metadata"].get("tags", ()):
            assert parameters.keys() <= names.keys()
            names |= parameters
    return names


def test_it_installs_checks_trains_and_scores(tmp_path, capsys):
    options = ["--langs", "en", "de", "--set=vocab.size=600", "--set=train.batch_tokens=256"]
    options += [f"--set=model.{stack}_layers=1" for stack in ("encoder", "decoder")]
    for split, size in {"train": 300, "dev": 8, "test": 8}.items():
        options += [f"--{split}", *write_pairs(tmp_path / split, demo.splits()[split][:size])]
    run_cells(REPOSITORY=str(ROOT), STEPS=3, OPTIONS=options)
    assert json.loads((tmp_path / "check" / "check.json").read_text())["ok"]
    [scores] = (tmp_path / "runs" / "multi30k" / "evaluations").glob("*.json")
    assert json.loads(scores.read_text())["test_set"] == "test.en"
    out = capsys.readouterr().out
    assert "Installed for a CPU." in out
    assert re.search(r"BLEU.*\nTranslations: .*\n.*\n.*\n$", out, re.DOTALL)


def test_it_installs_from_a_git_address_and_a_failed_command_stops_it(capsys):
    names = run_cells(2, REPOSITORY=f"file://localhost{ROOT}")  # Older pips need a host.
    with pytest.raises(RuntimeError, match="status 2"):
        names["t2t"]("train", "multi30", "--out", "run")
    assert "Did you mean multi30k" in capsys.readouterr().out


@pytest.mark.parametrize("parameters", [{}, {"REPOSITORY": "no-such-folder"}])
def test_it_asks_for_the_repository(parameters):
    with pytest.raises(ValueError, match="Set REPOSITORY"):
        run_cells(**parameters)
