"""`t2t plan`."""

import argparse
import json
from typing import Any

import jax

from t2t_jax.cli.parser import config_from
from t2t_jax.parallel.catalog import parse_hardware
from t2t_jax.progress import duration, gigabytes
from t2t_jax.training.finetuning import inherited
from t2t_jax.training.plan import plan, plan_for


def run(arguments: argparse.Namespace) -> None:
    # Planning must not take an accelerator away from a job, nor cache programs that cannot run.
    jax.config.update("jax_platforms", "cpu")
    jax.config.update("jax_enable_compilation_cache", False)
    config = inherited(config_from(arguments))
    result = (
        plan_for(config, parse_hardware(arguments.hardware)) if arguments.hardware else plan(config)
    )
    print(json.dumps(result) if arguments.json else _describe(result))


def _describe(result: dict[str, Any]) -> str:
    rows = {
        "parameters": f"{result['parameters']:,}",
        "peak rate": f"{result['peak_learning_rate']:.3g}",
        "batch": f"{result['rows']} rows of {result['row_length']} slots on each side",
        "FLOPs a step": f"{result['flops_per_step']:.3g}",
    }
    if result["steps"]:
        rows["FLOPs in all"] = f"{result['training_flops']:.3g} in {result['steps']:,} steps"
    if "hardware" in result:
        rows["hardware"] = f"{result['hardware']}, {result['devices']} chips"
        rows["fits"] = "no; try train.remat=true, parallel.strategy=fsdp or more chips"
        if accumulate := result["accumulate"]:
            how = "compiled" if result["method"] == "compiled" else "an estimate, not compiled"
            used, memory = (gigabytes(result[key]) for key in ("bytes_per_device", "device_memory"))
            rows["fits"] = (
                f"{'yes,' if result['fits'] else 'only'} with train.accumulate={accumulate}"
            )
            rows["memory a chip"] = f"{used} of {memory} ({how})"
        if result["least_seconds"]:
            rows["time"] = f"at least {duration(result['least_seconds'])}, at the chips' peak rate"
    return "\n".join(f"{label:<15}{text}" for label, text in rows.items())
