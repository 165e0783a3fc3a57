"""The codes of published models, asked for as users and clients write them."""

import dataclasses

import pytest

from t2t_jax import UserError
from t2t_jax.config import DataConfig
from t2t_jax.data.imported_vocab import ImportedVocabulary, Numbering, load_vocabulary
from t2t_jax.server import libretranslate
from t2t_jax.server.directions import Directions
from t2t_jax.server.refusals import Refusal
from t2t_jax.translation.directions import Offer, choose, offers
from tests.support import STORED


def opus(source, targets):
    return [Offer((source,), (target,)) for target in targets.split()]


def both_sides(codes):
    return [Offer(tuple(codes.split()), tuple(codes.split()))]


ROMANCE = opus("en", "fr fr_CA es es_MX pt pt_br pt_BR pt_PT")
CHINESE = opus("de", "cmn zh_cn zh_CN zh_tw zh_TW zhs zht")
TATOEBA = opus("en", "pob por")
M2M = both_sides("en zh sr no ns tl")
NLLB = both_sides(
    "eng_Latn deu_Latn kor_Hang pbt_Arab nno_Latn nob_Latn zho_Hans zho_Hant pes_Arab prs_Arab "
    "quy_Latn fuv_Latn aka_Latn twi_Latn por_Latn srp_Cyrl arb_Arab arb_Latn ace_Arab ace_Latn"
)


@pytest.mark.parametrize(
    ("offered", "asked", "tag"),
    [
        (ROMANCE, "pt_br", "pt_br"),
        (ROMANCE, "pt_BR", "pt_BR"),
        (ROMANCE, "PT-BR", "pt_BR"),
        (ROMANCE, "fr_CA.UTF-8", "fr_CA"),
        (ROMANCE, "fr-CH", "fr"),
        (CHINESE, "zh_tw", "zh_tw"),
        (CHINESE, "zh-rTW", "zh_TW"),
        (CHINESE, "zh-Hant", "zht"),
        (TATOEBA, "pt-BR", "pob"),
        (TATOEBA, "pt_BR", "pob"),
        (TATOEBA, "pt-PT", "por"),
        (TATOEBA, "pt", "por"),
        (M2M, "nb", "no"),
        (M2M, "nso", "ns"),
        (M2M, "zh-CN", "zh"),
        (NLLB, "ko-KR", "kor_Hang"),
        (NLLB, "ps", "pbt_Arab"),
        (NLLB, "no", "nob_Latn"),
        (NLLB, "no_NO", "nob_Latn"),
        (NLLB, "nn", "nno_Latn"),
        (NLLB, "qu", "quy_Latn"),
        (NLLB, "ff", "fuv_Latn"),
        (NLLB, "fa", "pes_Arab"),
        (NLLB, "fa-AF", "prs_Arab"),
        (NLLB, "ak", "aka_Latn"),
        (NLLB, "zt", "zho_Hant"),
        (NLLB, "pt-PT", "por_Latn"),
    ],
)
def test_a_target_gets_its_tag_from_the_command_line_and_from_a_client(offered, asked, tag):
    source = offered[0].sources[0]
    assert choose(offered, (), source, asked) == (source, tag)
    assert Directions([offered]).choose(source, asked, [""]).target == tag


@pytest.mark.parametrize(
    ("offered", "asked"),
    [
        (M2M, "zh_TW"),
        (M2M, "zh-Hant"),
        (M2M, "sr-Latn"),
        (opus("en", "zh"), "zh-HK"),
        (opus("en", "pob"), "pt-PT"),
        (NLLB, "sr@latin"),
    ],
)
def test_another_script_or_variety_is_refused(offered, asked):
    source = offered[0].sources[0]
    with pytest.raises(UserError, match="another script or of another region"):
        choose(offered, (), source, asked)
    with pytest.raises(Refusal, match="is not supported"):
        Directions([offered]).choose(source, asked, [""])


@pytest.mark.parametrize(
    ("own", "asked"),
    [
        ("ROMANCE", "fr"),
        ("ROMANCE", "pt-BR"),
        ("SCANDINAVIA", "no"),
        ("gmw", "nl"),
        ("cat+oci+spa", "es"),
        ("en_el_es_fi", "fi"),
    ],
)
def test_a_model_of_a_group_reads_its_members(own, asked):
    assert choose(opus(own, "de"), (own, "de"), asked, None) == (asked, "de")
    assert Directions([opus(own, "de")]).choose(asked, "de", [""]).source == own


@pytest.mark.parametrize("own", ["ROMANCE", "cat+oci+spa"])
def test_a_model_of_a_group_refuses_other_languages(own):
    with pytest.raises(UserError, match="no source language 'ja'"):
        choose(opus(own, "en"), (own, "en"), "ja", None)


def test_a_source_may_be_of_another_region():
    assert choose(opus("en-US", "de"), (), "en-GB", None) == ("en-US", "de")
    assert choose(M2M, (), "zh-TW", "en") == ("zh", "en")


@pytest.mark.parametrize(
    ("tags", "both_sides", "target", "tag"),
    [("pob por", False, "pt-BR", "por"), ("en zh", True, "zh-TW", "zh")],
)
def test_a_stored_model_keeps_the_tag_that_it_was_trained_with(tags, both_sides, target, tag):
    own = load_vocabulary((STORED / "format-1" / "vocab.model").read_bytes())
    numbering = Numbering(own.pieces(), own.eos, own.unknown, [], [], [])
    ids = {code: token for token, code in enumerate(tags.split(), 4)}
    numbering = dataclasses.replace(numbering, tags=ids, tags_both_sides=both_sides)
    vocabulary = ImportedVocabulary.build(own.serialized, own.serialized, numbering)
    pairs = () if both_sides else tuple(("en", code) for code in ids)
    data = DataConfig(langs=("en", target), train=("corpus.tsv",), pairs=pairs)
    offered = offers(data, vocabulary)
    for langs in (
        data.langs,
        choose(offered, data.langs, None, None),
        choose(offered, (), "en", target.replace("-", "_")),
        Directions([offered]).choose("en", target, [""])[1:3],
    ):
        directed = vocabulary.directed(langs)
        assert [*directed.prefix, *directed.start][-1] == ids[tag]


def test_clients_get_standard_codes_and_each_leads_back_to_its_tag():
    server = Directions([NLLB])
    codes = [entry["code"] for entry in libretranslate.languages(server)]
    assert codes[:8] == ["en", "de", "ko", "ps", "nn", "nb", "zh-Hans", "zh-Hant"]
    assert tuple(server.choose("en", code, [""]).target for code in codes) == NLLB[0].targets
    assert Directions([TATOEBA]).pairs == [("en", "pt-BR"), ("en", "pt")]


def test_a_server_detects_the_member_of_a_group_and_prefers_a_model_of_its_own():
    server = Directions([opus("ROMANCE", "en"), opus("de", "en"), opus("es", "en")])
    texts = {
        "Le chien de mon voisin regarde toujours les oiseaux.": (0, "fr"),
        "Der Hund läuft über die Straße.": (1, "de"),
        "El perro de mi vecino siempre mira los pájaros del jardín.": (2, "es"),
    }
    for text, expected in texts.items():
        direction = server.choose(None, "en", [text])
        assert (direction.model, direction.language) == expected
