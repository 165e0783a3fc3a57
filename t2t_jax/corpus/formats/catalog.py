"""gettext's `.po` files."""

import codecs
import gettext
import itertools
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from typing import Any

from t2t_jax.corpus.formats import labels
from t2t_jax.corpus.formats.base import File, Record, unit
from t2t_jax.errors import UserError
from t2t_jax.text.lines import MAX_CHARACTERS, is_damaged, too_long

_MANY = 5  # Languages with several plurals have special forms for 0 and for 2 to 4.
DECLARED_ENCODING = r'(?m)^[^#\n"]*".*charset= *([\w-]+)'
PLURAL_RULE = re.compile(r"\bplural\s*=([^;\n]+)")
TOKEN = re.compile(r'#.*|"(?:[^"\\]|\\.)*+"|(msg\w++(?:\s*+\[\s*\d+\s*\])?)|domain\s*".*?"|\S.*')
_ESCAPE = re.compile(r"((?:\\[0-7]{1,3}|\\x[0-9a-fA-F]{2}|\\[abfv])++)|\\.")


def records(file: File) -> Iterator[Record]:
    """A plural gives two pairs. A fuzzy entry is a guess, so it counts as untranslated."""
    file = file.as_declared(DECLARED_ENCODING)
    found = list(entries(file, file.lines()))
    header = next((str(entry.target) for _, entry in found if is_header(entry)), "")
    reverse = labels.is_reversed(file, None, language(header, file))
    singular, plural = plural_forms(header)
    for line, entry in found:
        if is_header(entry):
            continue
        sources, targets = [entry.source], [entry.target]
        if entry.hasplural():
            forms = dict(enumerate(entry.target.strings))
            sources, targets = entry.source.strings, [forms.get(singular), forms.get(plural)]
            # "One apple is left." is not "%d apples are left", the only form that Japanese has.
            adds = (has_more_arguments(str(x or ""), sources[0]) for x in (sources[1], targets[0]))
            if all(adds) and not file.as_in_first_release:
                targets[0] = None
        for source, target in zip(sources, targets, strict=True):
            translation = str(target) if target and not entry.isfuzzy() else None
            yield unit(str(source), translation, line, reverse)


def has_more_arguments(text: str, other: str) -> bool:
    """Arguments start with one of these signs in the format strings of nearly every language."""
    return sum(map(text.count, "%{$")) > sum(map(other.count, "%{$"))


def is_header(entry: Any) -> bool:
    return not (entry.source or entry.msgctxt or entry.msgidcomments)


def language(header: str, file: File) -> str:
    """The header should give a code, but some give a name, and templates give nothing."""
    if code := re.search(
        r"(?m)^Language: *(?!ll_CC)([a-z]{2,3}\b|[a-z]{2,3}_\w+)([-@][\w-]+)?", header
    ):
        return code[1] + (code[2] or "")
    name = re.search(r"(?m)^Language: *(.*)", header)
    return labels.languages_of([name[1]], file.langs)[0] if name else ""


def plural_forms(header: str) -> tuple[int, int]:
    """The numbers of the forms for one and for many. Without a valid rule, gettext uses 0 and 1."""
    rule = PLURAL_RULE.search(header)
    try:
        form = gettext.c2py(rule[1] if rule else "n != 1")
        return form(1), form(_MANY)
    except (ValueError, ZeroDivisionError):
        return 0, 1


def entries(file: File, lines: Iterable[str]) -> Iterator[tuple[int, Any]]:
    """Translate Toolkit's units, each with the number of its first line."""
    from translate.storage import poparser, pypo  # They are slow to import.

    tokens = list(_tokens(file, lines))
    state = poparser.PoParseState([token for _, token in tokens], pypo.pounit)
    while not state.eof:
        line = tokens[state.lineno - 1][0]
        entry = poparser.parse_unit(state)
        if entry is None or not entry.msgstr:
            stop = tokens[state.lineno - 1][0]
            raise UserError(f"{file.path}, line {stop:,} is not valid in a gettext file.")
        yield line, entry


def _tokens(file: File, lines: Iterable[str]) -> Iterator[tuple[int, str]]:
    """The keywords, strings and flags of the entries in use, each with its line's number.

    gettext allows any layout, but Translate Toolkit expects one of these to start each line.
    """
    flags: list[tuple[int, str]] = []
    start = ""  # Of a line that a backslash at its end continues.
    for number, part in enumerate(itertools.chain(lines, [""]), 1):
        line, start = start + part, ""
        if len(line) > MAX_CHARACTERS:
            raise UserError(too_long(f"{file.path}, line {number:,}"))
        if line.endswith("\\"):
            start = line[:-1]
            continue
        for token in TOKEN.finditer(line):
            if token[0].startswith(("#,", "#!")):
                flags.append((number, f"#,{token[0][2:]}"))
            elif token[0].startswith("#~"):  # The flags above belonged to this obsolete entry.
                flags = []
            elif token[1]:
                yield from flags
                yield number, "".join(token[1].split()) + ' ""'
                flags = []
            elif re.fullmatch(r'"(?:[^"\\]|\\.)*+"', token[0]):
                yield number, _known_escapes(token[0], file)
            elif not token[0].startswith(("#", "domain")):
                raise UserError(f"{file.path}, line {number:,} is not valid in a gettext file.")


def field(keyword: str, text: str) -> str:
    from translate.storage import pypo

    return f"{keyword} " + ("\n".join(pypo.quoteforpo(text)) or '""')


def unquoted(string: str, file: File) -> str:
    from translate.storage import pypo

    return pypo.unquotefrompo([_known_escapes(string, file)])


def _escaped(text: str) -> str:
    return text.replace('"', '\\"').replace("\n", "\\n")


def _known_escapes(string: str, file: File) -> str:
    return _ESCAPE.sub(lambda escape: _character(escape, file), string)


def without_byte_escapes(text: str, file: File) -> str:
    """Escaped bytes of an old encoding would be wrong in a file that becomes UTF-8."""

    def resolved(escape: re.Match[str]) -> str:
        character = _character(escape, file)
        return escape[0] if character.isascii() or is_damaged(character) else _escaped(character)

    def in_token(token: re.Match[str]) -> str:
        has_strings = token[0].startswith(('"', "#~", "#|"))
        return _ESCAPE.sub(resolved, token[0]) if has_strings else token[0]

    if not file.encoding and (declared := re.search(DECLARED_ENCODING, text)):
        with suppress(LookupError):  # A file that escapes all such bytes has passed for UTF-8.
            name = codecs.lookup(declared[1]).name
            file = file._replace(encoding="" if name.startswith("utf") else name)
    return TOKEN.sub(in_token, text) if file.encoding else text


def _character(escape: re.Match[str], file: File) -> str:
    """Resolves the escapes that Translate Toolkit does not know, such as octal bytes."""
    if not escape[1]:
        return escape[0]
    raw = codecs.decode(escape[1], "unicode_escape").encode("latin-1", "replace")
    return raw.decode(file.encoding or "utf-8", "t2t.mark").replace("\\", "\\\\")
