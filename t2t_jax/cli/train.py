"""`t2t train`."""

import argparse
import logging

from t2t_jax.cli import process
from t2t_jax.cli.parser import config_from
from t2t_jax.parallel import hosts
from t2t_jax.progress import log
from t2t_jax.training.run import train_since


def run(arguments: argparse.Namespace) -> None:
    config = config_from(arguments)
    process.keep_freed_memory()
    hosts.connect(config.parallel)
    if not hosts.is_first():
        log.setLevel(logging.ERROR)
    train_since(arguments.started, config, arguments.out)
