"""Small models of every kind, with all weights away from their neat initial values."""

import jax
import numpy as np

from t2t_jax.config import ModelConfig
from t2t_jax.model.transformer import Transformer, variable_shapes

VOCAB, EOS = 23, 1
VARIANTS = {
    "paper": {},
    "pre-norm": {"norm_position": "pre"},
    "d_k apart": {"heads": 3, "d_k": 4, "d_v": 6},
    "learned": {"positions": "learned"},
    "relative": {"positions": "relative", "relative_buckets": 8, "relative_distance": 6},
    "rotary": {"positions": "rotary"},
    "rms": {"norm": "rms"},
    "batch": {"norm": "batch"},
    "window": {"attention_window": 2},
    "window, relative": {"attention_window": 3, "positions": "relative"},
    "window, rotary": {"attention_window": 5, "positions": "rotary"},
    "untied": {"tie_embeddings": False},
    "more dropout": {"attention_dropout": 0.2, "activation_dropout": 0.2},
    "gelu": {"activation": "gelu"},
    "gated": {"activation": "swish", "gated": True},
    "deep encoder": {"encoder_layers": 4, "decoder_layers": 1},
}


def small_model(precision="float32", **changes):
    shape = {"encoder_layers": 2, "decoder_layers": 2, "d_model": 16, "d_ff": 24, "heads": 2}
    model = Transformer(ModelConfig(**{**shape, **changes}), VOCAB, precision)
    rng = np.random.default_rng(0)

    def draw(path, leaf):
        positive = path[-1].key in ("scale", "variance")
        values = rng.uniform(0.5, 1.5, leaf.shape) if positive else rng.normal(0, 0.3, leaf.shape)
        # Frozen batch statistics do not rescale, so such a model's logits would be in the hundreds.
        return (values * (6 if path[-1].key == "variance" else 1)).astype(np.float32)

    return model, jax.tree.map_with_path(draw, variable_shapes(model))
