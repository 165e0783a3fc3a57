"""What a config costs in parameters, arithmetic and memory, worked out without data."""

import math

import jax

from t2t_jax.config import Config
from t2t_jax.model.transformer import Transformer, variable_shapes
from t2t_jax.training.loss import chunk_tokens

# Planning must leave room for what the estimate misses, and for validation.
_USABLE_MEMORY = 0.7


def row_length(config: Config) -> int:
    train = config.train
    return train.row_length or min(config.data.max_length or train.batch_tokens, train.batch_tokens)


def passes(config: Config) -> int:
    """Times that each row goes through the model in an update."""
    return 2 if config.train.r_drop else 1


def rows_per_update(config: Config) -> int:
    return max(1, config.train.batch_tokens // row_length(config))


def rows_per_microbatch(config: Config, devices: int, accumulate: int) -> int:
    return math.ceil(rows_per_update(config) / (devices * accumulate))


def count_parameters(config: Config, vocab_size: int) -> int:
    shapes = variable_shapes(Transformer(config.model, vocab_size))
    return sum(leaf.size for leaf in jax.tree.leaves(shapes["params"]))


def flops_per_step(config: Config, vocab_size: int) -> float:
    """Of all matrix products, forward and backward, over every slot of a batch."""
    c, length = config.model, row_length(config)
    width = c.heads * (c.key_width + c.value_width)
    projections = 2 * c.d_model * width
    own_keys = min(length, 3 * (c.attention_window or length))
    feed_forward = (2 + c.gated) * c.d_model * c.d_ff
    encoder = projections + own_keys * width + feed_forward
    decoder = encoder + projections + length * width
    per_slot = c.encoder_layers * encoder + c.decoder_layers * decoder + c.d_model * vocab_size
    return 6.0 * per_slot * length * rows_per_update(config) * passes(config)


def estimate_bytes(
    config: Config, vocab_size: int, parameters: int, devices: int, rows: int
) -> int:
    """A device's memory with `rows` in a microbatch. It takes all as float32, to err high."""
    c, length = config.model, row_length(config)
    own_keys = min(length, 3 * (c.attention_window or length))
    projections = 2 * c.heads * (c.key_width + c.value_width)
    feed_forward = 3 * c.d_model + (2 + c.gated) * c.d_ff
    encoder = 3 * c.d_model + projections + 2 * c.heads * own_keys + feed_forward
    decoder = encoder + 3 * c.d_model + projections + 2 * c.heads * length
    layers = c.encoder_layers * encoder + c.decoder_layers * decoder
    if config.train.remat:
        layers = 2 * decoder + (c.encoder_layers + c.decoder_layers) * c.d_model
    rows *= passes(config)
    logits = 3 * vocab_size * min(rows * length, chunk_tokens(c.d_model))
    activations = 4 * (rows * length * layers + logits)
    # Weights and Adam's two moments; then a microbatch's gradient and the running sum.
    state = 12 * parameters
    if config.parallel.strategy == "fsdp":
        state = state // devices + 4 * parameters
    return state + 8 * parameters + activations


def choose_accumulation(config: Config, vocab_size: int, devices: int, memory: int) -> int:
    """The setting if there is one, else the fewest microbatches expected to fit in `memory`."""
    most = rows_per_microbatch(config, devices, 1)
    if config.train.accumulate or config.model.norm == "batch":
        return min(config.train.accumulate or 1, most)
    parameters = count_parameters(config, vocab_size)
    for accumulate in range(1, most):
        rows = rows_per_microbatch(config, devices, accumulate)
        if estimate_bytes(config, vocab_size, parameters, devices, rows) < _USABLE_MEMORY * memory:
            return accumulate
    return most
