"""Token ids in, token ids out: joins the model to the search and feeds it batches of few shapes."""

import functools
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int

from t2t_jax.config import DecodeConfig
from t2t_jax.data.batches import one_per_row
from t2t_jax.data.store import Sentences
from t2t_jax.decoding.search import Hypotheses, LogProbs, Search, Stages, search
from t2t_jax.model.transformer import Cache, Transformer, Variables
from t2t_jax.parallel import Layout, hardware, hosts
from t2t_jax.progress import Progress
from t2t_jax.tokens import Tokens

_SHORTEST_BUCKET = 32
_FULL_BATCH_LENGTH = 64  # Batches of longer sentences shrink, so memory stays about the same.
# In sentences × beams × parameters. Above it, a CPU saves more in running than it spends compiling.
_LARGE_JOB = 5e10


class Special(NamedTuple):
    eos: int
    banned: tuple[int, ...]


def decode_rows(
    model: Transformer,
    special: Special,
    config: DecodeConfig,
    variables: Variables,
    source: Tokens,
    staged: bool = False,
) -> Hypotheses:
    """Translates one sentence a row. It is pure, and runs on each device by itself."""
    if model.precision == "bfloat16":
        variables = jax.tree.map_with_path(_round_kernel, variables)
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
    rows, length = source.ids.shape
    room = length + config.extra_length
    stages = Stages(length, lambda c: c.with_room(room), rows // 4) if staged and rows > 4 else None
    cache = apply(source, config.beam, length if stages else room, method=model.start_decoding)
    how = Search(config.beam, config.alpha, room, special.eos, ban, stages)
    return search(step, cache, limits, how)


def _round_kernel(path: tuple[Any, ...], weight: Float[Array, "..."]) -> Float[Array, "..."]:
    """Once, and not again for each token."""
    return weight.astype(jnp.bfloat16) if path[-1].key == "kernel" else weight


class Engine:
    """One model's compiled searches. Weights are an argument, since they change in training."""

    def __init__(self, model: Transformer, special: Special, layout: Layout) -> None:
        self._model, self._special, self._layout = model, special, layout
        self._programs: dict[tuple[DecodeConfig, bool], Callable[..., Hypotheses]] = {}

    def decode(
        self, variables: Variables, sources: Sequence[Sequence[int]], config: DecodeConfig
    ) -> list[list[int]]:
        """The best output for each source, neither with an end token. Every host must call it."""
        work = len(sources) * config.beam * sum(leaf.size for leaf in jax.tree.leaves(variables))
        large = hardware.on_cpu() and work > _LARGE_JOB
        if (config, large) not in self._programs:
            self._programs[config, large] = self._layout.map_rows(
                functools.partial(decode_rows, self._model, self._special, config, staged=large)
            )
        program, eos = self._programs[config, large], self._special.eos
        batches = self._batches([len(source) + 1 for source in sources], config, large)
        outputs: list[list[int]] = [[] for _ in sources]

        def run(batch: tuple[list[int], int, int]) -> int:
            chosen, rows, length = batch
            tokens = one_per_row(Sentences.of([sources[i] for i in chosen], eos), rows, length)
            own = self._layout.own_rows(rows).ravel()
            placed = self._layout.place_rows(Tokens(*(array[own] for array in tokens)))
            best = np.asarray(program(variables, placed).tokens)[:, 0]
            for index, output in zip(chosen, best.tolist(), strict=False):
                outputs[index] = output[: output.index(eos)] if eos in output else []
            return len(chosen)

        with Progress("Translating", len(sources), "sentences") as progress:
            with ThreadPoolExecutor(1 if hosts.are_several() else 2) as threads:
                for count in threads.map(run, batches):
                    progress.advance(count)
        return outputs

    def _batches(
        self, lengths: list[int], config: DecodeConfig, large: bool
    ) -> Iterator[tuple[list[int], int, int]]:
        """Indices, rows and row length of each batch. Sentences of like length finish together."""
        devices = self._layout.size
        waiting = sorted(range(len(lengths)), key=lengths.__getitem__)
        enough = _power_of_two(-(-len(lengths) // devices))
        while waiting:
            longest = lengths[waiting[-1]]
            length = max(_SHORTEST_BUCKET, _power_of_two(longest))
            if large:  # 16, 24, 32, 48, 64, 96, …
                length = max(16, _power_of_two(longest))
                length = length * 3 // 4 if 16 < longest <= length * 3 // 4 else length
            fitting = config.batch_size * _FULL_BATCH_LENGTH // max(length, _FULL_BATCH_LENGTH)
            rows = devices * max(1, min(fitting, enough))
            yield waiting[-rows:], rows, length
            del waiting[-rows:]


def _power_of_two(n: int) -> int:
    return 1 << (n - 1).bit_length()
