import json
import math

import pytest

from t2t_jax import Translator, UserError, load_config
from t2t_jax.checkpoint.model_folder import read_config, read_model
from t2t_jax.checkpoint.run_folder import RunFolder
from t2t_jax.corpus.datasets import demo
from t2t_jax.faster import teaching
from tests import support

TEACHER = support.STORED / "format-1" / "model"


def records(path):
    return [json.loads(line) for line in path.read_text().splitlines()]


@pytest.mark.parametrize("student", ["student", "student-small"])
def test_a_student_learns_from_the_teachers_translations_and_both_are_compared(
    student, tiny, tmp_path
):
    train, dev, test = (load_config(tiny).value_of(f"data.{split}") for split in teaching.SPLITS)
    mono, unseen = demo.splits()["train"][400][0], demo.splits()["test"][0][0]
    (tmp_path / "mono.en").write_text(f"{mono}\n\n{unseen}\n")
    command = ["distill", TEACHER, "--out", tmp_path / "run", "--mono", tmp_path / "mono.en"]
    command += ["--train", *train, "--dev", *dev, "--test", *test, "--steps", 2, "--json"]
    command += ["--student", student, "--set=decode.extra_length=2"]
    figures = json.loads(support.t2t(*command)[0])
    assert figures["teacher"]["bleu"] > 20
    assert (figures["student"]["bleu"] > 10) == (student == "student")  # It starts as the teacher.
    assert all(own["words_per_second"] > 0 < own["megabytes"] for own in figures.values())
    config, pairs = read_config(tmp_path / "run"), records(tmp_path / "run/distilled/train.jsonl")
    assert (config.model.decoder_layers, config.decode.beam) == (1, 1)
    assert (len(pairs), pairs[-1]["source"]) == (301, mono)
    expected = Translator.load(TEACHER).translate([pair["source"] for pair in pairs[:20]])
    assert [pair["target"] for pair in pairs[:20]] == expected

    (tmp_path / "mono.en").write_text("Another dog.\n")
    assert "another teacher or text" in support.t2t(*command, status=2)[1]


@pytest.fixture
def teach(tiny, monkeypatch):
    """Makes the corpus with a stand-in for the teacher's search, which fails when told to."""
    monkeypatch.setattr(teaching, "_PART", 100)
    lesson = teaching.Lesson(load_config(tiny).data, [], "")
    job = Translator.load(TEACHER), [read_model(TEACHER)], lesson, lesson.prepared(TEACHER)

    def teach(out, asked, fails_at=None, deadline=math.inf):
        def translate(_, lines):
            if len(asked) == fails_at:
                raise KeyboardInterrupt
            asked.append(lines)
            return [line.upper() for line in lines]

        monkeypatch.setattr(teaching, "translate_test_set", translate)
        return records(teaching.write_corpus(RunFolder(out), *job, deadline) / "train.jsonl")

    return teach


def test_an_interrupted_teacher_translates_nothing_twice(teach, tmp_path):
    expected, asked = teach(tmp_path / "whole", []), []
    with pytest.raises(KeyboardInterrupt):
        teach(tmp_path / "run", asked, fails_at=2)
    assert teach(tmp_path / "run", asked) == teach(tmp_path / "run", asked) == expected
    assert [line for part in asked for line in part] == [pair["source"] for pair in expected]


def test_accelerators_get_several_parts_at_once(teach, tmp_path, monkeypatch):
    expected, asked = teach(tmp_path / "cpu", []), []
    monkeypatch.setattr(Translator, "block_size", 250)
    assert teach(tmp_path / "run", asked) == expected
    assert sorted(map(len, asked)) == [100, 200]


def test_a_teacher_that_runs_out_of_time_says_so(teach, tmp_path, monkeypatch):
    warnings = []
    monkeypatch.setattr(teaching.log, "warning", warnings.append)
    assert len(teach(tmp_path / "run", [], deadline=0)) == 100
    assert "first 100 of 300" in warnings[0]


def test_an_ordinary_run_is_left_alone(teach, tiny_run):
    with pytest.raises(UserError, match="not distilled"):
        teach(tiny_run, [])
    assert not (tiny_run / "distilled").exists()
