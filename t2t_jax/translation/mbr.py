"""Minimum Bayes risk decoding (Eikema and Aziz, 2020): the sample most like all the others wins."""

import dataclasses
from collections.abc import Sequence

import fastchrf

from t2t_jax.config import DecodeConfig

# Label smoothing leaves probability on every piece, so plain samples would mostly be nonsense.
_TEMPERATURE, _TOP_K = 0.7, 8


def sampling(config: DecodeConfig) -> DecodeConfig:
    """How candidates are drawn, unless the settings say so themselves."""
    if not config.mbr or any((config.temperature, config.top_k, config.top_p)):
        return config
    return dataclasses.replace(config, temperature=_TEMPERATURE, top_k=_TOP_K)


def utilities(candidates: Sequence[str]) -> list[float]:
    """The mean chrF of each against all. A text that was drawn twice counts twice."""
    distinct = list(dict.fromkeys(candidates))
    [scores] = fastchrf.pairwise_chrf([distinct], [list(candidates)])
    means = {text: sum(row) / len(row) for text, row in zip(distinct, scores, strict=True)}
    return [means[text] for text in candidates]
