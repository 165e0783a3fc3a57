"""Language codes. Users write `de`, `de-DE`, `de_DE` or `deu`, and only this file parses them."""

from collections.abc import Iterable

from babel.core import get_global

from t2t_jax.errors import UserError

UNKNOWN = "und"  # The standard code for a language that is not determined.
_WITHOUT_SPACES = "zh", "ja"


def tag(code: str) -> str:
    """The whole code in one spelling: `pt-br` for `pt_BR`."""
    return code.strip().lower().replace("_", "-")


def primary(code: str) -> str:
    """The language without its script or region: `de` for `de-AT` and for `deu`."""
    first = tag(code).split("-")[0]
    return get_global("language_aliases").get(first, first).split("_")[0]


def could_be_same(first: str, second: str) -> bool:
    """`en` could be `en-US`, and `zh-Hans` could be `zh-CN`, but `zh-TW` is neither of those."""
    own, other = (set(tag(code).split("-")[1:]) for code in (first, second))
    if own and other:
        own, other = _with_script(first, own), _with_script(second, other)
    return primary(first) == primary(second) and (own <= other or other <= own)


def matches(code: str, known: Iterable[str]) -> list[str]:
    """Those of `known` that `code` fits best. `zh` stands for `zho_Hans`, its usual script."""
    found = [other for other in known if could_be_same(code, other)]
    likely = get_global("likely_subtags").get(primary(code), code)
    own = tag(code).split("-")[1:]
    ranks = (
        [other for other in found if tag(other) == tag(code)],
        [other for other in found if tag(other).split("-")[1:] == own],
        [other for other in found if not own and _script(other) == _script(likely) != []],
        found,
    )
    best = next(filter(None, ranks), [])
    # Two codes may count as one language, as `twi` and `aka` do.
    return [x for x in best if tag(x).split("-")[0] == tag(code).split("-")[0]] or best


def _script(code: str) -> list[str]:
    return [subtag for subtag in tag(code).split("-")[1:] if len(subtag) == 4]


def one_of(code: str, known: Iterable[str], role: str) -> str:
    """The one code of a model's that is meant. `role` is `source` or `target`."""
    found = matches(code, known := list(dict.fromkeys(known)))
    if not found:
        raise UserError(
            f"The model has no {role} language {code[:40]!r}. It has {', '.join(known)}."
        )
    if found[1:]:
        raise UserError(f"The {role} language {code[:40]!r} could be {' or '.join(found)}. Choose.")
    return found[0]


def _with_script(code: str, subtags: set[str]) -> set[str]:
    """Adds the script that is usual in the region, unless one is named."""
    if any(len(subtag) == 4 for subtag in subtags):
        return subtags
    likely, language = get_global("likely_subtags"), primary(code)
    whole = likely.get(f"{language}_{min(subtags).upper()}") or likely.get(language, "")
    return {*subtags, *whole.lower().split("_")[1:2]}


def word_separator(code: str) -> str:
    """What goes between two words or sentences of this language."""
    return "" if primary(code) in _WITHOUT_SPACES else " "
