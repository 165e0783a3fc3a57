"""Equation 1 as one cuDNN kernel, which never writes the scores to memory."""

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

from t2t_jax.model.dense import Precision
from t2t_jax.model.masks import Bias


def fused_attention(
    queries: Float[Array, "rows heads q d"],
    keys: Float[Array, "rows heads k d"],
    values: Float[Array, "rows heads k d"],
    bias: Bias,
    precision: Precision,
    scale: float | None,
) -> Float[Array, "rows heads q d"]:
    """cuDNN knows no segments, so a packed row's whole mask goes in.

    It needs a GPU, bfloat16 and even lengths. Anywhere else XLA answers the same call.
    """
    even = queries.shape[2] % 2 == keys.shape[2] % 2 == 0
    cudnn = jax.default_backend() == "gpu" and precision == "bfloat16" and even
    q, k, v = (x.swapaxes(1, 2).astype(precision) for x in (queries, keys, values))
    with jax.default_matmul_precision("highest" if precision == "float32" else None):
        heads = jax.nn.dot_product_attention(
            q, k, v, mask=bias == 0, scale=scale, implementation="cudnn" if cudnn else "xla"
        )
    return heads.swapaxes(1, 2).astype(jnp.float32)
