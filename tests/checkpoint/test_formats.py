"""What any release stored must open in every later one. Never regenerate tests/stored."""

import json
import shutil

import jax
import numpy as np
import pytest

from t2t_jax import Translator, UserError, storage
from t2t_jax.checkpoint.checkpoints import Checkpoints
from t2t_jax.checkpoint.model_folder import SavedModel, read_model, write_model
from t2t_jax.config import Config
from t2t_jax.data.imported_vocab import load_vocabulary
from tests import support
from tests.model.variants import VARIANTS, small_model

every_version = pytest.mark.parametrize("version", range(1, storage.FORMAT_VERSION + 1))


@every_version
def test_a_stored_model_translates_as_it_did(version):
    run = support.STORED / f"format-{version}"
    expected = json.loads((support.STORED / f"format-{version}.json").read_text())["translations"]
    assert Translator.load(run).translate(list(expected)) == list(expected.values())


def test_a_stored_imported_vocabulary_reads_as_it_did():
    vocabulary = load_vocabulary((support.STORED / "format-1-imported.model").read_bytes())
    assert (vocabulary.size, vocabulary.eos, vocabulary.prefix) == (7, 0, (5,))
    assert vocabulary.encode(["dog cat"]) == [[2, 1]]
    assert vocabulary.decode([3, 1, 4]) == "Hund Katze"
    assert vocabulary.never_emitted == [6]


@every_version
def test_a_stored_run_resumes_as_it_would_have(version, tmp_path, cli):
    run = shutil.copytree(support.STORED / f"format-{version}", tmp_path / "run")
    step, loss = json.loads((support.STORED / f"format-{version}.json").read_text())["next_loss"]
    assert cli("train", run / "config.yaml", "--out", run, "--steps", step)[0] == 0
    assert support.curve(run)[-1] == (step, pytest.approx(loss, rel=1e-3))
    assert cli("evaluate", run, "--limit", 8)[0] == 0


@pytest.mark.parametrize("changes", VARIANTS.values(), ids=VARIANTS)
def test_every_variant_loads_back(tmp_path, changes):
    model, variables = small_model(**changes)
    checkpoints = Checkpoints(storage.locate(tmp_path))
    checkpoints.save(1, {"weights": variables}, {})
    saved = SavedModel(Config(model=model.config), b"", checkpoints.load(1, "weights"), [1])
    write_model(tmp_path / "model", saved)
    loaded = read_model(tmp_path / "model")
    assert loaded.config.model == model.config
    jax.tree.map(np.testing.assert_array_equal, loaded.variables, variables)


@pytest.mark.parametrize(
    ("name", "edit", "message"),
    [
        ("weights.safetensors", lambda content: content[:-9], "damaged"),
        ("vocab.model", lambda content: content[:99], "damaged"),
        ("config.yaml", lambda content: content.replace(b"d_ff: ", b"d_ff: 1"), "do not fit"),
    ],
)
def test_a_damaged_model_is_refused(tmp_path, name, edit, message):
    model = shutil.copytree(support.STORED / "format-1" / "model", tmp_path / "model")
    (model / name).write_bytes(edit((model / name).read_bytes()))
    with pytest.raises(UserError, match=message):
        Translator.load(model)
