"""Merges a gettext catalogue with its template, as `msgmerge --no-fuzzy-matching` does.

A changed source is a new entry, because the model translates it better than a similar entry would.
Entries are moved as text, so that one that has not changed stays as it was, to the character.
"""

import json
import re
from collections import defaultdict
from dataclasses import dataclass, field

from t2t_jax.corpus.formats import catalog
from t2t_jax.corpus.formats.base import File
from t2t_jax.text import placeholders

# These flags describe the source, so the template has the last word on them.
_FROM_TEMPLATE = re.compile(r".*-format|(no-)?wrap|range:.*")
_TEMPLATE_FIELDS = "POT-Creation-Date", "Report-Msgid-Bugs-To"


@dataclass(eq=False)
class _Entry:
    comments: list[str]
    is_obsolete: bool
    values: dict[str, str] = field(default_factory=dict)  # By keyword, such as `msgstr[0]`.
    text: str = ""  # All of it, as the file has it.
    source: str = ""  # The text before its first msgstr, without comments or `#~`.
    translation: str = ""  # The rest of that text.

    @property
    def key(self) -> tuple[str | None, str | None]:
        return self.values.get("msgctxt"), self.values.get("msgid")

    @property
    def forms(self) -> list[str]:
        return [value for keyword, value in self.values.items() if keyword.startswith("msgstr")]

    @property
    def flags(self) -> list[str]:
        flags = (flag.strip() for line in self.marked(",!") for flag in line[2:].split(","))
        return list(filter(None, flags))

    @property
    def remarks(self) -> list[str]:
        """The comments that a translator wrote."""
        return [line for line in self.comments if not re.match("#[.:,!|]", line)]

    def marked(self, signs: str) -> list[str]:
        return [line for line in self.comments if line.startswith(tuple(f"#{x}" for x in signs))]


def merge(template: File, template_text: str, existing: File, text: str) -> tuple[str, int]:
    """The template's entries in its order, and how many translations have become obsolete."""
    (wanted, _), (entries, rest) = _entries(template, template_text), _entries(existing, text)
    new_header, header = _pop_header(wanted), _pop_header(entries)
    singular, _ = catalog.plural_forms(header.forms[0] if header else "")
    waiting: dict[object, list[_Entry]] = defaultdict(list)
    for entry in sorted(entries, key=lambda x: (not any(x.forms), x.is_obsolete)):
        waiting[entry.key].append(entry)
    merged, used = [_header(header, new_header)] if header else [], set()
    for new in (entry for entry in wanted if not entry.is_obsolete):
        old = waiting[new.key].pop(0) if waiting[new.key] else None
        merged.append(_updated(old, new, singular) if old else new.text)
        used.add(old)
    gone = [x for x in entries if x not in used and (x.is_obsolete or any(x.forms) or x.remarks)]
    merged += map(_obsolete, gone)
    merged += (entry.text for entry in wanted if entry.is_obsolete and entry.key not in waiting)
    retired = sum(any(entry.forms) and not entry.is_obsolete for entry in gone)
    return "\n\n".join(filter(None, [*merged, rest])) + "\n", retired


def _entries(file: File, text: str) -> tuple[list[_Entry], str]:
    """The entries, obsolete ones too, and the comments after the last."""
    text = text.replace("\\\n", "")  # A backslash joins lines.
    # Obsolete entries are read from a copy without their `#~`, in which all else keeps its place.
    plain = re.sub(r'(?m)^([ \t]*)#~(?=[ \t]*(msg|"))', r"\1  ", text).replace("\n#~|", "\n #|")
    entries: list[_Entry] = []
    comments: list[re.Match[str]] = []
    keyword, start, source, translation, end = "", 0, 0, 0, 0
    for token in catalog.TOKEN.finditer(plain):
        if token[1]:
            keyword = "".join(token[1].split())
            if not entries or (entries[-1].forms and not keyword.startswith("msgstr")):
                is_obsolete = "#~" in text[text.rfind("\n", 0, token.start()) + 1 : token.start()]
                entries.append(_Entry([comment[0] for comment in comments], is_obsolete))
                start, source = end, token.start()
            translation = translation if entries[-1].forms else token.start()
            entries[-1].values[keyword] = ""
        elif token[0].startswith('"') and entries:
            entries[-1].values[keyword] += catalog.unquoted(token[0], file)
        else:
            comments.append(token)
            continue
        comments, end = [], token.end()
        entries[-1].text = text[start:end].strip()
        entries[-1].source = _flush_left(plain[source:translation], entries[-1])
        entries[-1].translation = _flush_left(plain[translation:end], entries[-1])
    return entries, text[end:].strip()


def _flush_left(text: str, entry: _Entry) -> str:
    return (re.sub(r"\n[ \t]+", "\n", text) if entry.is_obsolete else text).strip()


def _pop_header(entries: list[_Entry]) -> _Entry | None:
    header = next((x for x in entries if x.key == (None, "") and not x.is_obsolete), None)
    if header:
        entries.remove(header)
    return header


def _header(old: _Entry, new: _Entry | None) -> str:
    """The catalogue's own, with the fields that describe the template brought up to date."""
    value = old.forms[0]
    for name in _TEMPLATE_FIELDS:
        if new and (line := re.search(rf"(?m)^{name}:.*", new.forms[0])):
            value = re.sub(rf"(?m)^{name}:.*", line[0].replace("\\", r"\\"), value)
    if value == old.forms[0]:
        return old.text
    return "\n".join([*old.comments, old.source, catalog.field("msgstr", value)])


def _updated(old: _Entry, new: _Entry, singular: int) -> str:
    """The translator's part of `old` with the programmer's part of `new`."""
    holder = old if any(old.forms) else new
    source, translation, remarks = old.source, holder.translation, old.remarks
    is_fuzzy = "fuzzy" in holder.flags or (holder is old and _breaks_new_format(old, new))
    if old.values.get("msgid_plural") != new.values.get("msgid_plural"):
        source = new.source
        if holder is old:
            translation, unused = _reshaped(old, new, singular)
            remarks += (f"# Earlier form: {json.dumps(x, ensure_ascii=False)}" for x in unused)
            is_fuzzy = True
    flags = [*new.flags, *(flag for flag in old.flags if not _FROM_TEMPLATE.fullmatch(flag))]
    flags = ["fuzzy"] * is_fuzzy + [flag for flag in dict.fromkeys(flags) if flag != "fuzzy"]
    comments = [*remarks, *(line for line in new.remarks if line not in remarks), *new.marked(".:")]
    is_same = comments == old.remarks + old.marked(".:") and {*flags} == {*old.flags}
    if is_same and (source, translation, False) == (old.source, old.translation, old.is_obsolete):
        return old.text
    comments += [f"#, {', '.join(flags)}"] if flags else []
    return "\n".join([*comments, *(old.marked("|") or new.marked("|")), source, translation])


def _breaks_new_format(old: _Entry, new: _Entry) -> bool:
    """Whether the source has become a format string, whose arguments the translation lacks."""
    added = {flag for flag in new.flags if flag.endswith("-format")} - {*old.flags}
    texts = old.values.get("msgid_plural", old.values["msgid"]), old.forms[-1]
    wanted, found = (sorted(x[0] for x in placeholders.CODE.finditer(text)) for text in texts)
    return wanted != found and any(not flag.startswith("no-") for flag in added)


def _reshaped(old: _Entry, new: _Entry, singular: int) -> tuple[str, list[str]]:
    """The translation of an entry whose plural has changed, and the forms that have no place."""
    if "msgid_plural" not in new.values:
        kept = old.forms[min(singular, len(old.forms) - 1)]
        return catalog.field("msgstr", kept), [x for x in old.forms if x and x != kept]
    if "msgid_plural" in old.values:
        return old.translation, []
    forms = enumerate([*[""] * singular, *old.forms])
    return "\n".join(catalog.field(f"msgstr[{i}]", form) for i, form in forms), []


def _obsolete(entry: _Entry) -> str:
    if entry.is_obsolete:
        return entry.text
    previous = (f"#~{line[1:]}" for line in entry.marked("|"))
    fields = (f"#~ {line}" for line in f"{entry.source}\n{entry.translation}".split("\n"))
    return "\n".join([*entry.remarks, *entry.marked(",!"), *previous, *fields])
