"""Characters that fine-tuning adds. tests/extra/interop repeats this with t5-small."""

import re

import numpy as np
import pytest
import yaml

from t2t_jax import Translator
from t2t_jax.checkpoint.model_folder import read_config, read_model
from t2t_jax.config import to_yaml
from t2t_jax.corpus.datasets import demo
from t2t_jax.data.imported_vocab import load_vocabulary
from tests import support
from tests.interop.hubs import write_hub, write_imported

PAIRS = demo.splits()["train"][:80]


def finetune(cli, folder, pairs, *options):
    if not (folder / "parent").exists():
        write_imported(folder / "parent")
    files = support.write_pairs(folder / "text", pairs)
    other = support.write_pairs(folder / "other", demo.splits()["dev"][:1])
    command = ["train", "finetune", "--init", folder / "parent", "--out", folder / "run"]
    command += ["--train", *files, "--dev", *other, "--test", *other, "--steps=1"]
    status, _, messages = cli(*command, "--set=train.batch_tokens=128", *options)
    assert status == 0, messages
    return (
        folder / "run",
        load_vocabulary(read_model(folder / "run" / "model").vocabulary),
        messages,
    )


@pytest.mark.parametrize("options", [[], ["--set=train.lora_rank=2"]], ids=["full", "lora"])
def test_one_step_tells_added_characters_apart(tmp_path, cli, options):
    """Each character belongs after its own word, and in no other place."""
    write_imported(tmp_path / "parent", "marian", d_model=32)
    after = {"der": "Ł", "die": "Ж", "den": "Ø", "das": "Ŋ"}
    pairs = [(s, f"{word}{x} {t}") for s, t in PAIRS for word, x in after.items()]
    run, vocabulary, _ = finetune(cli, tmp_path, pairs[:-32], *options)
    sources, targets = zip(*pairs[-32:], strict=True)
    logits = np.asarray(Translator.load(run).forward(sources, targets))
    new, right = np.array(vocabulary.ids_of([*after.values()])), []
    for row, ids in zip(logits, vocabulary.encode(targets), strict=True):
        [place] = np.flatnonzero(np.isin(ids, new))
        right.append(new[row[place, new].argmax()] == ids[place])
    assert np.mean(right) > 0.6  # Chance is a quarter.


def test_a_character_that_targets_only_copy_stays_protected(tmp_path, cli):
    pairs = [(f"{s} 5 µg ¤ жук", f"{t} 5 µg ¤ Käfer") for s, t in PAIRS]
    run, vocabulary, _ = finetune(cli, tmp_path, pairs)
    assert {"µ", "¤", "ж"} <= {*vocabulary.pieces()}
    outputs = Translator.load(run).translate(["the dog 7 µg", "the ¤ cat", "the dog ужук"])
    assert ("7 µg" in outputs[0], "¤" in outputs[1], "ужук" in outputs[2]) == (True, True, False)


@pytest.mark.parametrize("joiner", ["\u200c", "\u200d"])
def test_a_joiner_survives_or_is_counted(tmp_path, cli, joiner):
    pairs = [(source, f"die{joiner}der {target}") for source, target in PAIRS]
    _, vocabulary, messages = finetune(cli, tmp_path, pairs)
    assert f"added to the vocabulary: U+{ord(joiner):04X}\n" in messages
    assert vocabulary.decode(vocabulary.encode([pairs[0][1]], target=True)[0]) == pairs[0][1]
    assert "0.00% of the target" in messages
    (tmp_path / "kept").mkdir()
    messages = finetune(cli, tmp_path / "kept", pairs, "--set=train.add_characters=null")[2]
    assert float(re.search(r"([\d.]+)% of the target", messages)[1]) > 1


@pytest.mark.parametrize(("options", "masks"), [([], True), (["=false"], False)])
def test_masking_and_the_name_of_the_base_model_are_inherited(tmp_path, cli, options, masks):
    saved, _ = write_imported(tmp_path / "parent")
    config = saved.config.with_values({"data.mask_placeholders": True})
    (tmp_path / "parent" / "config.yaml").write_text(to_yaml(config))
    run, _, _ = finetune(
        cli, tmp_path, PAIRS, *(f"--set=data.mask_placeholders{x}" for x in options)
    )
    assert read_config(run).data.mask_placeholders == masks
    assert cli("export", run, "--format=huggingface", "--out", tmp_path / "hf")[0] == 0
    header = yaml.safe_load((tmp_path / "hf" / "README.md").read_text().split("---")[1])
    assert header["base_model"] == "someone/tiny"


@pytest.mark.parametrize(("code", "tag"), [("pt-BR", ">>pob<<"), ("pt", ">>por<<")])
def test_a_new_run_takes_the_closest_tag(tmp_path, cli, code, tag):
    hub, _ = write_hub(tmp_path / "hub", "marian", symbols=[">>pob<<", ">>por<<"])
    assert cli("import", hub, "--out", tmp_path / "parent")[0] == 0
    run, vocabulary, _ = finetune(cli, tmp_path, PAIRS, "--langs", "en", code)
    assert vocabulary.piece(vocabulary.directed(("en", code)).prefix[-1]) == tag
    tokenizer = Translator.load(run).tokenizer
    assert tokenizer.pieces(tokenizer.encode("the"))[0] == tag
