"""An engine for a model whose outputs start with a language tag, as NLLB's do.

The tag is forced and then taken off again, so that no text step meets it.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

from t2t_jax.config import DecodeConfig
from t2t_jax.ct2.engine import CTranslate2Engine
from t2t_jax.decoding.engine import Engine, Ids, Output
from t2t_jax.decoding.passes import Forced
from t2t_jax.decoding.search import length_penalty


class Tagged(NamedTuple):
    engine: Engine | CTranslate2Engine
    tag: int

    def decode(
        self,
        sources: Sequence[Ids],
        config: DecodeConfig,
        keep: int = 1,
        prefixes: Sequence[Ids] | None = None,
        *others: Any,
        **options: Any,
    ) -> list[list[Output]]:
        def without_tag(output: Output) -> Output:
            n: Any = len(output.ids)  # With the end token in place of the tag.
            factor = length_penalty(n + 1, config.alpha) / length_penalty(n, config.alpha)
            return Output(output.ids[1:], output.score * float(factor))

        prefixes = prefixes and [[self.tag, *ids] for ids in prefixes]
        options["first"] = self.tag
        found = self.engine.decode(sources, config, keep, prefixes, *others, **options)
        return [sorted(map(without_tag, own), key=lambda x: -x.score) for own in found]

    def force(self, pairs: Sequence[tuple[Ids, Ids]], size: int | None) -> list[Forced]:
        found = self.engine.force([(source, [self.tag, *target]) for source, target in pairs], size)
        return [Forced(own.log_probs[1:], own.alignment[1:], {}) for own in found]


Runner = Engine | CTranslate2Engine | Tagged  # What the text steps ask.
