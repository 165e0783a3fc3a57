"""`t2t export`."""

import argparse

import jax

from t2t_jax.interop.exporting import export_model


def run(arguments: argparse.Namespace) -> None:
    jax.config.update("jax_platforms", "cpu")  # Converting must not take a job's accelerator.
    export_model(arguments.model, arguments.format, arguments.out, arguments.quantization)
