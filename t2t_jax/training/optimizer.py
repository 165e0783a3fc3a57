"""Adam and its learning rate (section 5.3), and Muon as an alternative."""

import math
from typing import Any

import optax

from t2t_jax.config import Config, TrainConfig
from t2t_jax.parallel.stacks import Stacks

# Muon's updates are scaled to a fixed size (Liu et al., 2025), so that one rate serves Adam too.
# This is half of that paper's, since the embeddings do better at twice the rate of the layers.
_MUON_RMS = 0.1


def optimizer(train: TrainConfig) -> optax.GradientTransformation:
    """It gives only the direction. The rate is the step's argument, so it needs no compiling."""
    adam = optax.scale_by_adam(train.adam_beta1, train.adam_beta2, train.adam_epsilon)
    return _with_muon(adam, train) if train.optimizer == "muon" else adam


def _with_muon(
    adam: optax.GradientTransformation, train: TrainConfig
) -> optax.GradientTransformation:
    """Muon (Jordan et al., 2024) for the layers' matrices; `adam` for embeddings and vectors."""
    axes = optax.contrib.MuonDimensionNumbers(reduction_axis=1, output_axis=2)
    muon = optax.contrib.scale_by_muon(
        beta=train.adam_beta1,
        ns_steps=3 if train.quick_muon else 5,
        # The Schatten-4 norm is a tighter bound, so singular values start nearer to one.
        preconditioning="schatten" if train.quick_muon else "frobenius",
        weight_dimension_numbers=lambda t: dict.fromkeys(t, axes),
    )

    def apart(tree: Stacks) -> tuple[dict[str, Any], Stacks]:
        """Checkpoints name the others' moments by their paths, joined with dots."""
        others = tuple(
            (name, tuple((".".join(path),) for path in paths))
            for name, paths in tree.paths
            if paths[0][-1] != "kernel"
        )
        kernels = dict(tree.arrays)
        return kernels, Stacks({name: kernels.pop(name) for name, _ in others}, others)

    def init(params: Any) -> Any:
        kernels, others = apart(params)
        return {"muon": muon.init(kernels), "adam": adam.init(others)}

    def update(gradients: Any, state: Any, params: Any = None) -> tuple[Any, Any]:
        kernels, others = apart(gradients)
        kernels, muon_state = muon.update(kernels, state["muon"])
        others, adam_state = adam.update(others, state["adam"])
        scaled = {name: _MUON_RMS * math.sqrt(max(x.shape[1:])) * x for name, x in kernels.items()}
        direction = Stacks(scaled | others.arrays, gradients.paths)
        return direction, {"muon": muon_state, "adam": adam_state}

    return optax.GradientTransformation(init, update)


def peak_learning_rate(config: Config) -> float:
    return config.train.learning_rate or (config.model.d_model * config.train.warmup_steps) ** -0.5


def learning_rate(config: Config, step: int) -> float:
    """Equation 3, d_model^-0.5 · min(step^-0.5, step · warmup^-1.5), with steps counted from 1."""
    train = config.train
    length = max(train.steps or 0, train.schedule_steps or 0)
    if train.schedule == "inverse_sqrt":
        decay = (train.warmup_steps / step) ** 0.5
    elif train.schedule == "constant" or not length:  # A run has no length while it is timed.
        decay = 1.0
    elif train.schedule == "cosine":
        held = max(train.warmup_steps, train.hold_steps)
        decay = (1 + math.cos(math.pi * max(0, step - held) / max(1, length - held + 1))) / 2
    else:
        decay = min(1.0, 2 * (length - step + 1) / length)
    return peak_learning_rate(config) * min(step / train.warmup_steps, decay)


def is_in_first_half(train: TrainConfig, step: int) -> bool:
    """A run that is still being timed is well within it."""
    return not train.steps or 2 * step <= max(train.steps, train.schedule_steps or 0)
