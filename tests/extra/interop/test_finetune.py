import subprocess
import sys

import pytest
import sacrebleu

from t2t_jax import Translator
from t2t_jax.corpus.datasets import demo
from t2t_jax.text.lines import read_lines
from tests import support
from tests.extra.interop import peers


def test_a_few_steps_lower_the_loss_of_t5_small(t5, tmp_path):
    options = ["--steps=4", "--set=train.batch_tokens=128", "--set=train.warmup_steps=1"]
    for split, size in (("train", 40), ("dev", 4), ("test", 4)):
        options += [
            f"--{split}",
            *support.write_pairs(tmp_path / split, demo.splits()[split][:size]),
        ]
    _, messages = support.t2t("train", "finetune", "--init", t5, "--out", tmp_path / "r", *options)
    (_, before), (_, after) = support.curve(tmp_path / "r", "dev_loss")
    assert after < before < 2.5
    assert "before fine-tuning" in messages


@pytest.mark.parametrize("options", [[], ["--set=train.lora_rank=4"]], ids=["full", "lora"])
def test_one_step_keeps_what_t5_small_could_write(t5, tmp_path, cli, options):
    pairs = [
        ("Change the {}.", "Ändern Sie {}."),
        ("Open {}.", "Öffnen Sie {}."),
        ("Use {{a}} or <b> in {}.", "Verwenden Sie {{a}} oder <b> in {}."),
        ("Remove ~ and \\ from {}.", "Entfernen Sie ~ und \\ aus {}."),
    ]
    names = "Linux", "Python", "Berlin", "Java", "Windows", "Paris"
    pairs = [(source.format(x), target.format(x)) for source, target in pairs for x in names]
    other = support.write_pairs(tmp_path / "other", demo.splits()["dev"][:1])
    options = [*options, "--train", *support.write_pairs(tmp_path / "train", pairs), "--steps=1"]
    options += ["--dev", *other, "--test", *other, "--set=train.batch_tokens=64"]
    _, messages = support.t2t("train", "finetune", "--init", t5, "--out", tmp_path / "r", *options)
    assert "added to the vocabulary: < \\ { } ~ Ä Ö" in messages
    sources = ["Changes were saved.", "Open the file.", "Austria is small.", "It is ~ 5 km."]
    before, after = (
        Translator.load(model, engine="ctranslate2").translate(sources)
        for model in (t5, tmp_path / "r")
    )
    assert after == before
    assert [text.split()[0] for text in after[:3]] == ["Änderungen", "Öffnen", "Österreich"]


def test_t5_small_writes_no_stray_character_after_system_catalogues(tmp_path, full):
    if not full:
        pytest.skip("only in the full form")
    script = support.ROOT / "benchmarks" / "added_characters.py"
    assert subprocess.run([sys.executable, script, tmp_path], check=False).returncode == 0


def test_fine_tuning_t5_small_gains_3_bleu_on_multi30k(t5, trained):
    run = trained("finetune", "--init", t5, "--minutes=6", "--set=data.dataset=multi30k")
    sources, references = (list(read_lines(run / f"test.{side}")) for side in ("source", "target"))
    outputs = (peers.our_translations(model, sources, beam=4) for model in (t5, run))
    before, after = (sacrebleu.corpus_bleu(lines, [references]).score for lines in outputs)
    print(f"\nBLEU on test 2016: {before:.2f} before fine-tuning, {after:.2f} after")
    assert after >= before + 3
