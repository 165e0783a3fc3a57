"""`t2t import`."""

import argparse

import jax

from t2t_jax.interop.family import Task
from t2t_jax.interop.importing import import_model


def run(arguments: argparse.Namespace) -> None:
    jax.config.update("jax_platforms", "cpu")  # Converting must not take a job's accelerator.
    task = Task(tuple(arguments.langs or ()), arguments.prefix)
    import_model(arguments.source, arguments.out, task)
