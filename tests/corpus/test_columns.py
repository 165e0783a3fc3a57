"""Which columns of a table, or keys of a record, are the two sides."""

import io
import json

import pytest

from t2t_jax import UserError

PAIRS = [
    ("The train is late.", "Der Zug hat Verspätung."),
    ("We cook rice today.", "Wir kochen heute Reis."),
    ("Her bicycle is new.", "Ihr Fahrrad ist neu."),
    ("It rains a lot here.", "Hier regnet es viel."),
]


def table(header, row):
    return header + "\n" + "".join(row.format(*pair, i) + "\n" for i, pair in enumerate(PAIRS))


def lines(record):
    return "".join(json.dumps(record(*pair)) + "\n" for pair in PAIRS)


def links(source):
    return {code: f"https://example.org/{code}/{len(source)}" for code in ("en", "de")}


@pytest.mark.parametrize(
    ("header", "row"),
    [
        ("German (comment),English (old),English,German", "fine,An old one,{0},{1}"),
        ("English (context),English (US),German", "menu,{0},{1}"),
        ("text,translation", "{0},{1}"),
        ("Segment,Source,Target,Comment", "{2},{0},{1},Looks right to me {2}"),
        ("source,target,text", "{0},{1},{0} {1}"),
        ("source,target,en_url,de_notes", "{0},{1},https://example.org/{2},Sieht gut aus {2}"),
        ("source,en,de,reference", "web,{0},{1},book"),
    ],
)
def test_the_columns_with_the_sentences_are_found(read, header, row):
    assert read("a.csv", table(header, row)) == PAIRS


@pytest.mark.parametrize(
    ("header", "row", "rivals"),
    [
        ("text,translation,source", "{0},{1},Newspaper of May {2}", "'text' or 'source'"),
        ("source,body,translation", "news,{0},{1}", "'source' or 'body'"),
        ("English,target,source", "{0},{1},https://example.org/{2}", "'English' or 'source'"),
        ("source,answer,reference", "{0},{1},A-{2}", "'answer' or 'reference'"),
        ("source,target,reference", "{0},{1},{1}", "'target' or 'reference'"),
        ("source,translation,text", "Newspaper of May {2},{1},{0}", "'source' or 'text'"),
        ("body,translation,source", "{0},{1},Newspaper of May {2}", "'body' or 'source'"),
        ("src,tgt,first,second", "en,de,{0},{1}", "'src' or 'tgt' or 'first' or 'second'"),
        ("a,b,en_len,de_len", "{0},{1},1{2},2{2}", "'a' or 'b' or 'en_len' or 'de_len'"),
        ("en_old,de_old,Source,Target", "{0},{1},{0},{1}", "'en_old' or 'de_old' or 'Source'"),
        ("en-US,en-GB,de", "{0},{0},{1}", "'en-US' or 'en-GB'"),
        ("English,German,German", "{0},{1},{1}", "'German' or 'German'"),
    ],
)
def test_two_columns_that_could_be_one_side_are_listed(read, header, row, rivals):
    with pytest.raises(UserError, match=f"could be {rivals}.*3: .*--columns"):
        read("a.csv", table(header, row))


@pytest.mark.parametrize(
    "record",
    [
        lambda s, t: {"meta": {"source": "crawl", "target": "all"}, "source": s, "target": t},
        lambda s, t: {"en": s, "de": t, "url": links(s)},
        lambda s, t: {"source": s, "target": t, "url": links(s)},
        lambda s, t: {"translation": {"en": s, "de": t}, "url": links(s), "source": "crawl"},
        lambda s, t: {"en": s, "others": {"de": t, "fr": "Non."}},
        lambda s, t: {"links": [{"to": 1}], "en": s, "de": t},
        lambda s, t: {"pair": {"en": s, "de": t}},
    ],
)
def test_the_keys_with_the_sentences_are_found(read, record):
    assert read("a.jsonl", lines(record)) == PAIRS


def test_two_keys_that_could_be_one_side_are_listed_and_can_be_named(read):
    nested = lines(lambda s, t: {"body": {"en": s, "de": t}, "url": links(s)})
    with pytest.raises(UserError, match=r"could be 'body.en' or 'url.en'"):
        read("a.jsonl", nested)
    assert read("a.jsonl", nested, columns=("body.en", "body.de")) == PAIRS
    flat = lines(lambda s, t: {"source": "crawl", "text": s, "translation": t})
    with pytest.raises(UserError, match="could be 'source' or 'text'"):
        read("a.jsonl", flat)
    assert read("a.jsonl", flat, columns=("text", "translation")) == PAIRS


def test_notes_links_and_language_codes_are_never_taken_for_the_sides(read):
    with pytest.raises(UserError, match=r"not both among its columns \(1: 'English \(notes\)'"):
        read("a.csv", table("English (notes),German", "{0},{1}"))
    codes = lines(lambda s, t: {"source": "en", "target": "de", "translation": {"en": s, "de": t}})
    for text in (codes, lines(lambda s, t: {"a": s, "b": t, "url": links(s)})):
        with pytest.raises(UserError, match=r"could be .*--columns"):
            read("a.jsonl", text)


def test_a_record_that_lacks_a_side_does_not_take_a_nested_one(read):
    text = lines(lambda s, t: {"en": s, "de": t}) + json.dumps({"en": "A", "url": links("")})
    assert read("a.jsonl", text) == [*PAIRS, "missing_side"]


def test_words_for_no_value_are_blanks(read):
    rows = "en,de\nGo on,#N/A\nNaN,Weiter\nGo on,null\nzero,null\n"
    assert read("a.csv", rows) == [("Go on", ""), ("", "Weiter"), ("Go on", ""), ("zero", "null")]
    records = ", ".join(f'{{"en": "Go", "de": {value}}}' for value in ("NaN", "null", '"#N/A"', 3))
    assert read("a.json", f"[{records}]") == [("Go", "")] * 3 + [("Go", "3")]


@pytest.mark.parametrize("name", ["a.jsonl", "a"])
@pytest.mark.parametrize(
    "first", ['{"en": "Cut', '[{"en": "A"', '{"en": "A",', 'ut", "de": "B"}', "Export", "7"]
)
def test_a_bad_first_line_is_one_malformed_line(read, name, first):
    found = read(name, f"{first}\n" + lines(lambda s, t: {"en": s, "de": t}))
    assert found == ["malformed", *PAIRS]


def test_ids_beside_one_language_are_no_pairs(read):
    with pytest.raises(UserError, match="en and de are not both among its columns"):
        read("a.csv", table("id,German", "{2},{1}"))


def test_spaces_after_commas_go_even_if_quoted_cells_have_none(read):
    text = 'en, de\nYes, Ja\n"No, thanks","Nein, danke"\n'
    assert read("a.csv", text) == [("Yes", "Ja"), ("No, thanks", "Nein, danke")]


NUMBERED = [(f"The door {i} is open.", f"Die Tür {i} ist offen.") for i in range(60)]


@pytest.mark.parametrize("columns", [("3", "4"), ("4", "3")])
@pytest.mark.parametrize(("name", "separator"), [("a.tsv", "\t"), ("a.csv", ",")])
@pytest.mark.parametrize("is_padded", [True, False])
def test_a_row_that_fills_an_optional_last_cell_is_kept(read, name, separator, is_padded, columns):
    notes = {7: ["checked by the editor."], 20: ["2021"]}
    rows = [[str(i), "ui", *x, *notes.get(i, [""] * is_padded)] for i, x in enumerate(NUMBERED)]
    rows += [["30", "ui", "Yes", " go on", "Ja", *[""] * is_padded]]
    rows += [["31", "ui", "It is open.", "Es ist", "offen.", *[""] * is_padded]]
    found = read(name, "".join(separator.join(row) + "\n" for row in rows), columns=columns)
    step = 1 if columns[0] == "3" else -1
    assert found == [*(pair[::step] for pair in NUMBERED), "malformed", "malformed"]


def test_a_side_that_few_rows_fill_is_read(read):
    rows = "".join(f"1\tui\t{source}\n" for source, _ in NUMBERED) + "2\tui\tGo\tLos\n"
    assert read("a.tsv", rows, columns=("3", "4"))[-1] == ("Go", "Los")


def test_a_note_beside_a_spreadsheets_row_needs_no_option(read):
    import openpyxl

    rows = [[*pair, "checked" * (i == 7)] for i, pair in enumerate([("en", "de"), *NUMBERED])]
    assert read("a.csv", "".join(",".join(row) + "\n" for row in rows)) == NUMBERED
    book, saved = openpyxl.Workbook(), io.BytesIO()
    for row in rows:
        book.active.append(list(filter(None, row)))
    book.save(saved)
    assert read("a.xlsx", saved.getvalue()) == NUMBERED


@pytest.mark.parametrize("end", ["", ","])
@pytest.mark.parametrize("every", [3, 100])
def test_a_stray_comma_does_not_pass_for_an_optional_last_cell(read, end, every):
    rows = [f"{i},{s},{t}{end if i % every else ',checked'}" for i, (s, t) in enumerate(NUMBERED)]
    rows += [f"60,Yes, he sleeps.,Er schläft ja.{end}", f"61,He does.,Ja, er schläft.{end}"]
    rows += ["62,Open it.,Öffnen,Checked by Ann.", "63,Go.,Los., checked"]
    found = read("a.csv", "\n".join(["id,en,de,comment", *rows]))
    assert found == [*NUMBERED, "malformed", "malformed", ("Open it.", "Öffnen"), ("Go.", "Los.")]
