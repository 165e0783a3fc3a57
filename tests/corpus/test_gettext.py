"""Whatever msgfmt accepts is read."""

import pytest

from t2t_jax import UserError

DOOR = 'msgid "Door"\nmsgstr "Tür"\n'


def header(*fields):
    return 'msgid ""\nmsgstr ""\n' + "".join(f'"{field}\\n"\n' for field in fields) + "\n"


SAME = {
    "an odd date": header("POT-Creation-Date: last Friday", "PO-Revision-Date: ") + DOOR,
    "a language by name": header("Language: German") + DOOR,
    "a template's language": header("Language: ll_CC") + DOOR,
    "a continued line": 'msgid "Do\\\nor"\nmsgstr "Tür"\n',
    "a template's header": header(
        "Language: LANGUAGE",
        "Content-Type: text/plain; charset=CHARSET",
        "Plural-Forms: nplurals=INTEGER; plural=EXPRESSION;",
    )
    + DOOR,
    "an unknown charset": header("Content-Type: text/plain; charset=8bit") + DOOR,
    "Latin-1": ("# charset=koi8-r\n" + header("Content-Type: x; charset=latin1") + DOOR).encode(
        "latin1"
    ),
    "Latin-1 in a comment": b"# J\xf6rg\n" + DOOR.encode(),
    "obsolete entries": f'#, fuzzy\n#~| msgid "A"\n#~ msgid "B"\n#~ msgstr "C"\n{DOOR}#~| "x"\n',
    "an earlier source": f'#| msgid ""\n#| "Gate"\n#\n{DOOR}\n# The end\n#, c-format\n',
    "any layout": 'domain "a"\n  msgctxt "b" msgid\n"Do" "or" # c\n\n\tmsgstr"Tür"\n',
    "escaped bytes": 'msgid "D\\x6for"\nmsgstr "T\\303\\274r"\n',
}


@pytest.mark.parametrize("name", SAME)
def test_headers_comments_and_layout_change_nothing(read, name):
    assert read("a.po", SAME[name]) == [("Door", "Tür")]


def test_escapes_are_resolved_once(read):
    assert read("a.po", r'msgid "C:\\101 \"a\" #1" msgstr "b\tc"') == [('C:\\101 "a" #1', "b\tc")]


@pytest.mark.parametrize(
    ("rule", "forms", "expected"),
    [
        ("0", 1, ["0", "0"]),
        ("(n > 1)", 2, ["0", "1"]),
        ("n != 1", 3, ["0", "1"]),
        ("n==1 ? 0 : n>=2 && n<=4 ? 1 : 2", 3, ["0", "2"]),
        ("n<3 ? n : n%100>=3 && n%100<=10 ? 3 : n%100>=11 ? 4 : 5", 6, ["1", "3"]),
        ("n%100==1 ? 1 : n%100==2 ? 2 : n%100==3 || n%100==4 ? 3 : 0", 4, ["1", "0"]),
        ("n/0", 2, ["0", "1"]),
        ("n==1 ? 0 : 2", 2, ["0", "missing_side"]),
    ],
    ids=["ja", "fr", "extra form", "cs", "ar", "sl", "broken rule", "missing form"],
)
def test_plurals_take_the_forms_for_one_and_for_many(read, rule, forms, expected):
    text = header(f"Plural-Forms: nplurals={forms}; plural={rule};")
    text += 'msgid "cat"\nmsgid_plural "cats"\n'
    text += "".join(f'msgstr[{form}] "{form}"\n' for form in range(forms))
    pairs = zip(("cat", "cats"), expected, strict=True)
    assert read("a.po", text) == [pair if pair[1].isdigit() else pair[1] for pair in pairs]


@pytest.mark.parametrize("line", ['msgid "Open', "Stray words", 'msgstr "Twice"', 'msgid "Alone"'])
def test_a_broken_file_is_refused_by_its_line(read, line):
    with pytest.raises(UserError, match=r"a.po, line 3 is not valid"):
        read("a.po", f"{DOOR}{line}\n")


@pytest.mark.parametrize("number", ["%d", "%1", "{count}"])
@pytest.mark.parametrize(("rule", "forms"), [("0", 1), ("n%10==1 && n%100!=11 ? 0 : 1", 2)])
def test_a_singular_without_the_number_is_not_paired_with_a_form_that_has_it(
    read, rule, forms, number
):
    start = header(f"Plural-Forms: nplurals={forms}; plural={rule};")
    end = f'msgid_plural "{number} apples"\n'
    end += "".join(f'msgstr[{form}] "{number} 個"\n' for form in range(forms))
    many = (f"{number} apples", f"{number} 個")
    assert read("a.po", f'{start}msgid "One apple"\n{end}') == ["missing_side", many]
    one = (f"{number} apple", f"{number} 個")
    assert read("a.po", f'{start}msgid "{number} apple"\n{end}') == [one, many]
