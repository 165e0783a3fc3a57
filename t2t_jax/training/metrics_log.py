"""`metrics.jsonl`, and the same numbers as TensorBoard events."""

import contextlib
import json
import math
import struct
import sys
import time
from collections.abc import Iterator
from typing import Any

from etils import epath

from t2t_jax import storage
from t2t_jax.progress import log
from t2t_jax.training.history import History

# If PyTorch is installed, tensorboardX spends seconds on importing it, for a type hint.
_torch = sys.modules.setdefault("torch", None)  # type: ignore[arg-type]
try:
    from tensorboardX.proto.event_pb2 import Event
    from tensorboardX.record_writer import masked_crc32c
finally:
    if _torch is None:
        del sys.modules["torch"]

Record = dict[str, Any]
_SECONDS_BETWEEN_UPLOADS = 30


def read_records(run: epath.Path) -> Iterator[Record]:
    path = run / "metrics.jsonl"
    for line in path.read_bytes().splitlines() if path.exists() else ():
        with contextlib.suppress(ValueError):  # A kill can cut the last line short.
            yield json.loads(line)


class MetricsLog:
    """Opening it forgets what was logged after the checkpoint, since those steps are made again."""

    def __init__(self, run: epath.Path, history: History) -> None:
        self._paths = run / "metrics.jsonl", run / "tensorboard" / "events.out.tfevents.0.t2t"
        self._contents = bytearray(), bytearray(_framed(Event(file_version="brain.Event:2")))
        self._can_append = False
        self._written = -math.inf
        validated = {validation.step for validation in history.validations}
        for record in read_records(run):
            step = record["step"]
            if step in validated if "dev_loss" in record else step <= history.step:
                self._remember(record)
        if not storage.is_remote(run):
            self._paths[1].parent.mkdir(exist_ok=True)
        self.flush()

    def add(self, record: Record) -> None:
        # JSON has no NaN.
        additions = self._remember({k: v if math.isfinite(v) else None for k, v in record.items()})
        if self._can_append:
            with self._surviving_errors():
                for path, addition in zip(self._paths, additions, strict=True):
                    with open(path, "ab") as file:
                        file.write(addition)
        elif time.monotonic() - self._written > _SECONDS_BETWEEN_UPLOADS:
            self.flush()

    def flush(self) -> None:
        """Writes the files anew if they are behind: in a bucket, or after a failed write."""
        if not self._can_append:
            self._written = time.monotonic()
            with self._surviving_errors():
                for path, content in zip(self._paths, self._contents, strict=True):
                    storage.write_file(path, bytes(content))
                self._can_append = not storage.is_remote(self._paths[0])

    def _remember(self, record: Record) -> tuple[bytes, bytes]:
        event = Event(wall_time=record["time"], step=record["step"])
        for name, value in record.items():
            if name not in ("step", "time") and value is not None:
                event.summary.value.add(tag=name, simple_value=value)
        additions = f"{json.dumps(record)}\n".encode(), _framed(event)
        for content, addition in zip(self._contents, additions, strict=True):
            content.extend(addition)
        return additions

    @contextlib.contextmanager
    def _surviving_errors(self) -> Iterator[None]:
        try:
            yield
        except Exception as error:  # A bucket's client has exceptions of its own.
            self._can_append = False
            log.warning(f"Could not write {self._paths[0]} ({error}); will try again.")


def _framed(event: Event) -> bytes:
    """A TFRecord. tensorboardX's own writer has a thread that hangs training if the disk fills."""
    payload = event.SerializeToString()
    parts = struct.pack("<Q", len(payload)), payload
    return b"".join(part + struct.pack("<I", masked_crc32c(part)) for part in parts)
