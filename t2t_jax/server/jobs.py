"""From a request's texts to lines for the translator, and from their translations to results."""

import re
from collections.abc import Iterator
from typing import Any, NamedTuple

from t2t_jax.progress import pause
from t2t_jax.text import placeholders
from t2t_jax.text.layout import Fences
from t2t_jax.translation.hypothesis import Hypothesis
from t2t_jax.translation.translator import LONGEST_DRAWN, Translator

_LINE_BREAK = re.compile(r"\r?\n")
# A short request is about three sentences. A line counts for more than its characters, since even
# one word takes a search.
_SHORT_REQUEST, _COST_OF_A_LINE = 500, 40
_LINES_AT_ONCE = 64
_ENOUGH_FOR_A_MAP = 2000  # In characters.


class Result(NamedTuple):
    text: str
    warnings: list[str]
    maps: dict[str, Any] | None = None
    why_no_maps: str | None = None


class Job(NamedTuple):
    translator: Translator
    texts: list[str]
    with_maps: bool

    def is_short(self) -> bool:
        whole = "\n".join(self.texts)
        return len(whole) + _COST_OF_A_LINE * whole.count("\n") <= _SHORT_REQUEST

    def lines(self) -> list[str]:
        """What the translator gets."""
        return [line for text in self.texts for line, is_code in _lines(text) if not is_code]

    def results(self, found: Iterator[list[Hypothesis]]) -> list[Result]:
        """Takes from `found` the hypotheses of each of `lines`."""
        results = []
        for text in self.texts:
            own = [Hypothesis(x, 0.0) if is_code else next(found)[0] for x, is_code in _lines(text)]
            warnings = dict.fromkeys(warning for line in own for warning in line.warnings)
            maps = _maps(self.translator, text) if self.with_maps else (None, None)
            results.append(Result("\n".join(line.text for line in own), [*warnings], *maps))
        return results


def _lines(text: str) -> list[tuple[str, bool]]:
    """Each line, and whether it is in one of Markdown's blocks of code, which are copied."""
    lines = _LINE_BREAK.split(text)
    code = Fences().code(lines)
    return [(line, place in code) for place, line in enumerate(lines)]


def together(jobs: list[Job]) -> list[list[Result]]:
    """Each model translates the lines of all its jobs in one call."""
    found = {}
    for translator in {job.translator for job in jobs if job.texts}:
        lines = [line for job in jobs if job.translator is translator for line in job.lines()]
        found[translator] = iter(translator.hypotheses(lines))
    return [job.results(found.get(job.translator, iter(()))) for job in jobs]


def in_turns(job: Job) -> list[Result]:
    """A few lines at a time, to bound the memory. The translator also pauses within a line."""

    def found() -> Iterator[list[Hypothesis]]:
        lines = job.lines()
        for start in range(0, len(lines), _LINES_AT_ONCE):
            pause()
            yield from job.translator.hypotheses(lines[start : start + _LINES_AT_ONCE])

    return job.results(found())


def _maps(translator: Translator, text: str) -> tuple[dict[str, Any] | None, str | None]:
    """Those of the first sentence, or the reason why there are none."""
    if not translator.uses_jax:
        return None, "There is no attention map, since the engine ctranslate2 does not give them."
    line = _LINE_BREAK.split(text.lstrip()[:_ENOUGH_FOR_A_MAP])[0]
    if found := translator.attention(line, split=True, protect=True, longest=LONGEST_DRAWN):
        return found.in_percent(), None
    if not placeholders.mask(line).has_words:
        return None, "There is no attention map, since the first line has no words to translate."
    return None, (
        "There is no attention map, since the first sentence or its translation has more than "
        f"{LONGEST_DRAWN} pieces."
    )
