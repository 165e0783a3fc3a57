"""Segments, states and inline codes in TMX and XLIFF."""

import pytest

from t2t_jax import UserError
from t2t_jax.text import placeholders


def xliff(body):
    return f'<xliff><file source-language="en" target-language="de">{body}</file></xliff>'


def xliff_2(body):
    return (
        '<xliff xmlns="urn:oasis:names:tc:xliff:document:2.0" srcLang="en" trgLang="de">'
        f"<file>{body}</file></xliff>"
    )


def sides(source, target):
    return f"<source>{source}</source><target>{target}</target>"


def tu(attributes="", **texts):
    variants = (f'<tuv xml:lang="{code}"><seg>{text}</seg></tuv>' for code, text in texts.items())
    return f"<tu {attributes}>{''.join(variants)}</tu>"


def tmx(*units, srclang="en"):
    return f'<tmx><header srclang="{srclang}"/><body>{"".join(units)}</body></tmx>'


def marks(**texts):
    return " ".join(f'<mrk mtype="seg" mid="{mid}">{text}</mrk>' for mid, text in texts.items())


def test_segments_are_paired_by_their_ids(read):
    cut = f"<seg-source><g>{marks(a='Sit.', b='Wait.', c='Go.', d='Run.')}</g></seg-source>"
    units = [
        cut + sides("Sit. Wait. Go. Run.", marks(c="Geh.", b="", a="Sitz.")),
        cut + sides("Whole.", "Ganz."),
        sides("Sit. Wait.", marks(a="Sitz.", b="")),
    ]
    found = read("a.xlf", xliff("".join(f"<trans-unit>{unit}</trans-unit>" for unit in units)))
    no = "missing_side"
    assert found == [("Sit.", "Sitz."), no, ("Go.", "Geh."), no, ("Whole.", "Ganz."), no]


@pytest.mark.parametrize(
    ("code", "written"),
    [
        ('<x id="INTERPOLATION" equiv-text="{{ n }}"/>', "{{ n }}"),
        ('<x id="PH_2" equiv-text="user.name"/>', "{PH_2}"),
        ('<x id="7"/>', "{7}"),
        ("<ph/>", "{x}"),
        ('<ph x="1">%1$s</ph>', "%1$s"),
        ("<ph>[[user name]]</ph>", "{user_name}"),
        ('<ph id="1" equiv="INTERPOLATION" disp="{{n}}"/>', "{{n}}"),
        ('<ph id="1" dataRef="d1"/>', "%d"),
        ('<pc dataRefStart="d2" dispEnd="&lt;/i&gt;"></pc>', "<i></i>"),
    ],
)
def test_a_placeholder_stays_one_on_both_sides(read, code, written):
    data = '<originalData><data id="d1">%d</data><data id="d2">&lt;i&gt;</data></originalData>'
    segment = f"<segment>{sides(f'Add {code}.', f'{code} dazu.')}</segment>"
    pair = f"Add {written}.", f"{written} dazu."
    assert read("a.xlf", xliff_2(f"<unit>{data}{segment * 2}</unit>")) == [pair, pair]
    assert read("a.xlf", xliff_2(f"<unit>{data}{segment}</unit>"), ("de", "en")) == [pair[::-1]]
    assert placeholders.is_only_code(written)


def test_a_target_that_only_refers_to_a_placeholder_gets_the_source_s(read):
    unit = sides('<x id="1" equiv-text="%s"/> or <x id="2"/>', '<x id="2"/> oder <x id="1"/>')
    assert read("a.xlf", xliff(f"<trans-unit>{unit}</trans-unit>")) == [
        ("%s or {2}", "{2} oder %s")
    ]


@pytest.mark.parametrize(
    "code",
    [
        '<x id="1" ctype="lb" equiv-text="&lt;br/&gt;"/>',
        '<x id="1" ctype="x-tab"/>',
        '<ph id="1" type="fmt" subType="xlf:lb"/>',
        ' <ph type="lb"/> ',
        "<ph>&lt;BR&gt;</ph>",
        "<ph>&lt;w:tab/&gt;</ph>",
        "<ut>{\\line }</ut>",
        "<ph>\\r\\n</ph>",
        '<x id="1" equiv-text="&#10;"/>',
        '<ph id="0" equiv="LINE_BREAK" type="fmt" disp="&lt;br&gt;"/>',
        '<cp hex="000B"/>',
    ],
)
def test_a_break_becomes_one_space(read, code):
    assert read("a.tmx", tmx(tu(en=f"up{code}down", de="auf ab"))) == [("up down", "auf ab")]


def test_unfinished_and_locked_units_are_counted(read):
    segment = f"<segment>{sides('Yes', 'Ja')}</segment>"
    initial = segment.replace("<segment", '<segment state="initial"')
    units = f"<unit>{initial}{segment}</unit>"
    units += f'<group translate="no"><unit>{segment}</unit>'
    units += f'<unit translate="yes">{segment}</unit></group>'
    yes = "Yes", "Ja"
    assert read("a.xlf", xliff_2(units)) == ["missing_side", yes, "locked", yes]
    locked = f'<trans-unit translate="no">{sides(*yes)}</trans-unit>'
    assert read("a.xlf", xliff(locked)) == ["locked"]


def test_an_untranslated_file_is_called_so(corpus):
    files = {
        "a.xlf": xliff("<trans-unit><source>Yes</source></trans-unit>"),
        "a.po": 'msgid "Yes"\nmsgstr ""\n',
        "a.csv": "en,de\nYes,\nNo,#N/A\n",
        "a.jsonl": '{"en": "Yes", "de": null}\n',
    }
    for name, content in files.items():
        with pytest.raises(UserError, match=f"{name} has not been translated"):
            corpus({name: content}).survey()
    with pytest.raises(UserError, match="has not been translated"):
        list(corpus({"a.po": files["a.po"]}).pairs())


@pytest.mark.parametrize("header", ["*all*", "de"])
def test_a_unit_s_source_language_overrules_the_header_s(read, header):
    units = [tu('srclang="de"', de="Ja", en="Yes"), *[tu('srclang="en"', de="Ja", en="Yes")] * 2]
    assert read("a.tmx", tmx(*units, srclang=header), ()) == [("Yes", "Ja")] * 3


def test_a_unit_s_source_language_chooses_between_regions(read):
    unit = tu('srclang="en-GB"', **{"en-US": "Color", "en-GB": "Colour", "de": "Farbe"})
    assert read("a.tmx", tmx(unit)) == [("Colour", "Farbe")]


@pytest.mark.parametrize(
    "control",
    ["\0", "\x0b", "\x1f", "\uffff", "&#x1E;", "&#2;", "&#x000b;", "&#xD83D;", "&#56832;"],
)
def test_a_control_character_costs_only_its_unit(read, control):
    good = tu(en="a&#9;&#x20;b", de="c").replace("<tuv", f"<note>{control}</note><tuv", 1)
    text = tmx(good, tu(en="d", de=f"e{control}f"), good)
    assert read("a.tmx", text) == [("a\t b", "c"), "garbled", ("a\t b", "c")]


def test_a_character_reference_may_be_cut_between_two_blocks(read):
    assert read("a.tmx", tmx(tu(en="&#x1F;" * 100_000, de="a"))) == ["garbled"]


@pytest.mark.parametrize(("asked", "text"), [("zh-Hans", "书"), ("zh_Hant", "書"), ("zh-TW", "書")])
def test_a_script_finds_the_region_that_writes_it(read, asked, text):
    unit = tu(en="book", **{"zh-TW": "書", "zh-CN": "书"})
    assert read("a.tmx", tmx(unit), ("en", asked)) == [("book", text)]


@pytest.mark.parametrize(
    ("unit", "target", "is_finished"),
    [
        ("", 'state="needs-review-translation"', False),
        ("", 'state="needs-adaptation"', False),
        ("", 'state-qualifier="mt-suggestion"', False),
        ("", 'state="translated" state-qualifier="leveraged-mt"', True),
        ('approved="yes"', 'state="needs-review-translation"', True),
        ('state="translated" subState="t2t:needs-review-translation"', "", False),
        ('state="reviewed" subState="t2t:needs-review-translation"', "", True),
        ('state="translated"', "", True),
    ],
)
def test_a_translation_that_awaits_review_is_not_a_pair(read, unit, target, is_finished):
    sides = f"<source>Door</source><target {target}>Tür</target>"
    if unit.startswith("state"):
        text = f'<xliff version="2.0"><unit><segment {unit}>{sides}</segment></unit></xliff>'
    else:
        text = f"<xliff><trans-unit {unit}>{sides}</trans-unit></xliff>"
    assert read("a.xlf", text) == [("Door", "Tür") if is_finished else "missing_side"]
