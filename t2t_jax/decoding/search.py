"""Greedy and beam search (section 6.1), jitted whole.

Search knows no model. It calls `step(cache, tokens, parents)`, which says that beam i is now the
earlier beam `parents[i]` followed by `tokens[i]`, and gets the next token's log-probabilities. The
first call has no token yet and passes zeros.
"""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, Int, Shaped

LogProbs = Float[Array, "rows beams vocab"]
Step = Callable[[Any, Int[Array, "rows beams"], Int[Array, "rows beams"]], tuple[LogProbs, Any]]
# Edits log-probabilities, given the tokens so far and the position to fill: bans, prefixes.
Edit = Callable[[LogProbs, Int[Array, "rows beams length"], Int[Array, ""]], LogProbs]
_GROUP = 128


class Stages(NamedTuple):
    """The same search as three loops, which cost more to compile and less to run.

    The first has a short cache, the second the whole, and the third only the last rows to finish.
    For that, each array of the cache must be a scalar or have rows as its first axis.
    """

    short: int  # Tokens that the cache has room for at the start.
    grow: Callable[[Any], Any]
    stragglers: int


class Search(NamedTuple):
    beam: int
    alpha: float
    length: int  # Room for tokens. No limit may be larger.
    eos: int
    edit: Edit | None = None
    stages: Stages | None = None
    keep: int = 1  # The search goes on until this many hypotheses are sure.
    draw: Callable[..., Int[Array, "rows 1"]] | None = None  # With beam 1, in place of the best.


class Hypotheses(NamedTuple):
    tokens: Int[Array, "rows beams length"]  # Whatever follows the end token means nothing.
    scores: Float[Array, "rows beams"]  # Best first; -inf where there is no hypothesis.


class _State(NamedTuple):
    position: Int[Array, ""]
    limits: Int[Array, " rows"]
    cache: Any
    parents: Int[Array, "rows beams"]
    live: Hypotheses  # Scored by log-probability.
    finished: Hypotheses  # Scored by log-probability over length penalty.


def length_penalty(length: Int[Array, "*n"], alpha: float) -> Float[Array, "*n"]:
    """Divisor that keeps beam search from preferring short output (Wu et al., 2016)."""
    return ((5.0 + length) / 6.0) ** alpha


def search(step: Step, cache: Any, limits: Int[Array, " rows"], how: Search) -> Hypotheses:
    """The best outputs of at most `limits` tokens, the end token included. 0 skips a row."""
    rows = len(limits)
    extend = functools.partial(_extend_greedy if how.beam == 1 else _extend_beams, step, how)

    def can_improve(s: _State) -> Bool[Array, " rows"]:
        # Log-probabilities only fall, so a live beam does best if it gets to its limit for free.
        best_possible = s.live.scores[:, 0] / length_penalty(s.limits, how.alpha)
        return (best_possible > s.finished.scores[:, how.keep - 1]) & (s.position < s.limits)

    def run(s: _State, until: int, rows_left: int) -> _State:
        return jax.lax.while_loop(
            lambda s: (can_improve(s).sum() > rows_left) & (s.position < until), extend, s
        )

    tokens = jnp.zeros((rows, how.beam, how.length), jnp.int32)
    none = jnp.full((rows, how.beam), -jnp.inf, jnp.float32)
    # One live beam to start with; more would be copies of it.
    live, finished = Hypotheses(tokens, none.at[:, 0].set(0)), Hypotheses(tokens, none)
    s = _State(jnp.int32(0), limits, cache, jnp.zeros_like(none, jnp.int32), live, finished)
    if not how.stages:
        return run(s, how.length, 0).finished

    short, grow, stragglers = how.stages
    s = run(s, short, stragglers)
    s = run(s._replace(cache=grow(s.cache)), how.length, stragglers)
    kept = jnp.argsort(~can_improve(s))[:stragglers]
    last = run(jax.tree.map(lambda x: x[kept] if x.ndim else x, s), how.length, 0)
    return jax.tree.map(lambda all_, some: all_.at[kept].set(some), s.finished, last.finished)


def _next_log_probs(step: Step, how: Search, s: _State) -> tuple[LogProbs, Any]:
    log_probs, cache = step(s.cache, s.live.tokens[:, :, jnp.maximum(s.position - 1, 0)], s.parents)
    if how.edit:
        log_probs = how.edit(log_probs, s.live.tokens, s.position)
    must_end = (s.position + 1 >= s.limits)[:, None, None]
    goes_on = jnp.arange(log_probs.shape[-1]) != how.eos
    return jnp.where(must_end & goes_on, -jnp.inf, log_probs), cache


def _extend_greedy(step: Step, how: Search, s: _State) -> _State:
    log_probs, cache = _next_log_probs(step, how, s)
    if how.draw:
        token = how.draw(log_probs, position=s.position)
        log_prob = jnp.take_along_axis(log_probs, token[..., None], axis=-1)[..., 0]
    else:
        log_prob, token = (x[..., 0] for x in _top_k(log_probs, 1))
    tokens, scores = s.live.tokens.at[:, :, s.position].set(token), s.live.scores + log_prob
    ends = token == how.eos
    ended = jnp.where(ends, scores / length_penalty(s.position + 1, how.alpha), -jnp.inf)
    live = Hypotheses(tokens, jnp.where(ends, -jnp.inf, scores))
    finished = Hypotheses(tokens, jnp.maximum(s.finished.scores, ended))
    return _State(s.position + 1, s.limits, cache, s.parents, live, finished)


def _extend_beams(step: Step, how: Search, s: _State) -> _State:
    log_probs, cache = _next_log_probs(step, how, s)
    # Each beam ends in at most one way, so of 2K candidates at least K go on.
    scores, parents, token = _best_extensions(s.live.scores, log_probs, 2 * how.beam)
    tokens = _take(s.live.tokens, parents).at[:, :, s.position].set(token)
    ends = token == how.eos

    live_scores, live = jax.lax.top_k(jnp.where(ends, -jnp.inf, scores), how.beam)
    ended = jnp.where(ends, scores / length_penalty(s.position + 1, how.alpha), -jnp.inf)
    finished_scores, finished = jax.lax.top_k(jnp.hstack([s.finished.scores, ended]), how.beam)
    return _State(
        s.position + 1,
        s.limits,
        cache,
        _take(parents, live),
        Hypotheses(_take(tokens, live), live_scores),
        Hypotheses(_take(jnp.hstack([s.finished.tokens, tokens]), finished), finished_scores),
    )


def _best_extensions(
    scores: Float[Array, "rows beams"], log_probs: LogProbs, count: int
) -> tuple[Float[Array, "rows count"], Int[Array, "rows count"], Int[Array, "rows count"]]:
    """Scores, parent beams and tokens. The best of all are among the best of each beam."""
    rows, each = len(scores), min(count, log_probs.shape[-1])
    best, tokens = _top_k(log_probs, each)
    scores, chosen = jax.lax.top_k((scores[..., None] + best).reshape(rows, -1), count)
    return scores, chosen // each, _take(tokens.reshape(rows, -1), chosen)


def _top_k(x: LogProbs, k: int) -> tuple[Float[Array, "rows beams k"], Int[Array, "rows beams k"]]:
    """The k best lie in the k groups with the best maxima, and a maximum is far cheaper."""
    # On a CPU, XLA has a fast top-k for matrices alone, and sorts anything else.
    flat = x.reshape(-1, x.shape[-1])
    if x.shape[-1] < 4 * k * _GROUP:
        values, indices = jax.lax.top_k(flat, k)
    else:
        flat = jnp.pad(flat, ((0, 0), (0, -x.shape[-1] % _GROUP)), constant_values=-jnp.inf)
        groups = flat.reshape(len(flat), -1, _GROUP)
        _, best = jax.lax.top_k(groups.max(axis=-1), k)
        values, within = jax.lax.top_k(_take(groups, best).reshape(len(flat), -1), k)
        indices = _take(best, within // _GROUP) * _GROUP + within % _GROUP
    return values.reshape(*x.shape[:2], k), indices.reshape(*x.shape[:2], k)


def _take(
    x: Shaped[Array, "rows n *rest"], chosen: Int[Array, "rows k"]
) -> Shaped[Array, "rows k *rest"]:
    return x[jnp.arange(len(x))[:, None], chosen]
