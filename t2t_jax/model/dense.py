"""Every matrix product of the model, so that precision is decided in one place.

Only the operands of products are ever bfloat16. Weights, sums, residuals, norms, the softmax and
the loss stay float32.
"""

import functools
import math
from typing import Literal

import flax.linen as nn
import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

Precision = Literal["float32", "bfloat16"]
_Operands = tuple[Float[Array, "..."], Float[Array, "..."]]


def product(
    spec: str, a: Float[Array, "..."], b: Float[Array, "..."], precision: Precision
) -> Float[Array, "..."]:
    """`jnp.einsum` of two arrays, accumulated and returned in float32."""
    if precision == "bfloat16":
        return _bfloat16_product(spec, a, b)
    # At the default precision, TPUs and recent GPUs round float32 operands.
    return jnp.einsum(spec, a, b, precision=jax.lax.Precision.HIGHEST)


def _rounded(spec: str, a: Float[Array, "..."], b: Float[Array, "..."]) -> Float[Array, "..."]:
    a, b = a.astype(jnp.bfloat16), b.astype(jnp.bfloat16)
    return jnp.einsum(spec, a, b, preferred_element_type=jnp.float32)


def _forward(
    spec: str, a: Float[Array, "..."], b: Float[Array, "..."]
) -> tuple[Float[Array, "..."], _Operands]:
    operands = a.astype(jnp.bfloat16), b.astype(jnp.bfloat16)
    return _rounded(spec, *operands), operands


def _backward(spec: str, operands: _Operands, gradient: Float[Array, "..."]) -> _Operands:
    a, b, out = spec.replace("->", ",").split(",")
    return (
        _rounded(f"{out},{b}->{a}", gradient, operands[1]),
        _rounded(f"{a},{out}->{b}", operands[0], gradient),
    )


# Left to itself, the backward pass would multiply float32 gradients, at half the speed or less.
_bfloat16_product = jax.custom_vjp(_rounded, nondiff_argnums=(0,))
_bfloat16_product.defvjp(_forward, _backward)


def kept_on_cpu(x: Float[Array, "*n"]) -> Float[Array, "*n"]:
    """Stops XLA from folding a transposition into a product, where its CPU kernel is slower."""
    return jax.lax.platform_dependent(x, cpu=jax.lax.optimization_barrier, default=lambda x: x)


@jax.custom_jvp
def _float32_projection(x: Float[Array, "n i"], kernel: Float[Array, "i o"]) -> Float[Array, "n o"]:
    return product("ni,io->no", x, kernel, "float32")


@_float32_projection.defjvp
def _(primals: _Operands, tangents: _Operands) -> _Operands:
    # XLA's fast CPU kernel cannot sum over the rows of its left operand, as the kernel's gradient
    # does. So it gets a transposed copy.
    (x, kernel), (dx, dkernel) = primals, tangents
    columns = kept_on_cpu(x.T)
    tangent = product("ni,io->no", dx, kernel, "float32")
    tangent += product("in,io->no", columns, dkernel, "float32")
    return _float32_projection(x, kernel), tangent


def dense(
    x: Float[Array, "*n inputs"], kernel: Float[Array, "inputs outputs"], precision: Precision
) -> Float[Array, "*n outputs"]:
    flat = x.reshape(-1, x.shape[-1])
    if precision == "float32":
        return _float32_projection(flat, kernel).reshape(*x.shape[:-1], -1)
    return product("ni,io->no", flat, kernel, precision).reshape(*x.shape[:-1], -1)


class Dense(nn.Module):
    """A projection with Glorot-uniform weights."""

    outputs: int
    precision: Precision
    use_bias: bool = False
    fan_out: int | None = None  # Of the wider matrix that this one is drawn as a part of.

    @nn.compact
    def __call__(self, x: Float[Array, "*n inputs"]) -> Float[Array, "*n outputs"]:
        limit = math.sqrt(6 / (x.shape[-1] + (self.fan_out or self.outputs)))
        glorot = functools.partial(jax.random.uniform, minval=-limit, maxval=limit)
        y = dense(x, self.param("kernel", glorot, (x.shape[-1], self.outputs)), self.precision)
        return (
            y + self.param("bias", nn.initializers.zeros, (self.outputs,)) if self.use_bias else y
        )
