import jax
import pytest
import sacrebleu

from t2t_jax import UserError
from t2t_jax.checkpoint.model_folder import read_model
from t2t_jax.corpus.datasets import demo
from t2t_jax.parallel import Layout
from t2t_jax.translation import mbr
from t2t_jax.translation.translator import translator_for
from tests.support import STORED

SOURCES = [english for english, _ in demo.splits()["test"][:8]]


def mean_chrf(text, others):
    return sum(sacrebleu.sentence_chrf(text, [other]).score for other in others) / len(others)


def test_a_utility_is_sacrebleus_mean_chrf():
    texts = ["Der Hund läuft.", "Ein Hund läuft weg.", "Der Hund läuft.", "Die Katze"]
    assert mbr.utilities(texts) == pytest.approx([mean_chrf(text, texts) for text in texts])


def test_it_takes_the_sample_most_like_the_others_in_any_batch():
    saved = read_model(STORED / "format-1" / "model")
    translator = translator_for([saved], Layout(devices=jax.devices()[:1]))
    how = {"temperature": 1.5, "top_k": 5, "split": False, "protect": False}
    drawn = [
        [x.text for x in own]
        for line in SOURCES
        for own in translator.hypotheses([line], n_best=6, **how)
    ]
    expected = [max(own, key=lambda text: mean_chrf(text, own)) for own in drawn]
    assert expected != [own[0] for own in drawn]
    assert translator.translate(SOURCES, mbr=6, **how) == expected
    assert translator.translate(SOURCES[3:], mbr=6, **how) == expected[3:]
    with pytest.raises(UserError, match="draws only 6"):
        translator.hypotheses(SOURCES, mbr=6, n_best=7)
