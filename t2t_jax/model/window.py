"""Restricted self-attention (section 4) at a cost of O(n·r).

The sequence is cut into blocks of r. The queries of a block meet only the keys of that block and
its two neighbours, which include every key within r of them.
"""

import jax.numpy as jnp
from jaxtyping import Array, Shaped


def saves_work(length: int, window: int) -> bool:
    return length > 3 * window


def blocks(x: Shaped[Array, "..."], size: int, axis: int) -> Shaped[Array, "..."]:
    """Splits `axis` into (blocks, size), padding its end with zeros."""
    x = _pad(x, axis, 0, -x.shape[axis] % size)
    return x.reshape(*x.shape[:axis], -1, size, *x.shape[axis + 1 :])


def neighbourhoods(x: Shaped[Array, "..."], size: int, axis: int) -> Shaped[Array, "..."]:
    """Splits `axis` into (blocks, 3 × size): each block between its two neighbours."""
    padded = _pad(blocks(x, size, axis), axis, 1, 1)
    count = padded.shape[axis] - 2
    shifted = [padded[(slice(None),) * axis + (slice(i, i + count),)] for i in range(3)]
    return jnp.concatenate(shifted, axis=axis + 1)


def _pad(x: Shaped[Array, "..."], axis: int, before: int, after: int) -> Shaped[Array, "..."]:
    return jnp.pad(x, [(before, after) if i == axis else (0, 0) for i in range(x.ndim)])
