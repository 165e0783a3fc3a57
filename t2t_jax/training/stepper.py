"""Runs the compiled step on the devices, and keeps them fed."""

import contextlib
import functools
from collections.abc import Iterator, Sequence
from typing import Any

import jax
import numpy as np
from flax import serialization

from t2t_jax.checkpoint.arrays import Arrays, own_pieces
from t2t_jax.checkpoint.checkpoints import OPTIMIZER, WEIGHTS
from t2t_jax.config import Config
from t2t_jax.data.batches import Batches, half_backwards
from t2t_jax.data.tokens import Batch, Tokens
from t2t_jax.errors import UserError
from t2t_jax.model.kernels import PLAIN, kernels_for
from t2t_jax.model.transformer import Transformer, Variables, initial_variables, variable_shapes
from t2t_jax.parallel import Layout, hardware
from t2t_jax.parallel.compiler import bytes_needed, compile_step, is_out_of_memory
from t2t_jax.progress import gigabytes
from t2t_jax.training import estimates
from t2t_jax.training.scratch import Scratch
from t2t_jax.training.step import Controls, Metrics, Share, State, initial_state, make_step


def layout_for(config: Config, devices: Sequence[Any] | None = None) -> Layout:
    return Layout(config.parallel.strategy, devices, estimates.shards_state(config))


def model_for(
    config: Config, vocab_size: int, platform: str, failed: Sequence[str] = ()
) -> Transformer:
    """The model that trains on `platform`, with plain functions for the twins that `failed`."""
    precision = hardware.training_precision(config.train.precision)
    kernels = PLAIN
    if config.train.fast_kernels:
        kernels = kernels_for(platform, precision, config.model, estimates.row_length(config))
    return Transformer(
        config.model, vocab_size, precision, config.train.remat, kernels.without(failed)
    )


def state_shapes(config: Config, model: Transformer) -> State:
    return jax.eval_shape(functools.partial(initial_state, config.train), variable_shapes(model))


def lower_step(
    config: Config, model: Transformer, layout: Layout, accumulate: int, platform: str | None = None
) -> Any:
    """The training step for `layout`, ready to compile. Its devices need not be present."""

    def shaped(shape: tuple[int, ...], dtype: Any, sharding: Any) -> Any:
        return jax.ShapeDtypeStruct(shape, dtype, sharding=sharding)

    state = state_shapes(config, model)
    rows = (layout.size, accumulate, estimates.rows_per_microbatch(config, layout.size, accumulate))
    tokens = Tokens(*[shaped((*rows, estimates.row_length(config)), np.int32, layout.split)] * 3)
    step = make_step(model, config.train, layout, state)
    arguments = (
        layout.placed_shapes(state),
        Share(
            Batch(tokens, tokens, shaped(rows, np.int32, layout.split)),
            shaped(rows[:1], np.int32, layout.split),
        ),
        Controls(
            *(shaped((), dtype, layout.whole) for dtype in (np.uint32, np.uint32, np.float32))
        ),
    )
    if platform:
        return step.trace(*arguments).lower(lowering_platforms=(platform,))
    return step.lower(*arguments)


class Stepper:
    """Owns the training state. Calls return before the devices finish, so the host runs ahead."""

    def __init__(
        self, config: Config, model: Transformer, batches: Batches, layout: Layout, accumulate: int
    ) -> None:
        self._config, self._model, self._batches, self._layout = config, model, batches, layout
        self.accumulate = accumulate
        flops = estimates.flops_per_step(config, model.vocab_size)
        # A CPU has no data sheet here, and a rate measured once can be off by half.
        on_cpu = layout.platform == "cpu"
        self.seconds_at_peak = None if on_cpu else flops / hardware.peak_flops(model.precision)
        self.rows_each = estimates.rows_per_microbatch(config, layout.size, accumulate)
        own = layout.own_rows(layout.size * accumulate * self.rows_each)
        self._own_rows = own.reshape(len(own), accumulate, self.rows_each)
        with self.explaining_memory():
            lowered = lower_step(config, model, layout, accumulate)
            self.program = compile_step(lowered, layout.platform)
        self._scratch = Scratch(self.program, layout.platform)
        # A CPU gives no error when it runs out: the kernel just kills the process.
        if on_cpu and (needed := bytes_needed(self.program)) > hardware.device_memory():
            raise self._out_of_memory(f" The step needs {gigabytes(needed)} on each.")

    def start(self, restored: dict[str, Arrays]) -> None:
        """From a checkpoint's items, from weights alone, or from nothing."""
        if OPTIMIZER in restored:
            empty = state_shapes(self._config, self._model).optimizer
            state = State(
                restored[WEIGHTS], serialization.from_state_dict(empty, restored[OPTIMIZER])
            )
        else:
            seed = self._config.train.seed
            variables = restored.get(WEIGHTS) or initial_variables(self._model, seed)
            state = initial_state(self._config.train, variables)
        with self.explaining_memory():
            self.state = self._layout.place_state(state)

    def __call__(
        self, step: int, learning_rate: float, wants_stop: bool, both_ways: bool = False
    ) -> Metrics:
        own = self._own_rows
        batch = self._batches.at(step, own.ravel())
        batch = half_backwards(batch) if both_ways else batch
        batch = jax.tree.map(lambda x: x.reshape(*own.shape, *x.shape[1:]), batch)
        share = self._layout.place_rows((batch, np.full(len(own), wants_stop, np.int32)))
        controls = np.uint32(self._config.train.seed), np.uint32(step), np.float32(learning_rate)
        self._scratch.before_step(self.state)
        self.state, metrics = self.program(self.state, Share._make(share), Controls._make(controls))
        return metrics

    def whole_variables(self) -> Variables:
        """On each device. Every host must call it."""
        return self._layout.unshard(self.state.variables)

    def snapshot(self, as_part: bool = False) -> dict[str, Arrays]:
        """A checkpoint's items, or this host's part of them. Every host must call it."""
        state, copy = self.state, own_pieces if as_part else self._layout.fetch
        optimizer = serialization.to_state_dict(state.optimizer)
        return {WEIGHTS: copy(state.variables), OPTIMIZER: copy(optimizer)}

    @contextlib.contextmanager
    def explaining_memory(self) -> Iterator[None]:
        try:
            yield
        except (jax.errors.JaxRuntimeError, ValueError) as error:
            if not is_out_of_memory(error):
                raise
            raise self._out_of_memory("") from error

    def _out_of_memory(self, detail: str) -> UserError:
        remedy = f"Try --set train.accumulate={2 * self.accumulate}, which changes only memory."
        if self._config.model.norm == "batch":
            remedy = (
                "Batch norm cannot accumulate, so lower train.batch_tokens or set train.remat=true."
            )
        elif self.rows_each == 1:
            remedy = (
                "train.accumulate can do no more, so set train.remat=true or "
                "parallel.strategy=fsdp, or choose a smaller model."
            )
        return UserError(f"The devices are out of memory.{detail} {remedy}")
