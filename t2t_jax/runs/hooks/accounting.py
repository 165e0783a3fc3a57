"""Enters each step into the run's history, and stops a run whose loss stays infinite."""

from t2t_jax.errors import UserError
from t2t_jax.progress import log
from t2t_jax.runs.state import RunState
from t2t_jax.training.loop import NEVER, Hook
from t2t_jax.training.step import Metrics

_SKIPS_IN_A_ROW = 10


class Accounting(Hook):
    def __init__(self, run: RunState) -> None:
        self._run = run

    def next_pause(self, step: int) -> int:
        return self._run.config.train.steps or NEVER

    def after_step(self, metrics: Metrics, seconds: float) -> None:
        history, (loss, tokens, gradient_norm, applied, stop, *_) = self._run.history, metrics
        history.add_step(float(loss), int(tokens), float(gradient_norm), bool(applied))
        self._run.stop_agreed |= bool(stop)
        if metrics.overflowed:  # That is how the scale is found, and says nothing of the weights.
            history.skipped_in_a_row = 0
            log.info(
                f"The gradient of step {history.step:,} overflowed float16; skipped it and lowered "
                f"the loss scale to {metrics.loss_scale:g}"
            )
        if history.skipped_in_a_row == 1:
            log.warning(f"The loss or gradient of step {history.step:,} is not finite; skipped it.")
        ends_badly = history.step == self._run.config.train.steps and history.weights_are_suspect
        if history.skipped_in_a_row >= _SKIPS_IN_A_ROW or ends_badly:
            is_narrow = self._run.config.train.precision == "float16"
            raise UserError(
                f"The loss was not finite for {history.skipped_in_a_row} steps in a row, up to "
                f"step {history.step:,}. Lower train.learning_rate, raise train.warmup_steps, or "
                f"set {'train.precision=float32' if is_narrow else 'model.norm_position=pre'}."
            )
