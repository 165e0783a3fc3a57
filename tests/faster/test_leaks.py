"""`distill` and `shortlist` keep to the test set that the teacher's run has stored."""

import json
import shutil

import pytest

from t2t_jax.corpus.datasets import demo
from t2t_jax.data import shortlist
from t2t_jax.data.imported_vocab import load_vocabulary
from t2t_jax.data.prepared import read_split
from t2t_jax.faster import distilling, teaching
from tests.support import t2t, write_pairs

PAIRS = demo.splits()["train"][:500]


@pytest.fixture(scope="module")
def trained(tiny, tmp_path_factory):
    folder = tmp_path_factory.mktemp("teacher")
    options = ["--train", *write_pairs(folder / "corpus", PAIRS), "--steps", 1]
    options += ["--set=data.dev=[]", "--set=data.test=[]", "--set=train.validate_sentences=2"]
    t2t("train", tiny, *options, "--out", folder / "run")
    return folder


@pytest.fixture
def teacher(trained):
    write_pairs(trained / "corpus", PAIRS)
    return trained / "run"


class TaughtError(Exception):
    """Ends `distill` once the student's corpus is written."""


@pytest.fixture
def distill(teacher, cli, tmp_path, monkeypatch):
    """Returns the sources of the student's sets. A stand-in searches for the teacher."""

    def stop(*_):
        raise TaughtError

    monkeypatch.setattr(distilling, "train_since", stop)
    monkeypatch.setattr(teaching, "translate_test_set", lambda _, lines: ["x"] * len(lines))

    def run(*options):
        with pytest.raises(TaughtError):
            cli("distill", teacher, "--out", tmp_path / "student", *options)
        paths = (tmp_path / "student" / "distilled").glob("*.jsonl")
        return {
            path.stem: [json.loads(line)["source"] for line in path.read_text().splitlines()]
            for path in paths
        }

    return run


def sources(run):
    return {source for source, _ in read_split(run, "test")}


CHANGES = [[*PAIRS, ("One more.", "Noch eins.")], PAIRS[::-1]]


@pytest.mark.parametrize("corpus", CHANGES)
def test_a_student_keeps_the_teachers_test_set_after_the_corpus_changes(teacher, distill, corpus):
    write_pairs(teacher.parent / "corpus", corpus)
    sets = distill()
    assert not sources(teacher) & {*sets["train"]}
    assert {*sets["test"]} == sources(teacher)
    assert len(sets["train"]) >= 450


@pytest.mark.parametrize("corpus", [PAIRS[1:], [*PAIRS[:200], *demo.splits()["dev"][:100]]])
def test_a_students_test_set_is_never_the_teachers_training_text(
    teacher, distill, corpus, tmp_path
):
    sets = distill("--train", *write_pairs(tmp_path / "other", corpus))
    assert sets["test"]
    assert {*sets["test"]} & {source for source, _ in PAIRS} <= sources(teacher)
    assert not sources(teacher) & {*sets["train"]}


@pytest.mark.parametrize("corpus", CHANGES)
def test_a_shortlist_learns_no_test_pair_after_the_corpus_changes(
    teacher, corpus, cli, tmp_path, monkeypatch
):
    write_pairs(teacher.parent / "corpus", corpus)
    run, pairs, learn = shutil.copytree(teacher, tmp_path / "run"), [], shortlist.learn
    monkeypatch.setattr(shortlist, "learn", lambda x, *rest: pairs.extend(x) or learn(pairs, *rest))
    assert cli("shortlist", run)[0] == 0
    vocabulary = load_vocabulary((run / "vocab.model").read_bytes())
    assert len(pairs) > 380
    assert not sources(run) & {vocabulary.decode(source) for source, _ in pairs}


@pytest.mark.parametrize(
    "sentences",
    [
        ["A dog runs on the beach.", "Two children play.", "A woman reads a book."],
        ["Is Dr. Brown here?", "Yes!", "He came at 9.30 today."],
    ],
)
def test_each_sentence_of_a_paragraph_is_translated(teacher, distill, sentences, tmp_path):
    unseen = min(sources(teacher))
    (tmp_path / "mono.en").write_text(f"{' '.join(sentences)} {unseen}\n")
    train = distill("--mono", tmp_path / "mono.en")["train"]
    assert train[-3:] == sentences
    assert unseen not in train


def test_a_student_that_the_first_release_began_goes_on(teacher, distill, tmp_path, monkeypatch):
    (tmp_path / "mono.en").write_text("A dog runs. A cat sleeps.\n")
    with monkeypatch.context() as patch:
        patch.setattr(distilling, "holds_out_by_source", lambda _: True)
        first = distill("--mono", tmp_path / "mono.en")
    assert first["train"][-1] == "A dog runs. A cat sleeps."
    assert distill("--mono", tmp_path / "mono.en") == first
