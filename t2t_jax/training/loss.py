"""Cross-entropy with label smoothing (section 5.4)."""

import functools

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, Int

_Saved = tuple[Float[Array, "*n vocab"], Float[Array, "*n 1"], Int[Array, "*n"]]


def _forward(
    logits: Float[Array, "*n vocab"], targets: Int[Array, "*n"], smoothing: float
) -> tuple[Float[Array, "*n"], _Saved]:
    top = logits.max(axis=-1, keepdims=True)
    weights = jnp.exp(logits - top)
    total = weights.sum(axis=-1, keepdims=True)
    correct = jnp.take_along_axis(logits, targets[..., None], axis=-1)[..., 0]
    expected = (1 - smoothing) * correct + smoothing * logits.mean(axis=-1)
    return (top + jnp.log(total))[..., 0] - expected, (weights, total, targets)


def _backward(
    smoothing: float, saved: _Saved, gradient: Float[Array, "*n"]
) -> tuple[Float[Array, "*n vocab"], None]:
    """Predicted less wanted probabilities: one pass over the logits, not autodiff's several."""
    weights, total, targets = saved
    vocab = weights.shape[-1]
    wanted = smoothing / vocab + (1 - smoothing) * (jnp.arange(vocab) == targets[..., None])
    return gradient[..., None] * (weights * (1 / total) - wanted), None


@functools.partial(jax.custom_vjp, nondiff_argnums=(2,))
def cross_entropy(
    logits: Float[Array, "*n vocab"], targets: Int[Array, "*n"], smoothing: float
) -> Float[Array, "*n"]:
    """(1 - ε)·H(target, p) + ε·H(uniform, p) for each token."""
    return _forward(logits, targets, smoothing)[0]


cross_entropy.defvjp(_forward, _backward)
