"""What steers a search: bans, a forced prefix, no repeats, and sampling."""

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int, UInt32

from t2t_jax.config import DecodeConfig
from t2t_jax.data.tokens import AnyArray
from t2t_jax.decoding.search import LogProbs, penalty


def ban(
    log_probs: LogProbs, ids: Int[Array, " vocab"], banned: tuple[int, ...], also: Int[AnyArray, ""]
) -> LogProbs:
    """`ids` has the piece that each column stands for."""
    is_banned = np.isin(np.arange(max(banned, default=0) + 2), banned)
    return log_probs + penalty(jnp.take(is_banned, ids, mode="clip") | (ids == also))


def force(edited: LogProbs, log_probs: LogProbs, wanted: Int[Array, " rows"]) -> LogProbs:
    """Leaves a row its `wanted` token alone, at the model's own probability. -1 wants none."""
    token = wanted[:, None, None]
    only = jnp.where(jnp.arange(log_probs.shape[-1]) == token, log_probs, -jnp.inf)
    return jnp.where(token >= 0, only, edited)


def ban_repeats(
    log_probs: LogProbs,
    tokens: Int[Array, "rows beams length"],
    position: Int[Array, " rows"],
    n: int,
) -> LogProbs:
    """Bans each token that has already followed the last n - 1."""
    rows, beams, length = tokens.shape
    places, position = jnp.arange(length), jnp.reshape(position, (-1, 1, 1))
    same = jnp.broadcast_to((n - 1 <= places) & (places < position), tokens.shape)
    for back in range(1, n):
        earlier = jnp.take_along_axis(tokens, position - back, axis=-1)
        same &= jnp.roll(tokens, back, axis=-1) == earlier
    row, beam = np.indices((rows, beams))[..., None]
    return log_probs.at[row, beam, tokens].min(jnp.where(same, -jnp.inf, 0))


def draw(
    log_probs: LogProbs,
    seeds: UInt32[Array, "rows 2"],
    position: Int[Array, " rows"],
    how: DecodeConfig,
) -> Int[Array, "rows beams"]:
    """A token by temperature, then top-k, then top-p. A row's draw depends on its seed alone."""
    logits = log_probs / (how.temperature or 1.0)
    if how.top_k or how.top_p:
        logits = jnp.where(logits >= _least_kept(logits, how), logits, -jnp.inf)

    def of_row(
        seed: UInt32[Array, " 2"], at: Int[Array, ""], own: Float[Array, "beams vocab"]
    ) -> Int[Array, " beams"]:
        key = jax.random.wrap_key_data(seed, impl="threefry2x32")
        return jax.random.categorical(jax.random.fold_in(key, at), own)

    return jax.vmap(of_row)(seeds, jnp.broadcast_to(position, len(seeds)), logits)


def _least_kept(logits: LogProbs, how: DecodeConfig) -> Float[Array, "rows beams 1"]:
    vocab = logits.shape[-1]
    best, _ = jax.lax.top_k(logits.reshape(-1, vocab), min(how.top_k or vocab, vocab))
    if how.top_p:
        p = jax.nn.softmax(best)
        best = jnp.where(p.cumsum(axis=-1) - p < how.top_p, best, jnp.inf)
    return best.min(axis=-1).reshape(*logits.shape[:2], 1)
