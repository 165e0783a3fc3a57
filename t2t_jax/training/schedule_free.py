"""Schedule-Free AdamW (Defazio et al., 2024), which averages its steps in place of a decay.

It has three sets of weights. Adam, without momentum, moves z. The model's own weights x are the
running average of z. Gradients are taken at y, which lies between them. Optax's version keeps y as
the weights, but checkpoints and validation need x.
"""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import optax
from jaxtyping import Array, Float

from t2t_jax.config import TrainConfig


class State(NamedTuple):
    z: Any
    second_moments: Any
    weight: Float[Array, ""]  # The sum of the steps' weights in the average.


def _adam(train: TrainConfig) -> optax.GradientTransformation:
    return optax.scale_by_rms(
        train.adam_beta2, train.adam_epsilon, eps_in_sqrt=False, bias_correction=True
    )


def start(train: TrainConfig, x: Any) -> State:
    return State(jax.tree.map(jnp.copy, x), _adam(train).init(x), jnp.float32(0))


def between(train: TrainConfig, x: Any, state: State) -> Any:
    """y = β₁x + (1 - β₁)z."""
    return jax.tree.map(lambda x, z: x + (1 - train.adam_beta1) * (z - x), x, state.z)


def update(
    train: TrainConfig, x: Any, state: State, gradients: Any, decayed: Any, rate: Float[Array, ""]
) -> tuple[Any, State]:
    """`decayed(direction, weights)` adds the weight decay to a direction."""
    direction, moments = _adam(train).update(gradients, state.second_moments)
    direction = decayed(direction, between(train, x, state))
    z = jax.tree.map(lambda z, along: z - rate * along, state.z, direction)
    # A step weighs as the square of its rate, so that the warm-up counts for little.
    weight = state.weight + rate**2
    return jax.tree.map(lambda x, z: x + rate**2 / weight * (z - x), x, z), State(
        z, moments, weight
    )
