"""The calls of `decoding.engine.Engine`, answered by CTranslate2."""

import math
import os
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, NoReturn

import numpy as np

from t2t_jax.config import DecodeConfig
from t2t_jax.ct2 import library
from t2t_jax.ct2.convert import POSITIONS
from t2t_jax.data.vocab import Vocabulary
from t2t_jax.decoding.batching import USUAL_SIZE, Group
from t2t_jax.decoding.engine import Ids, Output
from t2t_jax.decoding.passes import Forced
from t2t_jax.decoding.running import in_order
from t2t_jax.decoding.search import length_penalty
from t2t_jax.errors import UserError
from t2t_jax.progress import on_pause

_TYPES = {"auto": "default", "float32": "float32", "int8": "int8"}
_MOST_THREADS_A_BATCH = 4
_SIZE_BETWEEN_PAUSES = 2  # A batch cannot be interrupted.


def refuse(option: str) -> NoReturn:
    raise UserError(f"The engine ctranslate2 does not offer {option}. Use --engine jax for that.")


def require_offered(options: Mapping[str, Any]) -> None:
    """`options` are settings of `decode` by name, of which None is one that was left out."""
    # Its samples depend on the batch, and ours must depend only on the seed and the line.
    for name in ("temperature", "top_k", "top_p"):
        if options.get(name) is not None:
            refuse(f"sampling ({name}, --{name.replace('_', '-')})")
    if options.get("mbr"):
        refuse("minimum Bayes risk decoding (mbr, --mbr)")
    if options.get("patience") == 0:
        refuse("the exact rule for stopping (--patience 0)")
    if (options.get("precision") or "auto") not in _TYPES:
        refuse(f"--precision {options['precision']}")


class CTranslate2Engine:
    def __init__(
        self, folder: Path, vocabulary: Vocabulary, precision: str, shortlist: bool
    ) -> None:
        ctranslate2 = library.load("--engine ctranslate2")
        cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
        threads = min(_MOST_THREADS_A_BATCH, max(1, (cores or 1) // 2))
        # At least two batches run at once, so a server's short requests pass its long ones.
        self._at_once = max(2, (cores or 1) // threads)
        self._translator = ctranslate2.Translator(
            str(folder),
            compute_type=_TYPES[precision],
            inter_threads=self._at_once,
            intra_threads=threads,
        )
        self._vocabulary, self._pieces, self._shortlist = vocabulary, vocabulary.pieces(), shortlist

    def decode(
        self,
        sources: Sequence[Ids],
        config: DecodeConfig,
        keep: int = 1,
        prefixes: Sequence[Ids] | None = None,
        seeds: Any = None,
        avoid: int = -1,
        terms: Any = None,
        first: int | None = None,
    ) -> list[list[Output]]:
        """`avoid` can only be the unknown piece. The translator refuses seeds and terms earlier."""
        starts = prefixes or [() if first is None else (first,)] * len(sources)
        both = zip(sources, starts, strict=True)
        limits = [min(1 + max(map(len, x)) + config.extra_length, POSITIONS) for x in both]
        enough = max(keep, math.ceil((config.patience or 1) * config.beam))

        def run(group: Group) -> Iterator[tuple[int, list[Output]]]:
            results = self._translator.translate_batch(
                self._spelled(sources, group),
                self._spelled(starts, group) if any(starts) else None,
                beam_size=config.beam,
                patience=enough / config.beam,
                num_hypotheses=min(enough, config.beam),
                length_penalty=config.alpha,
                no_repeat_ngram_size=config.no_repeat,
                disable_unk=avoid >= 0,
                use_vmap=self._shortlist and not prefixes,
                max_input_length=0,
                min_decoding_length=0,
                max_decoding_length=group.length,
                return_scores=True,
                return_end_token=True,
            )
            for index, result in zip(group.chosen, results, strict=True):
                found = zip(result.hypotheses, result.scores, strict=True)
                outputs = [self._output(*x, limits[index], config.alpha) for x in found]
                yield index, sorted(outputs, key=lambda output: -output.score)

        return in_order(run, _groups(limits, config.batch_size), "Translating", self._at_once)

    def force(self, pairs: Sequence[tuple[Ids, Ids]], size: int | None) -> list[Forced]:
        """Teacher forcing. The engine gives attention only in a search, so it makes one too."""
        sources, targets = [source for source, _ in pairs], [target for _, target in pairs]

        def run(group: Group) -> Iterator[tuple[int, Forced]]:
            sides = self._spelled(sources, group), self._spelled(targets, group)
            scored = self._translator.score_batch(*sides, max_input_length=0)
            searched = self._translator.translate_batch(
                *sides,
                beam_size=1,
                max_input_length=0,
                max_decoding_length=group.length,
                return_attention=True,
            )
            for index, scores, found in zip(group.chosen, scored, searched, strict=True):
                m, n = map(len, pairs[index])
                alignment = np.zeros((n + 1, m + 1), np.float32)
                alignment[:n, :m] = np.reshape(found.attention[0][:n], (n, m))
                log_probs = np.array(scores.log_probs, np.float32)
                yield index, Forced(log_probs, alignment, {})  # type: ignore[arg-type]

        lengths = [1 + len(target) for target in targets]
        return in_order(run, _groups(lengths, size), "Scoring", self._at_once)

    def _spelled(self, sentences: Sequence[Ids], group: Group) -> list[list[str]]:
        return [[self._pieces[token] for token in sentences[index]] for index in group.chosen]

    def _output(self, pieces: list[str], score: float, limit: int, alpha: float) -> Output:
        """The engine divides by n^α. Its finished outputs are ranked again by our penalty."""
        ids = self._vocabulary.ids_of(pieces)
        log_prob = score * len(pieces) ** alpha
        return Output(ids[: limit - 1], log_prob / length_penalty(len(pieces), alpha))  # type: ignore[arg-type]


def _groups(lengths: list[int], size: int | None) -> list[Group]:
    """Sentences of like length go together, the longest first."""
    size = _SIZE_BETWEEN_PAUSES if on_pause.get() else size or USUAL_SIZE
    order = sorted(range(len(lengths)), key=lambda index: -lengths[index])
    batches = (order[start : start + size] for start in range(0, len(order), size))
    return [Group(chosen, len(chosen), lengths[chosen[0]]) for chosen in batches]
