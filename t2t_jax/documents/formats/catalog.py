"""gettext catalogues.

Translate Toolkit reads the entries and quotes the new strings. They are spliced into the text,
because its writer rearranges comments and drops some.
"""

import gettext
import itertools
import re
from dataclasses import dataclass
from typing import Any

from babel.core import UnknownLocaleError
from babel.messages.plurals import get_plural

from t2t_jax.corpus.formats import catalog
from t2t_jax.corpus.formats.base import File
from t2t_jax.documents.formats.bilingual import target_language
from t2t_jax.documents.merging.catalog import merge
from t2t_jax.documents.units import Document, Pieces, Unit, spliced, text_of
from t2t_jax.errors import UserError
from t2t_jax.text.languages import in_gettext

DECLARED_ENCODING = catalog.DECLARED_ENCODING
_NEW_HEADER = "MIME-Version: 1.0\nContent-Transfer-Encoding: 8bit\n"
_FUZZY = "#, fuzzy\n"
_MOST_FORMS = 20
_SCRIPTS = {"Hans": "_CN", "Hant": "_TW", "Latn": "@latin", "Cyrl": "@cyrillic"}


@dataclass
class _Place:
    """Offsets of one entry in the text."""

    flags: int  # Where its flags start, or where a line of flags belongs.
    has_flags: bool
    start: int = 0  # Of its first msgstr.
    end: int = 0


def read(file: File, text: str) -> Document:
    return _document(file, catalog.without_byte_escapes(text, file))


def update(file: File, text: str, existing: File, old_text: str) -> Document:
    """The input's entries, with the translations and comments that `existing` has for them."""
    text, old_text = map(catalog.without_byte_escapes, (text, old_text), (file, existing))
    list(catalog.entries(existing, old_text.split("\n")))  # This refuses a damaged file.
    merged, retired = merge(file, text, existing, old_text)
    lines = [n for n, x in catalog.entries(file, text.split("\n")) if not catalog.is_header(x)]
    return _document(existing, merged, lines)._replace(retired=retired)


def _document(file: File, text: str, lines: list[int] | None = None) -> Document:
    """`lines` are the places of the entries in the input, if `text` is not the input."""
    entries = list(catalog.entries(file, text.split("\n")))
    places = _places(text)
    if not entries:
        raise UserError(f"{file.path} has no gettext entries.")
    first = next((i for i, (_, entry) in enumerate(entries) if catalog.is_header(entry)), None)
    old_header = "" if first is None else str(entries.pop(first)[1].target)
    header_place = None if first is None else places.pop(first)
    header = _header(file, old_header, [entry for _, entry in entries])

    units: list[Unit] = []
    unfinished, numbers = [], _numbers(header)
    for index, ((line, entry), place) in enumerate(zip(entries, places, strict=True)):
        sources, forms = _sources(entry, numbers), _forms(entry)
        forms += [""] * (len(sources) - len(forms))
        if entry.source and not all(forms[: len(sources)]):
            where = f"line {lines[index] if lines else line:,}"
            units += [Unit([s], where) for s, x in zip(sources, forms, strict=False) if not x]
            # A form that the language does not have is a mistake, but one for its author to mend.
            forms[len(sources) :] = filter(None, forms[len(sources) :])
            unfinished.append((entry, place, forms))

    def write(translations: list[Pieces]) -> str:
        new, edits = map(text_of, translations), []
        if header_place and header != old_header:
            edits.append((header_place.start, header_place.end, catalog.field("msgstr", header)))
        for entry, place, forms in unfinished:
            names = (f"msgstr[{i}]" if entry.hasplural() else "msgstr" for i in itertools.count())
            fields = (catalog.field(next(names), form or next(new)) for form in forms)
            edits.append((place.start, place.end, "\n".join(fields)))
            if not entry.isfuzzy():
                edits.append((place.flags, place.flags, ", fuzzy" if place.has_flags else _FUZZY))
        start = "" if header_place else f'msgid ""\n{catalog.field("msgstr", header)}\n\n'
        return start + spliced(text, edits)

    return Document(units, write, kept=len(entries) - len(unfinished))


def _places(text: str) -> list[_Place]:
    places: list[_Place] = []
    flags = previous = None  # Offsets of the comments `#,` and `#|` above the coming entry.
    for token in catalog.TOKEN.finditer(text.replace("\\\n", "  ")):  # A backslash joins lines.
        if token[0].startswith("#,"):
            flags = token.start() + 1
        elif token[0].startswith("#|") and previous is None:
            previous = token.start()
        elif token[0].startswith("#~"):
            flags = previous = None
        elif token[0].startswith('"'):
            places[-1].end = token.end()
        elif token[0].startswith("msgstr"):
            places[-1].start = places[-1].start or token.start()
        elif token[1] and (not places or places[-1].start):
            where = next(x for x in (flags, previous, token.start()) if x is not None)
            places.append(_Place(where, flags is not None))
            flags = previous = None
    return places


def _forms(entry: Any) -> list[str]:
    return list(map(str, entry.target.strings if entry.hasplural() else [entry.target]))


def _header(file: File, header: str, entries: list[Any]) -> str:
    """With the language, its plural forms and UTF-8, where the header does not have them yet."""
    stated = catalog.language(header, file)
    has_translations = any(any(_forms(entry)) for entry in entries)
    language = target_language(file, stated, has_translations, in_gettext(stated))
    fields = {}
    if not re.search(r"(?i)charset= *utf-8", header):
        fields["Content-Type"] = "text/plain; charset=UTF-8"
    if language != stated:
        fields["Language"] = _locale(language)
    needs_rule = "Plural-Forms:" in header or any(entry.hasplural() for entry in entries)
    # Translations were written for the file's own rule, so that stays.
    if needs_rule and ((language != stated and not has_translations) or not _numbers(header)):
        try:
            fields["Plural-Forms"] = get_plural(language.replace("-", "_")).plural_forms
        except (UnknownLocaleError, ValueError):
            if not _numbers(header):
                raise UserError(
                    f"The plural forms of {language} are unknown. Give {file.path} a Plural-Forms."
                ) from None
    header = header or _NEW_HEADER
    for name, value in fields.items():
        header, count = re.subn(rf"(?m)^{name}:.*", f"{name}: {value}", header)
        header = header if count else f"{header.rstrip()}\n{name}: {value}\n"
    return header


def _locale(language: str) -> str:
    """gettext has no scripts. It tells Chinese by the region, and others by a modifier."""
    name, *subtags = re.split("[-_]", language)
    script = next((subtag for subtag in subtags if subtag in _SCRIPTS), "")
    subtags = [subtag for subtag in subtags if subtag != script]
    spelling = _SCRIPTS.get(script, "")
    return "_".join([name, *subtags]) + ("" if subtags and name == "zh" else spelling)


def _numbers(header: str) -> list[list[int]]:
    """For each plural form, the numbers up to 200 that take it. Without a valid rule, nothing."""
    count, rule = re.search(r"nplurals\s*=\s*(\d+)", header), catalog.PLURAL_RULE.search(header)
    if not (count and rule) or int(count[1]) > _MOST_FORMS:
        return []
    try:
        forms = list(map(gettext.c2py(rule[1]), range(200)))
    except (ValueError, ZeroDivisionError):
        return []
    return [[n for n, own in enumerate(forms) if own == form] for form in range(int(count[1]))]


def _sources(entry: Any, numbers: list[list[int]]) -> list[str]:
    """The text that each form is translated from."""
    if not entry.hasplural():
        return [str(entry.source)]
    singular, plural = map(str, entry.source.strings)
    # Russian uses its singular for 21 too, so "One file" will not do there, but "%d file" will.
    has_count = not catalog.has_more_arguments(plural, singular)
    return [
        singular if 1 in own and (own[-1] == 1 or (has_count and len(numbers) > 1)) else plural
        for own in numbers
    ]
