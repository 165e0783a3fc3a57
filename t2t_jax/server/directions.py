"""Chooses a model by the languages that a request names, or that its text is in."""

import functools
import itertools
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from babel import Locale
from py3langid.langid import MODEL_FILE, LanguageIdentifier

from t2t_jax.server.refusals import Refusal
from t2t_jax.text.languages import UNKNOWN, could_be_same, matches, primary, tag
from t2t_jax.translation.directions import Offer

_CHARACTERS_TO_IDENTIFY = 2000
_MOST_LISTED = 200  # With more directions, only the languages are listed.


class Direction(NamedTuple):
    model: int  # Its place among the server's models.
    source: str
    target: str
    confidence: float  # In percent, among the languages that the request could be in.


class Directions:
    """`offered` has each model's languages. A model that has none answers for any."""

    def __init__(self, offered: Sequence[Sequence[Offer]]) -> None:
        self._offers = [(model, offer) for model, own in enumerate(offered) for offer in own]
        self.targets_of: dict[str, list[str]] = {}
        for _, offer in self._offers:
            for source in offer.sources:
                own = (x for x in offer.targets if x != source or not offer.targets[1:])
                self.targets_of[source] = [*dict.fromkeys([*self.targets_of.get(source, ()), *own])]
        self.targets = list(dict.fromkeys(x for _, offer in self._offers for x in offer.targets))
        pairs = [(source, x) for source, own in self.targets_of.items() for x in own]
        self.pairs = pairs if len(pairs) <= _MOST_LISTED else []
        sources = set(map(primary, self.targets_of))
        if len(sources) > 1:
            self._identifier = LanguageIdentifier.from_model_file(MODEL_FILE, norm_probs=True)
            self._identifier.set_languages(sources & {*self._identifier.nb_classes} or None)

    def choose(self, source: str | None, target: str | None, texts: Sequence[str]) -> Direction:
        source = None if tag(source or "auto") == "auto" else source
        if not self._offers:
            return Direction(0, source or "", target or "", 100.0 if source else 0.0)
        fitting = sorted(self._fitting(source, target), key=lambda each: -each.confidence)
        if not fitting:
            asked = f"{source or 'auto':.20} to {target or 'any language':.20}"
            served = ", ".join(map(" to ".join, self.pairs)) or ", ".join(self.targets)
            raise Refusal(422, f"{asked} is not supported. This server translates {served}.")
        odds = dict.fromkeys((primary(each.source) for each in fitting), 1.0)
        if len(odds) > 1:
            found = dict(self._identifier.rank(" ".join(texts)[:_CHARACTERS_TO_IDENTIFY]))
            # Of hundreds of languages, some are always beyond the identifier.
            if (unknown := odds.keys() - found.keys()) and self.pairs:
                raise Refusal(422, f"Name the source language, as {min(unknown)} is not detected.")
            odds = {language: found.get(language, 0.0) for language in odds}
        best = max(fitting, key=lambda each: odds[primary(each.source)])
        offers = [offer for model, offer in self._offers if model == best.model]
        targets = [x for offer in offers if best.source in offer.sources for x in offer.targets]
        if not target and targets[1:]:
            raise Refusal(422, f"Name the target language: {', '.join(targets)}.")
        share = max(odds.values()) / (sum(odds.values()) or 1)
        return best._replace(confidence=round(100 * share, 1))

    def _fitting(self, source: str | None, target: str | None) -> Iterator[Direction]:
        """Each has its fit as its confidence."""
        for model, offer in self._offers:
            sources, targets = _narrowed(source, offer.sources), _narrowed(target, offer.targets)
            for (own, fit), (other, other_fit) in itertools.product(sources, targets[:1]):
                yield Direction(model, own, other, fit * other_fit)


def _narrowed(asked: str | None, codes: tuple[str, ...]) -> list[tuple[str, int]]:
    """Those that fit, and how well. Without a wish, a language's usual script comes first."""
    if codes[1:]:
        found = matches(asked, codes) if asked else _usual_first(codes)
        return [(code, 1) for code in found]
    return [(codes[0], fit)] if (fit := _fit(asked, codes[0])) else []


@functools.cache
def _usual_first(codes: tuple[str, ...]) -> list[str]:
    usual = {x for language in {*map(primary, codes)} for x in matches(language, codes)}
    return sorted(codes, key=lambda code: code not in usual)


def _fit(asked: str | None, served: str) -> int:
    """2 for the same code, 1 for `en` and `en-US`, and 0 for `pt-BR` and `pt-PT`."""
    if not asked or served in (UNKNOWN, "mul"):
        return 1
    variants = {tag(code).partition("-")[2] for code in (asked, served)}
    return could_be_same(asked, served) * (2 if len(variants) == 1 else 1)


def name_of(code: str) -> str:
    """In English, such as `Portuguese (pt-BR)`."""
    name = Locale("en").languages.get(primary(code), code)
    return f"{name} ({code})" if "-" in tag(code) else name
