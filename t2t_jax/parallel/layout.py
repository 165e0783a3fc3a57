"""Where arrays live, and how a function of one device's rows is lifted to all devices."""

from collections.abc import Callable, Sequence
from typing import Any, TypeVar

import jax
import numpy as np
from jax.sharding import AxisType, Mesh, NamedSharding, PartitionSpec
from jaxtyping import Int

from t2t_jax.errors import UserError

AXIS = "data"

Tree = TypeVar("Tree")
_WHOLE, _SPLIT = PartitionSpec(), PartitionSpec(AXIS)
_SMALLEST_SHARDED = 1 << 12


class Layout:
    """Rows are split over the devices. State is whole on each, or sharded under `fsdp`."""

    def __init__(self, strategy: str = "auto", devices: Sequence[Any] | None = None) -> None:
        devices = list(devices or jax.devices())
        several_hosts = len({device.process_index for device in devices}) > 1
        if strategy == "pmap" and several_hosts:
            raise UserError("parallel.strategy=pmap serves one host. Use auto, mesh or fsdp.")
        self.strategy = strategy if strategy != "auto" else "mesh" if several_hosts else "pmap"
        self.devices, self._several_hosts = devices, several_hosts
        self.size = len(devices)
        self._mesh = Mesh(np.array(devices), (AXIS,), axis_types=(AxisType.Auto,))
        self.whole = NamedSharding(self._mesh, _WHOLE)
        self.split = NamedSharding(self._mesh, _SPLIT)
        self._gather = jax.jit(lambda tree: tree, out_shardings=self.whole)

    def own_rows(self, rows: int) -> Int[np.ndarray, "local_devices rows_each"]:
        """Which of `rows` this host's devices get, after padding them to a multiple of all."""
        local = [i for i, d in enumerate(self.devices) if d.process_index == jax.process_index()]
        return np.arange(-(-rows // self.size) * self.size).reshape(self.size, -1)[local]

    def place_rows(self, own: Tree) -> Tree:
        """Takes this host's share of arrays that are split along their first axis."""
        return jax.tree.map(lambda x: jax.make_array_from_process_local_data(self.split, x), own)

    def state_sharding(self, state: Any) -> Any:
        def sharding(leaf: Any) -> NamedSharding:
            even = [axis for axis, size in enumerate(leaf.shape) if size % self.size == 0]
            if self.strategy != "fsdp" or leaf.size < _SMALLEST_SHARDED or not even:
                return self.whole
            return NamedSharding(self._mesh, PartitionSpec(*[None] * even[0], AXIS))

        return jax.tree.map(sharding, state)

    def place_state(self, state: Tree) -> Tree:
        """Takes arrays that every host holds whole."""

        def place(leaf: Any, sharding: NamedSharding) -> jax.Array:
            whole = np.asarray(leaf)
            return jax.make_array_from_callback(whole.shape, sharding, lambda index: whole[index])

        return jax.tree.map(place, state, self.state_sharding(state))

    def unshard(self, state: Tree) -> Tree:
        return self._gather(state) if self.strategy == "fsdp" else state

    def fetch(self, state: Tree) -> Tree:
        """A NumPy copy. Every host must call it; one array at a time is whole on the devices."""
        return jax.tree.map(lambda leaf: np.array(self.unshard(leaf).addressable_data(0)), state)

    def map_rows(self, function: Callable[[Any, Any], Any]) -> Callable[[Any, Any], Any]:
        """Runs `function(weights, rows)` on each device's rows, and gives all hosts the results."""
        # One host can read every device's share, and then no device waits for a slower one.
        results = self.whole if self._several_hosts else self.split
        return jax.jit(self._on_each(function, (_WHOLE, _SPLIT), _SPLIT), out_shardings=results)

    def lift_step(
        self, gradients: Callable[..., Any], update: Callable[..., Any], state: Any
    ) -> Any:
        """A training step `(state, rows, controls) -> (state, metrics)` that donates its state.

        `gradients(state.variables, rows, controls)` sees one device's rows and sums over `AXIS`.
        `update(state, sums, controls)` sees whole arrays. `rows` has a leading axis of devices.
        """
        if self.strategy == "pmap":

            def step(state: Any, rows: Any, controls: Any) -> Any:
                return update(state, gradients(state.variables, rows, controls), controls)

            return jax.pmap(
                step,
                AXIS,
                in_axes=(None, 0, None),
                out_axes=None,
                donate_argnums=0,
                devices=self.devices,
            )

        def on_device(variables: Any, rows: Any, controls: Any) -> Any:
            return gradients(variables, jax.tree.map(lambda x: x[0], rows), controls)

        summed = self._on_each(on_device, (_WHOLE, _SPLIT, _WHOLE), _WHOLE)
        sharding = self.state_sharding(state)
        return jax.jit(
            lambda state, rows, controls: update(
                state, summed(state.variables, rows, controls), controls
            ),
            in_shardings=(sharding, self.split, self.whole),
            out_shardings=(sharding, self.whole),
            donate_argnums=0,
        )

    def _on_each(self, function: Any, in_specs: Any, out_specs: Any) -> Any:
        # With the check on, JAX would sum gradients over devices once for every microbatch.
        return jax.shard_map(
            function, mesh=self._mesh, in_specs=in_specs, out_specs=out_specs, check_vma=False
        )
