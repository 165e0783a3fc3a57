"""Scaled dot-product attention and multi-head attention (section 3.2)."""

import functools
from collections.abc import Callable
from typing import NamedTuple

import flax.linen as nn
import jax
from jaxtyping import Array, Float, Int

from t2t_jax.config import ModelConfig
from t2t_jax.model import window
from t2t_jax.model.dense import Dense, Precision, kept_on_cpu, product
from t2t_jax.model.dropout import Dropout, Noise
from t2t_jax.model.fused import fused_attention
from t2t_jax.model.masks import Bias
from t2t_jax.model.positions import rotate

_FEW_QUERIES = 8


class KeysValues(NamedTuple):
    keys: Float[Array, "rows heads k d_k"]
    values: Float[Array, "rows heads k d_v"]


def scaled_dot_product_attention(
    queries: Float[Array, "*n q d_k"],
    keys: Float[Array, "*n k d_k"],
    values: Float[Array, "*n k d_v"],
    bias: Float[Array, "*#n q k"],
    precision: Precision,
    dropout: Callable[[Array], Array] = lambda weights: weights,
    scale: float | None = None,
) -> Float[Array, "*n q d_v"]:
    """Equation 1: softmax(QKᵀ / √d_k) V."""
    queries *= scale or queries.shape[-1] ** -0.5
    if queries.shape[-2] <= _FEW_QUERIES:
        # A CPU repacks the right operand of each product. In decoding, that must not be the cache.
        scores = kept_on_cpu(product("...kd,...qd->...kq", keys, queries, precision)).mT
    else:
        scores = product("...qd,...kd->...qk", queries, keys, precision)
    weights = dropout(jax.nn.softmax(scores + bias))
    return product("...qk,...kd->...qd", weights, values, precision)


class MultiHeadAttention(nn.Module):
    """Keys and values are projected in a step of their own, so that decoding can keep them."""

    config: ModelConfig
    precision: Precision

    def setup(self) -> None:
        c = self.config
        # The paper's code draws Q, K and V as one matrix, which makes each of them smaller.
        fused = c.heads * (2 * c.key_width + c.value_width)
        linear = functools.partial(Dense, precision=self.precision, use_bias=c.attention_bias)
        self.query = linear(c.heads * c.key_width, fan_out=fused)
        self.key = linear(c.heads * c.key_width, fan_out=fused)
        self.value = linear(c.heads * c.value_width, fan_out=fused)
        self.output = linear(c.d_model)
        self.dropout = Dropout(c.attention_dropout)

    def keys_values(
        self, x: Float[Array, "rows k d_model"], positions: Int[Array, "rows k"] | None = None
    ) -> KeysValues:
        return KeysValues(self._heads(self.key(x), positions), self._heads(self.value(x), None))

    def __call__(
        self,
        x: Float[Array, "rows q d_model"],
        memory: KeysValues,
        bias: Bias,
        noise: Noise,
        positions: Int[Array, "rows q"] | None = None,
    ) -> Float[Array, "rows q d_model"]:
        """Only self-attention has `positions`: those of two sentences cannot be compared."""
        rows, length, _ = x.shape
        queries, (keys, values) = self._heads(self.query(x), positions), memory
        if bias.ndim > queries.ndim:  # The bias comes in blocks, so attention is restricted.
            r = bias.shape[-2]
            queries = window.blocks(queries, r, 2)
            keys, values = (window.neighbourhoods(part, r, 2) for part in memory)
        dropout, scale = functools.partial(self._weights, noise=noise), self.config.query_scale
        if self.config.fused_attention and noise is not None:
            heads = fused_attention(queries, keys, values, bias, self.precision, scale)
        else:
            heads = scaled_dot_product_attention(
                queries, keys, values, bias, self.precision, dropout, scale
            )
        heads = heads.reshape(rows, self.config.heads, -1, heads.shape[-1])[:, :, :length]
        return self.output(heads.swapaxes(1, 2).reshape(rows, length, -1))

    def _weights(self, weights: Float[Array, "*n q k"], noise: Noise) -> Float[Array, "*n q k"]:
        self.sow("intermediates", "weights", weights)  # Kept only for those who ask: the maps.
        return self.dropout(weights, noise)

    def _heads(
        self, x: Float[Array, "rows n width"], positions: Int[Array, "rows n"] | None
    ) -> Float[Array, "rows heads n d"]:
        x = x.reshape(*x.shape[:2], self.config.heads, -1).swapaxes(1, 2)
        if self.config.positions == "rotary" and positions is not None:
            return rotate(x, positions)
        return x
