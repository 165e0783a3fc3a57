"""Token ids in, token ids out: joins the model to the search and feeds it batches of few shapes."""

import functools
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Int

from t2t_jax.config import DecodeConfig
from t2t_jax.data.batches import one_per_row
from t2t_jax.data.store import Sentences
from t2t_jax.decoding.search import Hypotheses, LogProbs, Search, search
from t2t_jax.model.transformer import Cache, Transformer, Variables
from t2t_jax.parallel import Layout
from t2t_jax.progress import Progress
from t2t_jax.tokens import Tokens

_SHORTEST_BUCKET = 32
_FULL_BATCH_LENGTH = 64  # Batches of longer sentences shrink, so memory stays about the same.


class Special(NamedTuple):
    eos: int
    banned: tuple[int, ...]


def decode_rows(
    model: Transformer, special: Special, config: DecodeConfig, variables: Variables, source: Tokens
) -> Hypotheses:
    """Translates one sentence a row. It is pure, and runs on each device by itself."""
    apply: Callable[..., Any] = functools.partial(model.apply, variables)

    def step(
        cache: Cache, tokens: Int[Array, "rows beams"], parents: Int[Array, "rows beams"]
    ) -> tuple[LogProbs, Cache]:
        logits, cache = apply(cache, tokens, parents, method=model.decode_step)
        return jax.nn.log_softmax(logits), cache

    def ban(log_probs: LogProbs, *_: Any) -> LogProbs:
        return jnp.where(np.isin(np.arange(model.vocab_size), special.banned), -jnp.inf, log_probs)

    lengths: Int[Array, " rows"] = (source.segments > 0).sum(axis=1)
    limits = jnp.where(lengths > 0, lengths + config.extra_length, 0)
    room = source.ids.shape[1] + config.extra_length
    cache = apply(source, config.beam, room, method=model.start_decoding)
    return search(step, cache, limits, Search(config.beam, config.alpha, room, special.eos, ban))


class Engine:
    """One model's compiled searches. Weights are an argument, since they change in training."""

    def __init__(self, model: Transformer, special: Special, layout: Layout) -> None:
        self._model, self._special, self._layout = model, special, layout
        self._programs: dict[DecodeConfig, Callable[[Variables, Tokens], Hypotheses]] = {}

    def decode(
        self, variables: Variables, sources: Sequence[Sequence[int]], config: DecodeConfig
    ) -> list[list[int]]:
        """The best output for each source, neither with an end token. Every host must call it."""
        if config not in self._programs:
            function = functools.partial(decode_rows, self._model, self._special, config)
            self._programs[config] = self._layout.map_rows(function)
        eos = self._special.eos
        outputs: list[list[int]] = [[] for _ in sources]
        with Progress("Translating", len(sources), "sentences") as progress:
            for chosen, rows, length in self._batches([len(s) + 1 for s in sources], config):
                tokens = one_per_row(Sentences.of([sources[i] for i in chosen], eos), rows, length)
                own = self._layout.own_rows(rows).ravel()
                placed = self._layout.place_rows(Tokens(*(array[own] for array in tokens)))
                best = np.asarray(self._programs[config](variables, placed).tokens)[:, 0]
                for index, output in zip(chosen, best.tolist(), strict=False):
                    outputs[index] = output[: output.index(eos)] if eos in output else []
                progress.advance(len(chosen))
        return outputs

    def _batches(
        self, lengths: list[int], config: DecodeConfig
    ) -> Iterator[tuple[list[int], int, int]]:
        """Indices, rows and row length of each batch. Sentences of like length finish together."""
        devices = self._layout.size
        waiting = sorted(range(len(lengths)), key=lengths.__getitem__)
        enough = _power_of_two(-(-len(lengths) // devices))
        while waiting:
            length = max(_SHORTEST_BUCKET, _power_of_two(lengths[waiting[-1]]))
            fitting = config.batch_size * _FULL_BATCH_LENGTH // max(length, _FULL_BATCH_LENGTH)
            rows = devices * max(1, min(fitting, enough))
            yield waiting[-rows:], rows, length
            del waiting[-rows:]


def _power_of_two(n: int) -> int:
    return 1 << (n - 1).bit_length()
