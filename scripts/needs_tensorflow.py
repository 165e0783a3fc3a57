"""Prints "yes" if the `t2t` command in the arguments needs TensorFlow installed first."""

import importlib.util
import sys

from t2t_jax import storage
from t2t_jax.cli.options import config_from
from t2t_jax.cli.parser import build_parser
from t2t_jax.corpus import sources
from t2t_jax.data.prepare import prepared_folder
from t2t_jax.errors import UserError

try:
    config = config_from(build_parser().parse_args(sys.argv[1:]))
    lacking = sources.needs_tensorflow(config.data) and not importlib.util.find_spec("tensorflow")
    if lacking and not storage.kind_of(prepared_folder(config)):
        # These import JAX, for which most commands should not have to wait.
        from t2t_jax.parallel.hardware import installed_accelerator
        from t2t_jax.progress import show_messages
        from t2t_jax.runs.checks import warn_if_slow

        show_messages()
        # On a pod, starting JAX here would wait for the other workers.
        if sys.argv[1] == "train" and not installed_accelerator():
            warn_if_slow(config)  # Before a large install, not after it.
        print("yes")
except UserError:
    pass  # The command itself says what is wrong.
