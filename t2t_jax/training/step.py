"""One update (section 5.2), as pure functions of arrays: first the gradients, then Adam."""

import functools
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, Int, UInt32

from t2t_jax.config import TrainConfig
from t2t_jax.data.tokens import Batch
from t2t_jax.model.dropout import row_keys
from t2t_jax.model.transformer import Transformer, Variables, round_matrices
from t2t_jax.parallel import AXIS, Layout, shards
from t2t_jax.training import lora, loss, r_drop, schedule_free, simcut
from t2t_jax.training.freezing import freeze, is_frozen
from t2t_jax.training.optimizer import optimizer


class State(NamedTuple):
    variables: Variables
    optimizer: Any


class Share(NamedTuple):
    """One device's part of an update."""

    microbatches: Batch  # With a leading axis of microbatches.
    # 1 if this host got a signal to stop. It is summed with the loss, so that all hosts stop
    # after the same step without a second exchange.
    wants_stop: Int[Array, ""]


class Controls(NamedTuple):
    seed: UInt32[Array, ""]
    step: UInt32[Array, ""]
    learning_rate: Float[Array, ""]


class Totals(NamedTuple):
    """Over the whole batch, and equal on all devices."""

    loss: Float[Array, ""]
    tokens: Int[Array, ""]
    stop_requests: Int[Array, ""]
    gradient_norm: Float[Array, ""]
    statistics: Variables  # Batch norm's new running statistics.


class Metrics(NamedTuple):
    loss: Float[Array, ""]  # Per target token.
    tokens: Int[Array, ""]
    gradient_norm: Float[Array, ""]
    applied: Bool[Array, ""]
    stop: Bool[Array, ""]


def _as_float32(arrays: Any) -> Any:
    """Gradients have the type of their weights, and must be added up in float32."""
    return jax.tree.map(lambda x: x.astype(jnp.float32), arrays)


def mean_gradients(
    model: Transformer,
    train: TrainConfig,
    axes: Any,
    variables: Variables,
    share: Share,
    controls: Controls,
) -> tuple[Any, Totals]:
    """The gradients of the loss per token. It runs on every device, with that device's rows.

    If the variables are sharded, `axes` says along which axis each is cut. Devices then exchange
    the weights once and the gradients once, both in the model's precision.
    """
    variables = shards.gather(round_matrices(model, variables), axes)
    weights, axes = variables["params"], axes["params"]

    batch_loss = (r_drop if train.r_drop else simcut if train.simcut else loss).batch_loss
    keys_of = functools.partial(row_keys, controls.seed, controls.step)

    def loss_of(params: Any, batch: Batch) -> tuple[Float[Array, ""], Variables]:
        own = lora.beside({**variables, "params": freeze(params, train.freeze)}, train)
        return batch_loss(model, train, own, batch, keys_of)

    def of_microbatch(batch: Batch) -> Any:
        return jax.value_and_grad(loss_of, has_aux=True)(_as_float32(weights), batch)

    def accumulate(total: Any, batch: Batch) -> tuple[Any, None]:
        return jax.tree.map(jnp.add, total, of_microbatch(batch)), None

    batches = share.microbatches
    if len(batches.row) == 1:
        total = of_microbatch(jax.tree.map(lambda x: x[0], batches))
    else:
        zero: Any = (jnp.float32(0), {}), jax.tree.map(jnp.zeros_like, _as_float32(weights))
        total, _ = jax.lax.scan(accumulate, zero, batches)
    (summed, statistics), gradients = total

    # Each device has summed over its own tokens. The mean is over the tokens of all devices.
    tokens = (batches.target.segments > 0).sum()
    summed, tokens, stops = jax.lax.psum((summed, tokens, share.wants_stop), AXIS)
    if jax.lax.axis_size(AXIS) > 1:
        gradients = _as_float32(shards.sum_over_devices(round_matrices(model, gradients), axes))
    gradients = jax.tree.map(lambda g: g * (1 / tokens), gradients)
    return gradients, Totals(summed, tokens, stops, shards.norm(gradients, axes), statistics)


def update(
    train: TrainConfig, state: State, gradients: Any, totals: Totals, controls: Controls
) -> tuple[State, Metrics]:
    params, rate = state.variables["params"], controls.learning_rate
    if train.clip_norm:
        scale = jnp.minimum(1, train.clip_norm / totals.gradient_norm)
        gradients = jax.tree.map(lambda g: scale * g, gradients)

    def decay(path: tuple[Any, ...], along: Array, weight: Array) -> Array:
        frozen = is_frozen(tuple(step.key for step in path), train.freeze)
        decays = train.weight_decay and weight.ndim > 1 and not frozen
        return along + train.weight_decay * weight if decays else along

    decayed = functools.partial(jax.tree.map_with_path, decay)
    moments: Any
    if train.optimizer == "schedule_free":
        params, moments = schedule_free.update(
            train, params, state.optimizer, gradients, decayed, rate
        )
    else:
        direction, moments = optimizer(train).update(gradients, state.optimizer, params)
        params = jax.tree.map(lambda w, along: w - rate * along, params, decayed(direction, params))
    new = State({**state.variables, **totals.statistics, "params": params}, moments)

    # An update that is not finite is left out, so that one bad batch cannot ruin the weights.
    summed, tokens, stop_requests, norm, _ = totals
    finite = jnp.isfinite(summed) & jnp.isfinite(norm)
    state = jax.tree.map(functools.partial(jnp.where, finite), new, state)
    return state, Metrics(summed / tokens, tokens, norm, finite, stop_requests > 0)


def initial_state(train: TrainConfig, variables: Variables) -> State:
    variables = lora.started(variables, train)
    if train.optimizer == "schedule_free":
        return State(variables, schedule_free.start(train, variables["params"]))
    return State(variables, optimizer(train).init(variables["params"]))


def _to_differentiate(train: TrainConfig, state: State) -> Variables:
    if train.optimizer != "schedule_free":
        return state.variables
    y = schedule_free.between(train, state.variables["params"], state.optimizer)
    return {**state.variables, "params": y}


def make_step(model: Transformer, train: TrainConfig, layout: Layout, state: State) -> Any:
    """`(state, shares, controls) -> (state, metrics)` on all devices. `state` gives the shapes."""
    return layout.lift_step(
        functools.partial(_to_differentiate, train),
        functools.partial(mean_gradients, model, train, layout.cut_axes(state.variables)),
        functools.partial(update, train),
        state,
    )
