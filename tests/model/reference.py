"""The paper's equations in NumPy and float64, for one pair. It shares no code with the model."""

import numpy as np


def layer_norm(x, p):
    p = p["norm"]["layer"]
    normal = (x - x.mean(-1, keepdims=True)) / np.sqrt(x.var(-1, keepdims=True) + 1e-6)
    return normal * p["scale"] + p["bias"]


def softmax(x):
    e = np.exp(x - x.max(-1, keepdims=True))
    return e / e.sum(-1, keepdims=True)


def multi_head(x, memory, p, heads, masked):
    outputs = []
    matrices = (np.split(p[name]["kernel"], heads, axis=1) for name in ("query", "key", "value"))
    for w_q, w_k, w_v in zip(*matrices, strict=True):
        scores = (x @ w_q) @ (memory @ w_k).T / np.sqrt(w_k.shape[1])
        if masked:
            scores[np.triu_indices(len(x), 1)] = -np.inf
        outputs.append(softmax(scores) @ (memory @ w_v))
    return np.hstack(outputs) @ p["output"]["kernel"]


def feed_forward(x, p):
    inner = np.maximum(0, x @ p["inner"]["kernel"] + p["inner"]["bias"])
    return inner @ p["outer"]["kernel"] + p["outer"]["bias"]


def positional_encoding(length, d_model):
    table = np.zeros((length, d_model))
    for pos in range(length):
        for i in range(d_model // 2):
            table[pos, i] = np.sin(pos / 10000 ** (2 * i / d_model))
            table[pos, d_model // 2 + i] = np.cos(pos / 10000 ** (2 * i / d_model))
    return table


def stack(embedded, memory, params, layers, config):
    pre = config.norm_position == "pre"
    x = embedded * np.sqrt(config.d_model) + positional_encoding(*embedded.shape)
    for index in range(layers):
        p = params[f"layers_{index}"]
        for name in (
            ("self", "feed_forward") if memory is None else ("self", "source", "feed_forward")
        ):
            y = layer_norm(x, p[f"around_{name}"]) if pre else x
            if name == "self":
                y = multi_head(y, y, p["self_attention"], config.heads, masked=memory is not None)
            elif name == "source":
                y = multi_head(y, memory, p["source_attention"], config.heads, masked=False)
            else:
                y = feed_forward(y, p["feed_forward"])
            x = x + y if pre else layer_norm(x + y, p[f"around_{name}"])
    return layer_norm(x, params) if pre else x


def logits(params, config, source, target):
    table = np.asarray(params["embedding"], np.float64)
    memory = stack(table[source], None, params["encoder"], config.encoder_layers, config)
    shifted = np.vstack([np.zeros(config.d_model), table[target[:-1]]])
    return stack(shifted, memory, params["decoder"], config.decoder_layers, config) @ table.T
