import json
import unicodedata
from pathlib import Path

import pytest

from t2t_jax import load_config
from t2t_jax.config import parse_config, to_yaml
from t2t_jax.corpus.datasets import demo
from t2t_jax.data import prepare
from t2t_jax.data.prepared import open_prepared
from t2t_jax.text.lines import read_lines
from tests.data.test_prepare import stored_pairs
from tests.support import t2t, write_pairs

PAIRS = demo.splits()["train"][:300]
COPY = "This sentence was never translated at all."
DIRT = {
    "blank": (("Alone.", " "), "data.drop_blank=false"),
    "too_long": (("the dog " * 99, "der Hund " * 99), "data.max_length=null"),
    "length_ratio": (("a", "der Hund " * 20), "data.max_ratio=null"),
    "duplicate": (PAIRS[0], "data.drop_duplicates=false"),
    "untranslated": ((COPY, COPY), "data.drop_copies=false"),
}


@pytest.fixture
def prepared(tmp_path, cli):
    def run(pairs, *options):
        files, dump = write_pairs(tmp_path / "train", pairs), tmp_path / "kept"
        status, out, errors = cli(
            "prepare", "small", "--train", *files, "--dump", dump, "--json", *options
        )
        assert status == 0, errors
        kept = [(r["source"], r["target"]) for r in map(json.loads, read_lines(dump))]
        return json.loads(out), kept, errors

    return run


def test_each_reason_is_counted_with_an_example_and_can_be_switched_off(prepared):
    dirt, spared = [pair for pair, _ in DIRT.values()], [("OK", "OK"), ("Acme Pro 5",) * 2]
    summary, kept, errors = prepared([*PAIRS, *dirt, *spared])
    assert (summary["dropped"], kept) == (dict.fromkeys(DIRT, 1), [*PAIRS, *spared])
    assert summary["examples"]["blank"].endswith("train.en, line 301: 'Alone.' → ' '")
    assert "warning" not in errors
    for reason, (pair, switch) in DIRT.items():
        summary, kept, _ = prepared([*PAIRS, *dirt], "--set", switch)
        assert (summary["dropped"].keys(), kept) == (DIRT.keys() - {reason}, [*PAIRS, pair])


def test_a_language_without_spaces_loses_nothing(prepared):
    def unspaced(text):
        return "".join(chr(0x4E00 + sum(word.encode()) * 7 % 3000) for word in text.split()) + "。"

    pairs = [(source, unspaced(target)) for source, target in PAIRS]
    assert prepared(pairs, "--langs", "en", "zh")[1] == pairs


def test_decomposed_accents_give_the_same_tokens(prepared):
    decomposed = [(source, unicodedata.normalize("NFD", target)) for source, target in PAIRS]
    assert decomposed != PAIRS
    first, second = (prepared(pairs)[0] for pairs in (PAIRS, decomposed))
    assert first | {"folder": ""} == second | {"folder": ""}


def test_warnings(prepared, tmp_path):
    sources, targets = zip(*PAIRS, strict=True)
    shifted = zip(sources, (*targets[:100], *targets[101:], "Ende."), strict=True)
    assert "look shifted from about line 101" in prepared(list(shifted))[2]
    assert "look swapped" in prepared(PAIRS, "--langs", "de", "en")[2]
    assert "warning" not in prepared(PAIRS, "--langs", "en", "de")[2]
    assert "100 are blank" in prepared([*PAIRS, *[("a", "")] * 100])[2]
    test = write_pairs(tmp_path / "test", [*PAIRS[:40], ("New.", "Neu.")])
    for _ in range(2):  # From the cache too.
        assert (
            "of the 41 test sentences also occur in the corpus"
            in prepared(PAIRS, "--test", *test)[2]
        )


def test_corpora_are_repeated_by_weight(tmp_path):
    files = list(map(str, write_pairs(tmp_path / "a", PAIRS[:100])))
    (tmp_path / "b.tsv").write_text("".join(f"{t}\t{s}\n" for s, t in PAIRS[100:200]))
    corpora = [
        {"files": files, "weight": 2},
        {"files": str(tmp_path / "b.tsv"), "weight": 5, "columns": [2, 1]},
    ]
    given = [f"data.{split}={json.dumps(files)}" for split in ("dev", "test")]
    config = load_config("demo", [f"data.corpora={json.dumps(corpora)}", *given])
    stored = stored_pairs(open_prepared(prepare.prepare(config)))
    assert (stored[:100], len(stored), {*stored[100:]}) == (PAIRS[:100], 350, {*PAIRS[100:200]})
    assert parse_config(to_yaml(config), "stored") == config


def test_training_sees_masks_where_translation_will_put_them(prepared):
    pairs = [(f"{s} Ask {{a}} at a@b.org.", f"{t} Frag a@b.org nach {{a}}.") for s, t in PAIRS]
    summary, kept, _ = prepared(pairs)
    source, target = stored_pairs(open_prepared(Path(summary["folder"])))[0]
    assert (source[-13:], target[-16:], kept) == ("Ask X1 at X2.", "Frag X2 nach X1.", pairs)


def test_a_corpus_may_come_from_a_pipe():
    text = "".join(f"{source}\t{target}\n" for source, target in PAIRS).encode()
    out, _ = t2t("prepare", "demo", "--train", "-", "--json", stdin=text)
    assert json.loads(out)["pairs_kept"] == len(PAIRS)
