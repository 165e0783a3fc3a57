"""XLIFF 1.2 and 2.

They are edited with lxml. Translate Toolkit's classes lose inline codes and ignore segments.
"""

import copy
import re
from collections.abc import Callable, Iterator

from lxml import etree

from t2t_jax.corpus.formats.base import File
from t2t_jax.corpus.formats.inline import Element, name
from t2t_jax.documents.formats.bilingual import target_language
from t2t_jax.documents.merging.xliff import is_translated, merge
from t2t_jax.documents.units import Code, Document, Pieces, Role, Unit
from t2t_jax.errors import UserError
from t2t_jax.progress import log
from t2t_jax.text import language_groups

DECLARED_ENCODING = r"^\s*<\?xml[^>]*encoding=[\"']([\w-]+)"
_DECLARATION = re.compile(r"\s*<\?xml\s.*?\?>", re.DOTALL)
_XML = "{http://www.w3.org/XML/1998/namespace}"
_REVIEW = "needs-review-translation"
_UNTRANSLATED = {"new", "needs-translation", "initial"}
_FINISHED = {"translated", "reviewed", "signed-off", "final"}
_ROLES: dict[str, Role] = {"x": "word", "ph": "word", "bpt": "open", "bx": "open", "sc": "open"}
_ROLES |= {"sm": "open", "ept": "close", "ex": "close", "ec": "close", "em": "close"}


def read(file: File, text: str) -> Document:
    root = _parsed(file, text)
    for element, (key, _) in _labelled(root):
        source = element.get(key)
        if file.langs and source and not language_groups.reads(file.langs[0], source):
            log.warning(f"{file.path} says it is in {source}, but the model reads {file.langs[0]}.")
    return _document(file, root, text, lambda source: f"line {source.sourceline:,}")


def update(file: File, text: str, existing: File, old_text: str) -> Document:
    """The input's units, with the translations and notes that `existing` has for them."""
    root, old = _parsed(file, text), _parsed(existing, old_text)
    if _is_two(root) != _is_two(old):
        raise UserError(f"{existing.path} and {file.path} have different versions of XLIFF.")
    _label(existing, old, is_translated(old))
    for element, (_, key) in _labelled(root):  # The existing file may name a region.
        element.set(key, next((x.get(key) for x, _ in _labelled(old)), element.get(key, "")))
    retired = merge(root, old, _mark_for_review)

    def place(source: Element) -> str:
        return f"unit {next(source.iterancestors('{*}trans-unit', '{*}unit')).get('id', '')}"

    document = _document(existing, root, text, place)
    return document._replace(kept=max(0, document.kept - retired), retired=retired)


def _document(file: File, root: Element, text: str, place: Callable[[Element], str]) -> Document:
    gaps, kept = [], 0  # A gap is a source, the element for its translation, and the whole target.
    for holder in root.iter("{*}segment" if _is_two(root) else "{*}trans-unit"):
        if holder.find("{*}source") is None:
            raise UserError(f"{file.path}, line {holder.sourceline:,} has a unit without a source.")
        stated = (each.get("translate") for each in (holder, *holder.iterancestors()))
        if next(filter(None, stated), "yes") != "no":
            own = list(_gaps(holder))
            gaps += own
            kept += not own and _has_content(holder.find("{*}target"))
    _label(file, root, kept > 0)
    units = [Unit(_pieces(source), place(source)) for source, _, _ in gaps]

    def write(translations: list[Pieces]) -> str:
        for (_, element, target), pieces in zip(gaps, translations, strict=True):
            _fill(element, pieces)
            _mark_for_review(target)
        start = '<?xml version="1.0" encoding="UTF-8"?>\n' if _DECLARATION.match(text) else ""
        return start + etree.tostring(root.getroottree(), encoding="unicode") + "\n"

    return Document(units, write, kept)


def _is_two(root: Element) -> bool:
    return root.get("version", "1").startswith("2")


def _labelled(root: Element) -> list[tuple[Element, tuple[str, str]]]:
    """The elements that name the languages, and the two attributes that they use."""
    if _is_two(root):
        return [(root, ("srcLang", "trgLang"))]
    return [(file, ("source-language", "target-language")) for file in root.findall("{*}file")]


def _label(file: File, root: Element, has_translations: bool) -> None:
    for element, (_, key) in _labelled(root):
        stated = element.get(key, "")
        if (language := target_language(file, stated, has_translations)) != stated:
            element.set(key, language.replace("_", "-"))


def _mark_for_review(target: Element) -> None:
    holder = target.getparent()
    if name(holder) == "segment":  # XLIFF 2 has no such state, and leaves finer ones to each tool.
        holder.attrib.update({"state": "translated", "subState": f"t2t:{_REVIEW}"})
    else:
        target.set("state", _REVIEW)
        holder.attrib.pop("approved", None)


def _parsed(file: File, text: str) -> Element:
    declaration = found[0] if (found := _DECLARATION.match(text)) else ""
    parser = etree.XMLParser(resolve_entities="internal", strip_cdata=False)
    try:  # The declaration may name an encoding that the text no longer has.
        root = etree.fromstring("\n" * declaration.count("\n") + text[len(declaration) :], parser)
    except etree.XMLSyntaxError as error:
        problem = error.msg.replace("\n", "")
        raise UserError(f"{file.path} is not valid XML, or passes a limit: {problem}") from None
    if name(root) != "xliff":
        raise UserError(f"{file.path}, line {root.sourceline:,} has <{name(root)}>, not <xliff>.")
    return root


def _gaps(holder: Element) -> Iterator[tuple[Element, Element, Element]]:
    """What a unit still lacks. A missing target is added, with the source's segments."""
    source, target = holder.find("{*}source"), holder.find("{*}target")
    segmented = holder.find("{*}seg-source")
    states = {holder.get("state"), None if target is None else target.get("state")}
    if not _has_content(source) or (target is not None and states & _FINISHED):
        return
    segments = {} if segmented is None else _segments(segmented)
    # Many tools start a target as a copy of the source.
    is_copy = states & _UNTRANSLATED and target is not None and _text(target) == _text(source)
    if is_copy or not _has_content(target):
        last = source if segmented is None else segmented
        if target is None:
            target = holder.makeelement(source.tag.removesuffix("source") + "target")
            target.attrib.update({k: v for k, v in source.items() if k == f"{_XML}space"})
            before = source.getprevious()
            indent = (holder.text if before is None else before.tail) or ""
            target.tail, last.tail = last.tail, indent
            holder.insert(holder.index(last) + 1, target)
        if not segments:
            yield source, target, target
            return
        target.text, target[:] = segmented.text, map(copy.deepcopy, segmented)
        for segment in _segments(target).values():
            _fill(segment, [])
    for key, segment in _segments(target).items():
        if not _has_content(segment) and _has_content(segments.get(key)):
            yield segments[key], segment, target


def _segments(side: Element) -> dict[str, Element]:
    marks = enumerate(side.iterfind(".//{*}mrk[@mtype='seg']"))
    return {mark.get("mid", f"#{place}"): mark for place, mark in marks}


def _text(element: Element) -> str:
    return "".join(element.itertext()).strip()


def _has_content(element: Element) -> bool:
    return element is not None and bool(_text(element) or element.findall("*"))


def _pieces(element: Element) -> Pieces:
    """A code's `native` is 1, -1 or 0 for an element's start, its end or all of it, and itself."""
    is_fixed = element.find(".//*[@canReorder='firstNo']") is not None
    pieces: Pieces = [element.text or ""]
    for child in element:
        tag = name(child) if isinstance(child.tag, str) else "comment"
        is_protected = child.get("translate") == "no" or child.get("mtype") == "protected"
        if tag in ("g", "pc", "mrk") and not is_protected:
            pieces += Code((1, child), "open", child), *_pieces(child)
            pieces.append(Code((-1, child), "close", child))
        else:
            role = _ROLES.get(tag, "word" if is_protected else "mark")
            is_break = "lb" in (child.get("ctype"), child.get("subType", "").removeprefix("xlf:"))
            key = child.get("startRef") or child.get("rid") or child.get("id")
            pieces.append(Code((0, child), "break" if is_break else role, key))
        pieces.append(child.tail or "")
    return [Code(x.native, "mark") if is_fixed and isinstance(x, Code) else x for x in pieces]


def _fill(target: Element, pieces: Pieces) -> None:
    target.text, target[:] = None, []
    for piece in pieces:
        if isinstance(piece, str):
            if len(target):
                target[-1].tail = piece
            else:
                target.text = piece
            continue
        step, element = piece.native
        if step == 1:
            target = etree.SubElement(target, element.tag, element.attrib)
        elif step == -1:
            target = target.getparent()
        else:
            target.append(copy.deepcopy(element))
            target[-1].tail = None
