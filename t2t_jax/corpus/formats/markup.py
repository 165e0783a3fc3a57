"""The XML formats: TMX, XLIFF and WMT's test sets.

Translate Toolkit is not used for them because it holds a whole file in memory, loses inline codes
and ignores segments.
"""

import itertools
import re
import sys
from collections import Counter
from collections.abc import Iterable, Iterator

from lxml import etree

from t2t_jax.corpus.formats import labels
from t2t_jax.corpus.formats.base import File, Record, unit
from t2t_jax.corpus.formats.inline import Codes, Element, name
from t2t_jax.errors import UserError

LANGUAGE = "{http://www.w3.org/XML/1998/namespace}lang"
_GUESSES = {"mt-suggestion", "leveraged-mt", "tm-suggestion", "fuzzy-match"}
_UNITS_TO_JUDGE_DIRECTION = 1000
# XML forbids most control characters and halves of emoji, but tools write them. They reach the
# parser as a code point that Unicode keeps for internal use, so that only their unit is lost.
_FORBIDDEN = re.compile("[\0-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff\ufffe\uffff]")
_REFERENCE = re.compile("&#(?:x([0-9a-fA-F]{1,10})|([0-9]{1,10}));")
_CONTROL = "\ufdd0"


def root_name(head: str) -> str:
    """The root element of a file that starts with `head`, or "". SGML's lapses are forgiven."""
    parser = etree.XMLPullParser(["start"], recover=True, resolve_entities=False, encoding="utf-8")
    if head.lstrip().startswith("<"):
        parser.feed(head.lstrip().encode(errors="replace"))
    return next((name(element).lower() for _, element in parser.read_events()), "")


def tmx_records(file: File) -> Iterator[Record]:
    wanted, found = file.langs or _tmx_direction(file), False
    seen: dict[str, None] = {}
    for number, element in enumerate(elements(file, "tu"), 1):
        variants, tags = _variants(element, element.get("srclang", ""))
        seen |= dict.fromkeys(tags)
        has_others = not file.langs and any(labels.find_tag(tag, wanted) is None for tag in tags)
        if has_others and len(tags) > 1:
            raise UserError(f"{file.path} holds {', '.join(seen)}. Choose two with --langs.")
        codes = Codes(element)
        places = [labels.find_tag(code, tags) for code in wanted] or [None, None]
        source, target = (
            None if i is None else codes.text(variants[i].find("{*}seg")) for i in places
        )
        target = None if places[0] == places[1] else target
        found |= None not in (source, target)
        yield _record(source, target, number)
    if seen and not found:
        raise UserError(
            f"No unit of {file.path} has both {' and '.join(wanted) or 'sides'}. It holds "
            f"{', '.join(seen)}; choose two with --langs."
        )


def _variants(element: Element, source_language: str) -> tuple[list[Element], list[str]]:
    """A TMX unit's variants and their languages, with the source first."""
    variants = element.findall("{*}tuv")
    tags = [variant.get(LANGUAGE) or variant.get("lang") or "" for variant in variants]
    if first := labels.find_tag(source_language, tags):
        variants.insert(0, variants.pop(first))
        tags.insert(0, tags.pop(first))
    return variants, tags


def _tmx_direction(file: File) -> tuple[str, ...]:
    """That of most units. A unit's own `srclang` overrules the header's."""
    stated, directions = "", []
    for element in elements(file, "header", "tu"):
        if name(element) == "header":
            stated = element.get("srclang", "")
            continue
        _, tags = _variants(element, element.get("srclang", stated))
        if len(tags) > 1:
            directions.append((tags[0], tags[1]))
            # Units that name no source follow the first, in whatever order their variants are.
            stated = tags[0] if labels.find_tag(stated, tags) is None else stated
        if len(directions) == _UNITS_TO_JUDGE_DIRECTION:
            break
    return Counter(directions).most_common(1)[0][0] if directions else ()


def xliff_records(file: File) -> Iterator[Record]:
    numbers = itertools.count(1)
    for element in elements(file, "trans-unit", "unit"):
        # A unit inherits attributes from its groups, its file and the root. The nearest counts.
        stated = {k: v for e in [element, *element.iterancestors()][::-1] for k, v in e.items()}
        reverse = labels.is_reversed(
            file,
            stated.get("source-language") or stated.get("srcLang"),
            stated.get("target-language") or stated.get("trgLang"),
        )
        codes = Codes(element)
        for source, target in _segments(element, file):
            record = _record(codes.text(source), codes.text(target) or None, next(numbers), reverse)
            yield record._replace(fault="locked") if stated.get("translate") == "no" else record


def _segments(element: Element, file: File) -> Iterator[tuple[Element, Element]]:
    """The source and the target of each segment of an XLIFF unit. A target may be None."""
    for holder in element.findall("{*}segment") if name(element) == "unit" else [element]:
        source, target = holder.find("{*}source"), holder.find("{*}target")
        if target is None or not _is_finished(holder, target, file):
            yield source, None
            continue
        sources, targets = _marked(holder.find("{*}seg-source")) or _marked(source), _marked(target)
        if sources and targets:
            yield from ((mark, targets.get(mid)) for mid, mark in sources.items())
        else:
            is_whole = all(len(mark) or (mark.text or "").strip() for mark in targets.values())
            yield source, target if is_whole else None


def _is_finished(holder: Element, target: Element, file: File) -> bool:
    """A translation that awaits review is a guess, like a fuzzy entry of gettext."""
    states = [state for each in (holder, target) if (state := each.get("state"))]
    if any(state in ("new", "needs-translation", "initial") for state in states):
        return False
    is_reviewed = holder.get("approved") == "yes" or {"reviewed", "signed-off", "final"} & {*states}
    if is_reviewed or file.as_in_first_release:
        return True
    if "needs-review" in holder.get("subState", "") or any(x.startswith("needs-") for x in states):
        return False
    return bool(states) or target.get("state-qualifier") not in _GUESSES


def _marked(side: Element) -> dict[str, Element]:
    """The segments that XLIFF 1.2 marks inside a side, by their `mid`."""
    marks = [] if side is None else side.iterfind(".//{*}mrk[@mtype='seg']")
    return {mark.get("mid", f"#{place}"): mark for place, mark in enumerate(marks)}


def wmt_records(file: File) -> Iterator[Record]:
    """The first reference counts. Systems' output (`hyp`) does not."""
    numbers, translator = itertools.count(1), None
    for document in elements(file, "doc"):
        source, references = document.find("src"), document.findall("ref")
        if source is None:
            continue
        own = [r for r in references if labels.find_tag(r.get("lang", ""), file.langs) is not None]
        fitting = own or references
        # The order of the references may differ from one document to the next.
        translator = translator or next((r.get("translator") for r in fitting), None)
        fitting.sort(key=lambda reference: reference.get("translator") != translator)
        text = Codes(document).text
        targets = {s.get("id"): text(s) for r in fitting[:1] for s in r.iter("seg")}
        target_language = fitting[0].get("lang") if fitting else None
        reverse = labels.is_reversed(file, source.get("lang"), target_language)
        for segment in source.iter("seg"):
            yield _record(text(segment), targets.get(segment.get("id")), next(numbers), reverse)


def _record(source: str | None, target: str | None, number: int, reverse: bool = False) -> Record:
    record = unit(source, target, number, reverse)
    return record._replace(fault="garbled") if _CONTROL in record.source + record.target else record


def elements(file: File, *names: str) -> Iterator[Element]:
    """Streams the named elements. Entities can neither read files nor grow without bound."""
    parser = etree.XMLPullParser(
        tag=[f"{{*}}{wanted}" for wanted in names],
        resolve_entities="internal",
        remove_comments=True,
        remove_pis=True,
        encoding="utf-8",  # It is fed UTF-8, whatever the file declares.
    )
    blocks = file.as_declared(r"^\s*<\?xml[^>]*encoding=[\"']([\w-]+)").sound_text()
    first = re.sub(r"^\s*<\?xml.*?\?>", "", next(blocks, ""), count=1)
    try:
        for text in _without_controls(itertools.chain([first], blocks)):
            parser.feed(text.encode())
            for _, element in parser.read_events():
                yield element
                element.clear()
                for holder in (element, *element.iterancestors()):
                    while holder.getprevious() is not None and holder.getparent() is not None:
                        del holder.getparent()[0]
        parser.close()
    except etree.XMLSyntaxError as error:
        raise UserError(f"{file.path} is not valid XML, or passes a limit: {error.msg}") from None


def _without_controls(blocks: Iterable[str]) -> Iterator[str]:
    held = ""  # The end of a block may be the start of a character reference.
    for block in blocks:
        text = _REFERENCE.sub(_if_allowed, _FORBIDDEN.sub(_CONTROL, held + block))
        text, held = text[:-16], text[-16:]
        yield text
    yield held.rstrip(_CONTROL)


def _if_allowed(reference: re.Match[str]) -> str:
    number = int(reference[1], 16) if reference[1] else int(reference[2])
    return _CONTROL if number > sys.maxunicode or _FORBIDDEN.match(chr(number)) else reference[0]
