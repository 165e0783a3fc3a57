"""Imports that could go wrong without a word."""

import sys
from types import SimpleNamespace

import huggingface_hub
import numpy as np
import pytest
import yaml
from huggingface_hub import errors

from t2t_jax import Translator
from t2t_jax.checkpoint.model_folder import read_model
from t2t_jax.data.imported_vocab import load_vocabulary
from tests.interop.hubs import save_weights, update_json, write_hub

LANGS = "--langs", "en", "de"
UNTIED = {"tie_embeddings": False, "tie_inputs": True, "logit_scale": 1.0}


def imported(cli, hub, *options):
    out = hub.with_name(f"from-{hub.name}")
    status, _, messages = cli("import", hub, "--out", out, *options)
    assert status == 0, messages
    return out, messages


def vocabulary_of(model):
    return load_vocabulary(read_model(model).vocabulary)


def list_tokens(hub, place, ids):
    entries = [{"id": token, "content": text, "special": False} for text, token in ids.items()]
    contents = {
        "added_tokens.json": ids,
        "tokenizer.json": {"added_tokens": entries},
        "tokenizer_config.json": {"added_tokens_decoder": {x["id"]: x for x in entries}},
    }
    update_json(hub / place, **contents[place])


@pytest.mark.parametrize(
    ("variant", "place"),
    [("t5", "tokenizer.json"), ("t5", "added_tokens.json"), ("marian", "tokenizer_config.json")],
)
def test_added_tokens_are_read_written_and_exported(tmp_path, cli, variant, place):
    hub, _ = write_hub(tmp_path / "hub", variant)
    list_tokens(hub, place, {"Ö": 100, "hot dog": 101})
    model, _ = imported(cli, hub, *LANGS, "--prefix", "")
    assert cli("export", model, "--format", "huggingface", "--out", tmp_path / "hf")[0] == 0
    back, _ = imported(cli, tmp_path / "hf", *LANGS, "--prefix", "")
    for vocabulary in map(vocabulary_of, (model, back)):
        [rest] = vocabulary.encode(["the"])
        assert vocabulary.encode(["Öthe hot dog"]) == [[100, *rest, 101]]
        assert vocabulary.decode([100]) == "Ö"
    assert {100, 101, 102} & {*vocabulary_of(model).never_emitted} == {102}


def test_an_added_token_without_a_row_is_refused(tmp_path, cli):
    hub, _ = write_hub(tmp_path / "hub")
    list_tokens(hub, "added_tokens.json", {"Ö": 104})
    status, _, error = cli("import", hub, "--out", tmp_path / "model", "--prefix", "")
    assert (status, "resize_token_embeddings" in error) == (2, True)


@pytest.mark.parametrize("stack", ["decoder", "encoder"])
def test_t5_takes_its_inputs_from_the_table_of_either_stack(tmp_path, cli, stack):
    hub, weights = write_hub(tmp_path / "hub", **UNTIED)
    table = weights[f"{stack}.embed_tokens.weight"] = weights.pop("shared.weight")
    save_weights(hub, weights)
    params = read_model(imported(cli, hub, "--prefix", "")[0]).variables["params"]
    np.testing.assert_array_equal(params["embedding"], table)
    np.testing.assert_array_equal(params["output_table"], weights["lm_head.weight"])


@pytest.mark.parametrize("name", ["shared.weight", "lm_head.weight"])
def test_an_untied_model_that_lacks_a_table_is_refused(tmp_path, cli, name):
    hub, weights = write_hub(tmp_path / "hub", **UNTIED)
    save_weights(hub, {key: weight for key, weight in weights.items() if key != name})
    status, _, error = cli("import", hub, "--out", tmp_path / "model", "--prefix", "")
    assert (status, "The model lacks" in error) == (2, True)


@pytest.mark.parametrize("options", [(), ("--langs", "en", "de"), ("--prefix", "<2de> ")])
def test_madlads_pieces_are_tags(tmp_path, cli, options):
    hub, _ = write_hub(tmp_path / "hub", symbols=["<2de>", "<2zh_Hant>", "<2translate>"], **UNTIED)
    model, messages = imported(cli, hub, *options)
    assert "--to chooses among 2 languages" in messages
    translator = Translator.load(model)
    for to, tag in (("de", "<2de>"), ("zh-TW", "<2zh_Hant>")):
        tokenizer = translator.with_languages(to=to, from_="fr").tokenizer
        assert tokenizer.pieces(tokenizer.encode("the"))[:2] == ["▁", tag]


@pytest.mark.parametrize("stale", ["lm_head.weight", "model.decoder.embed_tokens.weight"])
def test_a_stale_table_is_ignored_if_the_config_says_tied(tmp_path, cli, stale):
    hub, weights = write_hub(tmp_path / "hub", "marian")
    table = weights["model.shared.weight"]
    save_weights(hub, weights | {stale: table[::-1].copy()})
    model, messages = imported(cli, hub)
    saved = read_model(model)
    assert saved.config.model.tie_embeddings
    np.testing.assert_array_equal(saved.variables["params"]["embedding"], table)
    assert ("taken to be stale" in messages) == (stale == "lm_head.weight")


@pytest.fixture
def remote(tmp_path, monkeypatch):
    """A folder that stands for the hub, the files that cannot be reached, and those asked for."""
    (hub, _), unreachable, asked = write_hub(tmp_path / "hub", "marian"), set(), []

    def absent():
        """As a mirror answers: with a bare 404."""
        error = errors.HfHubHTTPError.__new__(errors.HfHubHTTPError)
        error.response = SimpleNamespace(status_code=404)
        return error

    def download(_, name):
        asked.append(name)
        if name in unreachable:
            raise errors.LocalEntryNotFoundError("No answer") from ConnectionError("Timed out")
        if not (hub / name).exists():
            raise errors.LocalEntryNotFoundError("Not found") from absent()
        return hub / name

    monkeypatch.setattr(huggingface_hub, "hf_hub_download", download)
    monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_CACHE", str(tmp_path / "cache"))
    return hub, unreachable, asked


@pytest.mark.parametrize("name", ["tokenizer_config.json", "README.md"])
def test_a_network_fault_is_no_missing_file(remote, tmp_path, cli, name):
    remote[1].add(name)
    status, _, error = cli("import", "someone/tiny", "--out", tmp_path / "model")
    assert status != 0
    assert f"could not be asked for its {name}: Timed out." in error
    assert not (tmp_path / "model").exists()


@pytest.mark.parametrize("name", ["pytorch_model.bin", "pytorch_model-1-of-1.bin"])
def test_the_extra_is_named_before_a_download(remote, tmp_path, cli, monkeypatch, name):
    hub, _, asked = remote
    (hub / "model.safetensors").rename(hub / name)
    update_json(hub / "pytorch_model.bin.index.json", weight_map={"x": name})
    monkeypatch.setitem(sys.modules, "torch", None)
    status, _, error = cli("import", "someone/tiny", "--out", tmp_path / "model")
    assert (status, "t2t-jax[torch]" in error, name in asked) == (2, True, False)


@pytest.mark.parametrize(("source", "start"), [("en", "The children"), ("fi", "maanantai")])
def test_an_import_ends_with_a_trial_translation(tmp_path, cli, source, start):
    hub, _ = write_hub(tmp_path / "hub", "marian")
    model, messages = imported(cli, hub, "--langs", source, "de")
    sentence, output = messages.splitlines()[-1].split(": ", 1)[1].split(" → ")
    assert sentence[1:].startswith(start)
    bare = {"beam": 1, "split": False, "protect": False}
    assert output == repr(Translator.load(model).translate([sentence[1:-1]], **bare)[0][:200])


@pytest.mark.parametrize("engine", ["huggingface", "ctranslate2"])
def test_a_card_names_the_base_model_and_the_missing_steps(remote, tmp_path, cli, engine):
    assert cli("import", "someone/tiny", "--out", tmp_path / "model")[0] == 0
    assert cli("export", tmp_path / "model", "--format", engine, "--out", tmp_path / "out")[0] == 0
    card = (tmp_path / "out" / "README.md").read_text()
    assert yaml.safe_load(card.split("---")[1])["base_model"] == "someone/tiny"
    assert "none of t2t-jax's text steps" in card
