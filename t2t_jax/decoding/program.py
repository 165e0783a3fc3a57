"""A function of weights and rows, compiled for each shape with the options for its platform."""

import threading
from collections.abc import Callable
from typing import Any

import jax

from t2t_jax.parallel import Layout
from t2t_jax.parallel.compiler import compile_step

_DECODING_OPTIONS: dict[str, dict[str, Any]] = {
    "cuda": {
        # XLA would pad each side of a product to a multiple of 8 for cuBLAS. At each token that
        # copies the queries and the scores, and the whole cache if its slots are no such multiple.
        "xla_disable_hlo_passes": "cublas-pad-for-gemms",
    }
}


class Program:
    """Without our options, XLA would try many kernels on a GPU for each product of each shape."""

    def __init__(self, function: Callable[[Any, Any], Any], layout: Layout) -> None:
        self._function: Any = layout.map_rows(function)
        self._platform = layout.platform
        self._compiled: dict[Any, Any] = {}
        self._locks: dict[Any, threading.Lock] = {}

    def compiled(self, weights: Any, rows: Any) -> Any:
        """Threads compile different shapes side by side, and wait for each other on the same."""
        arrays, structure = jax.tree.flatten((weights, rows))
        shape = structure, tuple((x.shape, x.dtype) for x in arrays)
        with self._locks.setdefault(shape, threading.Lock()):
            if shape not in self._compiled:
                lowered = self._function.lower(weights, rows)
                options = _DECODING_OPTIONS.get(self._platform, {})
                self._compiled[shape] = compile_step(lowered, self._platform, **options)
        return self._compiled[shape]
