"""The directions in which a model translates, and the one that a user means."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

from t2t_jax.config import Config, DataConfig, Langs
from t2t_jax.data.vocab import Vocabulary
from t2t_jax.errors import UserError
from t2t_jax.text import language_groups, languages


class Offer(NamedTuple):
    """From each of `sources` to each of `targets`. NLLB's 40,000 directions are one offer."""

    sources: tuple[str, ...]
    targets: tuple[str, ...]


def offers(data: DataConfig, vocabulary: Vocabulary) -> list[Offer]:
    tags, varieties = tuple(vocabulary.tags), _varieties(data, vocabulary)
    if vocabulary.tags_both_sides:
        return [Offer(tags, (*tags, *varieties))]
    pairs = data.pairs if tags and data.pairs else filter(None, data.directions)
    found = [Offer((source,), (target,)) for source, target in pairs]
    further = (
        offer._replace(targets=(code,))
        for code, tag in varieties.items()
        for offer in found
        if offer.targets == (tag,)
    )
    return [*found, *further]


def _varieties(data: DataConfig, vocabulary: Vocabulary) -> dict[str, str]:
    """Targets that were trained under a tag which they would not find, as `zh-TW` under `zh`."""
    is_trained = data.train or data.corpora or data.dataset
    targets = [langs[1] for langs in data.directions if langs and is_trained]
    trained = {code: languages.trained_as(code, vocabulary.tags) for code in targets}
    return {
        code: own[0]
        for code, own in trained.items()
        if own and own != languages.matches(code, vocabulary.tags)
    }


def default(data: DataConfig) -> Langs:
    """The direction that needs no asking. A model that was last trained in several has none."""
    first, *others = data.directions
    return () if others else first


def choose(offered: Sequence[Offer], usual: Langs, source: str | None, target: str | None) -> Langs:
    """In the model's own codes. The source stays unknown if the model need not be told it."""
    if not offered:
        raise UserError("This model names no languages, so leave out --to and --from.")
    sources = _all(offer.sources for offer in offered)
    source = None if source == languages.UNKNOWN else source
    # OPUS-MT names a group, such as `mul` or `ROMANCE`, if a model reads many languages.
    wide = [x for x in offered if source and language_groups.includes(x.sources[0], source)]
    if source and wide and not languages.readers(source, sources):
        return source, choose(wide, usual, None, target)[1]
    source = source and languages.one_of(source, sources, "source")
    fitting = [offer for offer in offered if not source or source in offer.sources]
    targets = _all(offer.targets for offer in fitting)
    if target:
        target = languages.one_of(target, _all(offer.targets for offer in offered), "target")
        if target not in targets:
            raise UserError(f"The model translates {source} only to {', '.join(targets)}.")
    elif not (target := _implied(targets, usual[1:])):
        raise UserError(f"Choose the target language with --to: {', '.join(targets)}.")
    sources = _all(offer.sources for offer in fitting if target in offer.targets)
    source = source or _implied(sources, usual[:1])
    if not source and any(offer.sources[1:] for offer in fitting):
        raise UserError(f"Choose the source language with --from: {', '.join(sources)}.")
    return source or languages.UNKNOWN, target


def require_source(langs: Langs, offered: Sequence[Offer]) -> None:
    """For what must know the source language, although the model need not."""
    sources = _all(offer.sources for offer in offered if langs[1:] and langs[1] in offer.targets)
    if langs[:1] == (languages.UNKNOWN,) and sources[1:]:
        raise UserError(f"Choose the source language with --from: {', '.join(sources)}.")


def in_direction(config: Config, langs: Langs) -> Config:
    """The settings of a model with several directions, as if it had only this one."""
    if config.data.directions == [langs]:
        return config
    values = {"data.langs": langs, "data.corpora": (), "data.dev_sets": ()}
    return config.with_values(values | {"data.both_directions": False})


def _all(groups: Iterable[tuple[str, ...]]) -> list[str]:
    return list(dict.fromkeys(code for group in groups for code in group))


def _implied(codes: list[str], usual: Langs) -> str | None:
    found = languages.trained_as(usual[0], codes) if usual and codes[1:] else codes
    return found[0] if len(found) == 1 else None
