"""Greedy and beam search (section 6.1), each one jitted loop.

Search knows no model. It calls `step(cache, tokens, parents)`, which says that beam i is now the
earlier beam `parents[i]` followed by `tokens[i]`, and gets the next token's log-probabilities. The
first call has no token yet and passes zeros.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, Int, Shaped

LogProbs = Float[Array, "rows beams vocab"]
Step = Callable[[Any, Int[Array, "rows beams"], Int[Array, "rows beams"]], tuple[LogProbs, Any]]
# Edits log-probabilities, given the tokens so far and the position to fill: bans, prefixes.
Edit = Callable[[LogProbs, Int[Array, "rows beams length"], Int[Array, ""]], LogProbs]


class Search(NamedTuple):
    beam: int
    alpha: float
    length: int  # Room for tokens. No limit may be larger.
    eos: int
    edit: Edit | None = None


class Hypotheses(NamedTuple):
    tokens: Int[Array, "rows beams length"]  # Whatever follows the end token means nothing.
    scores: Float[Array, "rows beams"]  # Best first; -inf where there is no hypothesis.


def length_penalty(length: Int[Array, "*n"], alpha: float) -> Float[Array, "*n"]:
    """Divisor that keeps beam search from preferring short output (Wu et al., 2016)."""
    return ((5.0 + length) / 6.0) ** alpha


def search(step: Step, cache: Any, limits: Int[Array, " rows"], how: Search) -> Hypotheses:
    """The best outputs of at most `limits` tokens, the end token included. 0 skips a row."""
    return (greedy_search if how.beam == 1 else beam_search)(step, cache, limits, how)


def _next_log_probs(
    step: Step,
    cache: Any,
    tokens: Int[Array, "rows beams length"],
    parents: Int[Array, "rows beams"],
    position: Int[Array, ""],
    limits: Int[Array, " rows"],
    how: Search,
) -> tuple[LogProbs, Any]:
    log_probs, cache = step(cache, tokens[:, :, jnp.maximum(position - 1, 0)], parents)
    if how.edit:
        log_probs = how.edit(log_probs, tokens, position)
    must_end = (position + 1 >= limits)[:, None, None]
    goes_on = jnp.arange(log_probs.shape[-1]) != how.eos
    return jnp.where(must_end & goes_on, -jnp.inf, log_probs), cache


class _Greedy(NamedTuple):
    position: Int[Array, ""]
    cache: Any
    tokens: Int[Array, "rows 1 length"]
    log_prob: Float[Array, "rows 1"]
    length: Int[Array, "rows 1"]
    live: Bool[Array, "rows 1"]


def greedy_search(step: Step, cache: Any, limits: Int[Array, " rows"], how: Search) -> Hypotheses:
    zeros = jnp.zeros((len(limits), 1), jnp.int32)

    def extend(s: _Greedy) -> _Greedy:
        log_probs, cache = _next_log_probs(step, s.cache, s.tokens, zeros, s.position, limits, how)
        log_prob, token = (x[..., 0] for x in _top_k(log_probs, 1))
        return _Greedy(
            s.position + 1,
            cache,
            s.tokens.at[:, :, s.position].set(token),
            s.log_prob + jnp.where(s.live, log_prob, 0),
            s.length + s.live,
            s.live & (token != how.eos) & (s.position + 1 < limits[:, None]),
        )

    tokens = jnp.zeros((len(limits), 1, how.length), jnp.int32)
    start = _Greedy(jnp.int32(0), cache, tokens, jnp.zeros(zeros.shape), zeros, limits[:, None] > 0)
    end = jax.lax.while_loop(lambda s: s.live.any(), extend, start)
    return Hypotheses(end.tokens, end.log_prob / length_penalty(end.length, how.alpha))


class _Beams(NamedTuple):
    position: Int[Array, ""]
    cache: Any
    parents: Int[Array, "rows beams"]
    live: Hypotheses  # Scored by log-probability.
    finished: Hypotheses  # Scored by log-probability over length penalty.


def beam_search(step: Step, cache: Any, limits: Int[Array, " rows"], how: Search) -> Hypotheses:
    rows, beam = len(limits), how.beam

    def can_improve(s: _Beams) -> Bool[Array, ""]:
        # Log-probabilities only fall, so a live beam does best if it gets to its limit for free.
        best_possible = s.live.scores[:, 0] / length_penalty(limits, how.alpha)
        return ((best_possible > s.finished.scores[:, 0]) & (s.position < limits)).any()

    def extend(s: _Beams) -> _Beams:
        log_probs, cache = _next_log_probs(
            step, s.cache, s.live.tokens, s.parents, s.position, limits, how
        )
        # Each beam ends in at most one way, so of 2K candidates at least K go on.
        scores, parents, token = _best_extensions(s.live.scores, log_probs, 2 * beam)
        tokens = _take(s.live.tokens, parents).at[:, :, s.position].set(token)
        ends = token == how.eos

        live_scores, live = jax.lax.top_k(jnp.where(ends, -jnp.inf, scores), beam)
        ended = jnp.where(ends, scores / length_penalty(s.position + 1, how.alpha), -jnp.inf)
        finished_scores, finished = jax.lax.top_k(jnp.hstack([s.finished.scores, ended]), beam)
        return _Beams(
            s.position + 1,
            cache,
            _take(parents, live),
            Hypotheses(_take(tokens, live), live_scores),
            Hypotheses(_take(jnp.hstack([s.finished.tokens, tokens]), finished), finished_scores),
        )

    tokens = jnp.zeros((rows, beam, how.length), jnp.int32)
    none = jnp.full((rows, beam), -jnp.inf, jnp.float32)
    # One live beam to start with; more would be copies of it.
    live, finished = Hypotheses(tokens, none.at[:, 0].set(0)), Hypotheses(tokens, none)
    start = _Beams(jnp.int32(0), cache, jnp.zeros((rows, beam), jnp.int32), live, finished)
    return jax.lax.while_loop(can_improve, extend, start).finished


def _best_extensions(
    scores: Float[Array, "rows beams"], log_probs: LogProbs, count: int
) -> tuple[Float[Array, "rows count"], Int[Array, "rows count"], Int[Array, "rows count"]]:
    """Scores, parent beams and tokens. The best of all are among the best of each beam."""
    rows, each = len(scores), min(count, log_probs.shape[-1])
    best, tokens = _top_k(log_probs, each)
    scores, chosen = jax.lax.top_k((scores[..., None] + best).reshape(rows, -1), count)
    return scores, chosen // each, _take(tokens.reshape(rows, -1), chosen)


def _top_k(x: LogProbs, k: int) -> tuple[Float[Array, "rows beams k"], Int[Array, "rows beams k"]]:
    # On a CPU, XLA has a fast top-k for matrices alone, and sorts anything else.
    values, indices = jax.lax.top_k(x.reshape(-1, x.shape[-1]), k)
    return values.reshape(*x.shape[:2], k), indices.reshape(*x.shape[:2], k)


def _take(
    x: Shaped[Array, "rows n *rest"], chosen: Int[Array, "rows k"]
) -> Shaped[Array, "rows k *rest"]:
    return x[jnp.arange(len(x))[:, None], chosen]
