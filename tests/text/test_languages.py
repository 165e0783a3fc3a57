import pytest

from t2t_jax.text import languages


@pytest.mark.parametrize(
    ("code", "expected"),
    [
        ("deu_Latn", "de"),
        ("kor_Hang", "ko"),
        ("arb_Latn", "ar-Latn"),
        ("cmn_Hans", "zh-Hans"),
        ("pt_br", "pt-BR"),
        ("sr_RS.UTF-8@latin", "sr-Latn-RS"),
        ("ca@valencia", "ca-valencia"),
        ("tl", "tl"),
        ("ROMANCE", "ROMANCE"),
        ("", ""),
    ],
)
def test_a_code_is_written_as_the_standard_has_it(code, expected):
    assert languages.standard(code) == expected


@pytest.mark.parametrize(
    ("asked", "own", "expected"),
    [
        (None, "deu_Latn", "de"),
        ("deu_Latn", "deu_Latn", "de"),
        ("de_AT", "deu_Latn", "de-AT"),
        ("zh", "zho_Hans", "zh"),
        ("zh_TW", "zho_Hant", "zh-TW"),
        ("zh", "zho_Hant", "zh-Hant"),
        ("pt", "pob", "pt-BR"),
    ],
)
def test_a_label_says_what_the_model_writes(asked, own, expected):
    assert languages.label(asked, own) == expected


@pytest.mark.parametrize(
    ("first", "second", "could_be", "alike"),
    [
        ("de", "deu_Latn", True, True),
        ("es-MX", "es-419", True, True),
        ("no", "nb_NO", True, True),
        ("pt_PT", "por_Latn", True, True),
        ("zh_TW", "zh", True, False),
        ("sr@latin", "sr", True, False),
        ("zh_TW", "zho_Hans", False, False),
        ("pt-PT", "pob", False, False),
        ("en-GB", "en-US", False, False),
        ("nn", "no", False, False),
        ("source", "target", False, False),
    ],
)
def test_two_codes_are_compared_both_ways(first, second, could_be, alike):
    for pair in ((first, second), (second, first)):
        assert (languages.could_be_same(*pair), languages.written_alike(*pair)) == (could_be, alike)


@pytest.mark.parametrize("code", ["", " ", "-", "@", "x", "a" * 5000, "de--AT", "日本語", "de\0"])
def test_any_text_can_be_asked_for(code):
    assert languages.matches(code, ["fr", "zho_Hans"]) == []
    assert languages.could_be_same(code, code)
