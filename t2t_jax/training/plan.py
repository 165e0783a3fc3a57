"""The size and cost of a run, before any data is fetched or any hardware rented."""

from typing import Any

import jax

from t2t_jax.config import Config
from t2t_jax.parallel import Layout
from t2t_jax.parallel.catalog import Hardware, absent_tpu_devices
from t2t_jax.progress import log
from t2t_jax.training import cost
from t2t_jax.training.optimizer import peak_learning_rate
from t2t_jax.training.stepper import bytes_needed, lower_step, model_for


def plan(config: Config) -> dict[str, Any]:
    per_step = cost.flops_per_step(config, config.vocab.size)
    return {
        "parameters": cost.count_parameters(config, config.vocab.size),
        "peak_learning_rate": peak_learning_rate(config),
        "steps": config.train.steps,
        "rows": cost.rows_per_update(config),
        "row_length": cost.row_length(config),
        "flops_per_step": per_step,
        "training_flops": per_step * config.train.steps if config.train.steps else None,
    }


def plan_for(config: Config, hardware: Hardware) -> dict[str, Any]:
    """`fits` is about the accumulation that `train` would use; `accumulate` is one that fits."""
    if config.train.precision == "auto":
        config = config.with_values({"train.precision": hardware.chip.precision})
    result = plan(config)
    asked = cost.choose_accumulation(
        config, config.vocab.size, hardware.chips, hardware.chip.memory
    )
    most = (
        1 if config.model.norm == "batch" else cost.rows_per_microbatch(config, hardware.chips, 1)
    )
    accumulate = asked
    size = _bytes_per_device(config, hardware, result["parameters"], accumulate)
    while size is None and accumulate < most:
        accumulate = min(2 * accumulate, most)
        size = _bytes_per_device(config, hardware, result["parameters"], accumulate)
    flops = result["training_flops"]
    return result | {
        "hardware": hardware.name,
        "devices": hardware.chips,
        "method": "compiled" if hardware.topology else "estimate",
        "fits": size is not None and accumulate == asked,
        "accumulate": accumulate if size else None,
        "bytes_per_device": size,
        "device_memory": hardware.chip.memory,
        "least_seconds": flops and flops / (hardware.chips * hardware.chip.flops),
    }


def _bytes_per_device(
    config: Config, hardware: Hardware, parameters: int, accumulate: int
) -> int | None:
    """None if the step does not fit."""
    if not hardware.topology:
        rows = cost.rows_per_microbatch(config, hardware.chips, accumulate)
        size = cost.estimate_bytes(config, config.vocab.size, parameters, hardware.chips, rows)
    else:
        # pmap needs real devices. The mesh compiles the same program for each chip.
        strategy = "fsdp" if config.parallel.strategy == "fsdp" else "mesh"
        layout = Layout(strategy, absent_tpu_devices(hardware))
        log.info(f"Compiling the step for {hardware.name} with train.accumulate={accumulate}")
        lowered = lower_step(config, model_for(config, config.vocab.size), layout, accumulate)
        try:
            size = bytes_needed(lowered.compile())
        except jax.errors.JaxRuntimeError as error:
            if "RESOURCE_EXHAUSTED" not in str(error):
                raise
            return None
    return size if size <= hardware.chip.memory else None
