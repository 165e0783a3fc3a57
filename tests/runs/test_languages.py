"""One model for three directions, from training to every way of translating with it."""

import json
import shutil

import pytest

from t2t_jax import Translator, UserError
from t2t_jax.checkpoint.model_folder import read_config
from t2t_jax.corpus.datasets import demo
from tests import support
from tests.server.stand_in import ask, serving

PAIRS = demo.splits()["train"]
ENGLISH, GERMAN = map(list, zip(*demo.splits()["test"][:12], strict=True))


def shouted(pairs):
    """The language `xx` is English in capitals."""
    return [(english, english.upper()) for english, _ in pairs]


def files(stem, pairs):
    return list(map(str, support.write_pairs(stem, pairs)))


@pytest.fixture(scope="module")
def task(tmp_path_factory):
    folder = tmp_path_factory.mktemp("languages")
    german, dev = files(folder / "a", PAIRS[:900]), files(folder / "d", demo.splits()["dev"][:8])
    corpora = [
        {"files": german, "langs": ["en", "de"], "dev": dev},
        {"files": german[::-1], "langs": ["de", "en"]},
        {"files": files(folder / "b", shouted(PAIRS[900:1200])), "langs": ["en", "xx"]},
    ]
    config = {
        "extends": "demo",
        "data": {"corpora": corpora, "held_out": 8},
        "model": {
            "encoder_layers": 1,
            "decoder_layers": 1,
            "d_model": 32,
            "d_ff": 32,
            "dropout": 0.1,
        },
        "train": {"steps": 240, "learning_rate": 0.01, "warmup_steps": 20, "log_every": 4},
        "decode": {"extra_length": 4, "beam": 2},
    }
    config["data"]["dev_sets"] = [{"name": "more", "files": files(folder / "m", PAIRS[-8:])}]
    config["train"] |= {"precision": "float32", "best_by": "mean", "checkpoint_every": 8}
    (folder / "task.yaml").write_text(json.dumps(config))
    return folder / "task.yaml"


@pytest.fixture(scope="module")
def run(task):
    support.t2t("train", task, "--out", task.parent / "run")
    return task.parent / "run"


def test_it_answers_in_the_language_that_is_asked_for(run):
    translator = Translator.load(run)
    assert all(line.isupper() for line in translator.translate(ENGLISH, to="xx"))
    assert not any(line.isupper() for line in translator.translate(ENGLISH, to="de"))
    english = {word for line, _ in PAIRS for word in line.split()}
    words = " ".join(translator.translate(GERMAN, to="en")).split()
    assert sum(word in english for word in words) > 0.8 * len(words)
    with pytest.raises(UserError, match="--to: de, en, xx"):
        translator.translate(ENGLISH)
    with pytest.raises(UserError, match="for one direction"):
        translator.with_languages("de").with_lookups(memory={"a": "b"}).translate(["a"], to="xx")


def test_each_set_is_logged_and_drawn_and_their_mean_decides(run, cli, tmp_path):
    [record], names = support.records(run, "dev_bleu"), ("en-de", "de-en", "en-xx", "more")
    assert record["dev_bleu"] == pytest.approx(sum(record[f"dev_bleu/{x}"] for x in names) / 4)
    assert len({record[f"dev_loss/{name}"] for name in names}) == 4
    assert cli("report", run, "--out", tmp_path / "r.html", "--to", "xx")[0] == 0
    page = (tmp_path / "r.html").read_text()
    assert all(f"Validation BLEU, {name}" in page for name in names)
    assert "en-xx, its own test set" in page


def test_eight_devices_and_a_kill_give_the_same_losses(task, run, tmp_path):
    command = "train", task, "--out", tmp_path
    for devices, step in ((8, 20), (1, 40)):
        process = support.start(*command, devices=devices)
        support.wait_for_step(process, tmp_path, step)
        process.kill()
        process.communicate()
    losses = [loss for _, loss in support.curve(tmp_path)[:10]]
    assert losses == pytest.approx([loss for _, loss in support.curve(run)[:10]], rel=2e-4)


def test_the_commands_choose_by_to_and_from(run, cli, tmp_path):
    source, target = files(tmp_path / "few", shouted(PAIRS[:2]))
    assert cli("translate", run, "--input", source, "--to", "xx")[1].isupper()
    for options, message in (([], "--to: de, en, xx"), (["--to=fr"], "It has de, en, xx")):
        for command in (["translate", run, "--input", source], ["evaluate", run]):
            status, _, error = cli(*command, *options)
            assert (status, message in error) == (2, True)
    scores = [
        float(cli("score", run, "--pairs", source, target, "--to", x)[1].split()[0])
        for x in ("xx", "de")
    ]
    assert scores[0] > scores[1]
    result = json.loads(cli("evaluate", run, "--from", "de", "--json")[1])
    assert (result["sentences"], ".de-en." in result["translations"]) == (8, True)


def test_the_protocols_choose_by_their_own_fields(run):
    with serving(Translator.load(run), token=None) as port:
        assert ask(port, {"text": ENGLISH[:1], "target": "xx"})[1]["translations"][0].isupper()
        assert not ask(port, {"q": ENGLISH[0], "target": "de"})[1]["translatedText"].isupper()
        answer = ask(port, {"text": ENGLISH[:1], "target_lang": "XX"}, "/v2/translate")[1]
        assert answer["translations"][0]["text"].isupper()
        status, answer = ask(port, {"text": ENGLISH[:1], "source": "en"})
        assert (status, "de, xx" in answer["detail"]) == (422, True)
        assert ask(port, path="/languages")[1][0]["targets"] == ["de", "xx"]


def test_an_export_keeps_the_tags(run, cli, tmp_path):
    assert cli("export", run, "--format", "ctranslate2", "--out", tmp_path / "ct2")[0] == 0
    assert str(run.parent) not in (tmp_path / "ct2" / "config.yaml").read_text()
    assert "['>>de<<'] + " in (tmp_path / "ct2" / "README.md").read_text()
    ours, theirs = Translator.load(run), Translator.load(tmp_path / "ct2")
    assert theirs.languages == ours.languages
    assert theirs.translate(ENGLISH, to="xx", beam=1) == ours.translate(ENGLISH, to="xx", beam=1)


def test_fine_tuning_adds_the_tags_that_it_needs_and_resumes(run, task, cli, tmp_path):
    data = ["--train", *files(tmp_path / "new", PAIRS[:60]), "--set=train.batch_tokens=128"]
    command = "train", "finetune", "--init", run, "--out", tmp_path / "more", *data
    assert "--langs SRC TGT" in cli(*command, "--steps=1")[2]
    for steps in (1, 2):
        assert cli(*command, "--langs", "eng", "gsw", f"--steps={steps}")[0] == 0
    assert read_config(tmp_path / "more").data.pairs == (
        *read_config(run).data.pairs,
        ("en", "gsw"),
    )
    tuned = Translator.load(tmp_path / "more")
    assert tuned.tokenizer.pieces(tuned.tokenizer.encode(""))[0] == ">>gsw<<"
    assert tuned.translate(ENGLISH[:1], to="xx")[0].isupper()

    plain = shutil.copytree(support.STORED / "format-1" / "model", tmp_path / "plain")
    command = "train", "finetune", "--init", plain, "--out", tmp_path / "both", *data, "--steps=1"
    assert cli(*command, "--set=data.both_directions=true", "--langs", "en", "de")[0] == 0
    assert Translator.load(tmp_path / "both").languages == [(("en",), ("de",)), (("de",), ("en",))]
