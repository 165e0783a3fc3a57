"""BLEU of scripts without spaces between words."""

import json

import pytest
from sacrebleu.metrics import BLEU

from t2t_jax.evaluation.bleu import score
from t2t_jax.text.lines import write_lines

# A translation, and a reference that differs in a word.
TEXTS = {
    "th": ("ฉันชอบกินข้าวผัดทุกวัน", "ฉันชอบกินข้าวผัดทุกเช้า"),
    "khm_Khmr": ("ខ្ញុំទៅសាលារៀនរាល់ថ្ងៃ", "ខ្ញុំទៅសាលារៀនរាល់ព្រឹក"),
    "lo-LA": ("ຂ້ອຍໄປໂຮງຮຽນທຸກມື້", "ຂ້ອຍໄປໂຮງຮຽນທຸກເຊົ້າ"),
    "my": ("ကျွန်တော်ကျောင်းသွားတယ်", "ကျွန်တော်ကျောင်းသွားမယ်"),
    "bo": ("ང་སློབ་གྲྭར་འགྲོ་གི་ཡིན", "ང་སློབ་གྲྭར་འགྲོ་གི་ཡོད"),
    "ja": ("私は毎日学校へ行きます", "私は毎朝学校へ行きます"),
    "yue": ("我每日都去學校讀書", "我每朝都去學校讀書"),
}


@pytest.mark.parametrize("is_named", [True, False])
@pytest.mark.parametrize("language", TEXTS)
def test_every_bleu_counts_characters_whether_or_not_the_language_is_named(
    language, is_named, tmp_path, cli
):
    hypothesis, reference = TEXTS[language]
    write_lines(tmp_path / "hyp", [hypothesis] * 2)
    write_lines(tmp_path / "ref", [reference] * 2)
    named = ["--lang", language] * is_named
    [result] = json.loads(
        cli("bleu", tmp_path / "hyp", "--ref", tmp_path / "ref", "--json", *named)[1]
    )
    expected = BLEU(tokenize="none").corpus_score([" ".join(hypothesis)], [[" ".join(reference)]])
    assert expected.score > 50
    scores = [result[key] for key in ("bleu", "paper_bleu", "lowercased_bleu")]
    assert [*scores, *result["bleu_interval"]] == pytest.approx([expected.score] * 5)
    assert f"tok:{'zh' if language == 'yue' else 'char'}" in result["signature"]


@pytest.mark.parametrize(
    ("language", "text"),
    [
        ("en", "The sign says 出口 above the door."),
        ("ko", "나는 매일 학교에 간다"),
        ("vi", "Tôi đi học"),
    ],
)
def test_text_with_spaces_keeps_the_usual_tokeniser(language, text):
    assert "tok:13a" in score([text], [[text]], language).signature


def test_the_thai_case(shared_data, cli):
    hypotheses, references = (
        shared_data.parent / f"cases/training/thai.{x}" for x in ("hyp", "ref")
    )
    [result] = json.loads(cli("bleu", hypotheses, "--ref", references, "--lang", "th", "--json")[1])
    assert round(result["bleu"], 1) == 85.7
