"""Adam and its learning rate (section 5.3)."""

import optax

from t2t_jax.config import Config, TrainConfig


def adam(train: TrainConfig) -> optax.GradientTransformation:
    """The direction of an update. The rate is an argument of the step, so that a run whose length
    is decided by the clock still compiles once."""
    return optax.scale_by_adam(train.adam_beta1, train.adam_beta2, train.adam_epsilon)


def peak_learning_rate(config: Config) -> float:
    return config.train.learning_rate or (config.model.d_model * config.train.warmup_steps) ** -0.5


def learning_rate(config: Config, step: int) -> float:
    """Equation 3, d_model^-0.5 · min(step^-0.5, step · warmup^-1.5), with steps counted from 1."""
    train = config.train
    if train.schedule == "inverse_sqrt":
        decay = (train.warmup_steps / step) ** 0.5
    elif train.steps is None:  # The run is still being timed, well within its first half.
        decay = 1.0
    else:
        decay = min(1.0, 2 * (train.steps - step + 1) / train.steps)
    return peak_learning_rate(config) * min(step / train.warmup_steps, decay)
