"""A fast twin of `jax.nn.logsumexp`, for the vocabulary's long axis."""

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

Partial = tuple[Array, Array]  # A maximum, and the sum of exp(x - maximum).


def log_sum_exp(x: Float[Array, "*n vocab"]) -> Float[Array, "*n 1"]:
    return jax.lax.platform_dependent(x, cuda=in_one_pass, default=in_two_passes)


def in_two_passes(x: Float[Array, "*n vocab"]) -> Float[Array, "*n 1"]:
    top = x.max(axis=-1, keepdims=True)
    return top + jnp.log(jnp.exp(x - top).sum(axis=-1, keepdims=True))


def in_one_pass(x: Float[Array, "*n vocab"]) -> Float[Array, "*n 1"]:
    """A GPU has arithmetic to spare, and the logits are the largest array that a step reads."""

    def joined(a: Partial, b: Partial) -> Partial:
        top = jnp.maximum(a[0], b[0])
        return top, a[1] * jnp.exp(a[0] - top) + b[1] * jnp.exp(b[0] - top)

    lowest = jnp.finfo(x.dtype).min  # With -inf in its place, two banned pieces would give NaN.
    each, none = (jnp.maximum(x, lowest), jnp.ones_like(x)), (lowest, jnp.zeros((), x.dtype))
    top, total = jax.lax.reduce(each, none, joined, [x.ndim - 1])
    return (top + jnp.log(total))[..., None]
