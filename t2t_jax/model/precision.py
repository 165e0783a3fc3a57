"""What `float32`, `bfloat16` and `float16` mean.

The model rounds its embeddings to the chosen type, and every later activation has the type of its
input. Products add up in float32. Weights, the statistics of norms, attention's scores, the softmax
and the loss are float32 in every precision.
"""

from typing import Any, Literal

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

Precision = Literal["float32", "bfloat16", "float16"]
Operand = Float[Array, "..."]


def product(spec: str, a: Operand, b: Operand) -> Operand:
    """`jnp.einsum` of two arrays, in 16 bits if either of them is."""
    if short := _short_type(a, b):
        return jnp.einsum(spec, a.astype(short), b.astype(short))
    # At the default precision, TPUs and recent GPUs round float32 operands.
    return jnp.einsum(spec, a, b, precision=jax.lax.Precision.HIGHEST)


def unrounded_product(spec: str, a: Operand, b: Operand) -> Operand:
    """The same product, with its float32 sums returned as they are."""
    if short := _short_type(a, b):
        return _unrounded(spec, short, a.astype(jnp.float32), b.astype(jnp.float32))
    return product(spec, a, b)


@jax.custom_jvp
def add_bias(x: Float[Array, "n width"], bias: Float[Array, " width"]) -> Float[Array, "n width"]:
    """In the type of `x`."""
    return x + bias.astype(x.dtype)


# The bias's tangent is spread over the rows before it is rounded, so that the backward pass, which
# runs this in reverse, sums over the rows in float32.
add_bias.defjvps(
    lambda dx, *_: dx, lambda dbias, y, *_: jnp.broadcast_to(dbias, y.shape).astype(y.dtype)
)


def _short_type(a: Operand, b: Operand) -> str | None:
    return next((x.dtype.name for x in (a, b) if x.dtype.itemsize == 2), None)


def _of_rounded(spec: str, short: str, a: Operand, b: Operand) -> Operand:
    return jnp.einsum(spec, a.astype(short), b.astype(short), preferred_element_type=jnp.float32)


def _forward(spec: str, short: str, a: Operand, b: Operand) -> tuple[Operand, Any]:
    operands = a.astype(short), b.astype(short)
    return _of_rounded(spec, short, *operands), operands


def _backward(spec: str, short: str, operands: Any, gradient: Operand) -> tuple[Operand, Operand]:
    a, b, out = spec.replace("->", ",").split(",")
    return (
        _of_rounded(f"{out},{b}->{a}", short, gradient, operands[1]),
        _of_rounded(f"{a},{out}->{b}", short, operands[0], gradient),
    )


# Left to itself, the backward pass would multiply float32 gradients, at half the speed or less.
_unrounded = jax.custom_vjp(_of_rounded, nondiff_argnums=(0, 1))
_unrounded.defvjp(_forward, _backward)
