"""A run's checkpoints, one folder a step.

Weights and optimizer state are separate Orbax items, so an older checkpoint can shed the larger.
If several hosts write, the folder holds one `part-N-of-M` for each, and is whole once all are.
"""

import errno
import itertools
import json
import os
import re
import shutil
from collections.abc import Callable, Collection
from typing import Any, TypeVar

import jax
from etils import epath

from t2t_jax import storage
from t2t_jax.checkpoint import arrays
from t2t_jax.checkpoint.arrays import Arrays
from t2t_jax.errors import TransientError, UserError
from t2t_jax.progress import log

T = TypeVar("T")

WEIGHTS, OPTIMIZER = "weights", "optimizer"
KEPT_WHOLE = 2  # One to resume from, and one in case that is damaged.
_HISTORY, _CHECKSUMS = "history.json", "checksums.json"
_PART = re.compile(r"part-\d+-of-(\d+)")
_OWN = re.compile(rf"{WEIGHTS}|{OPTIMIZER}|(history|checksums|format)\.json|\..*|{_PART.pattern}")
# This is how TensorStore reports bytes that it has read and found wrong or too few.
_PROOF_OF_DAMAGE = re.compile("DATA_LOSS|OUT_OF_RANGE|Requested byte range")


class Damaged(UserError):
    """The checkpoint was read, and is not what was written. Any other failure may pass."""


class Checkpoints:
    def __init__(self, run: epath.Path) -> None:
        self._folder = run / "checkpoints"

    def path(self, step: int) -> epath.Path:
        return self._folder / f"{step:08d}"

    def steps(self) -> list[int]:
        """The steps whose checkpoints are whole, oldest first."""
        return [step for step in self._begun() if self._each_part_has(step, storage.MARKER)]

    def written_steps(self) -> list[int]:
        """Also those whose marker is missing just now. The history is written right before it."""
        return [s for s in self._begun() if self._each_part_has(s, storage.MARKER, _HISTORY)]

    def resumable_steps(self) -> list[int]:
        return [step for step in self.steps() if self._each_part_has(step, OPTIMIZER)]

    def save(
        self, step: int, items: dict[str, Arrays], history: dict[str, Any], as_part: bool = False
    ) -> None:
        """With `as_part`, the items hold this host's pieces, and every host must save its own."""
        part = f"part-{jax.process_index()}-of-{jax.process_count()}"
        folder = self.path(step) / part if as_part else self.path(step)
        with storage.new_folder(folder, "checkpoint") as staging:
            if shutil.disk_usage(staging).free < sum(x.nbytes for x in jax.tree.leaves(items)):
                raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
            for name, tree in items.items():
                arrays.write(staging / name, tree)
            checksums = {name: arrays.checksum(tree) for name, tree in items.items()}
            (staging / _CHECKSUMS).write_text(json.dumps(checksums))
            (staging / _HISTORY).write_text(json.dumps(history))

    def save_history(self, step: int, history: dict[str, Any]) -> None:
        """Brings a checkpoint up to date, if there is one of this step."""
        if storage.kind_of(first := self._parts(step)[0]):
            storage.write_file(first / _HISTORY, json.dumps(history))

    def history(self, step: int) -> dict[str, Any]:
        return self._read(step, lambda: json.loads((self._parts(step)[0] / _HISTORY).read_bytes()))

    def load(self, step: int, item: str) -> Arrays:
        def of_part(folder: epath.Path) -> Arrays:
            if not storage.kind_of(folder):
                raise FileNotFoundError(f"no {storage.MARKER}")
            expected = json.loads((folder / _CHECKSUMS).read_bytes())[item]
            with storage.on_disk(folder / item) as local:
                tree = arrays.read(local)
            if arrays.checksum(tree) != expected:
                raise Damaged("wrong checksum")
            return tree

        parts = self._read(step, lambda: list(map(of_part, self._parts(step))))
        return arrays.joined(parts) if len(parts) > 1 else parts[0]

    def restore_latest(self) -> dict[str, Any]:
        """The items and history of the newest one that can be read. Newer ones are set aside."""
        failures: dict[int, UserError] = {}
        for step in reversed(self.written_steps()):
            if failures and not self._each_part_has(step, OPTIMIZER):
                break  # This one and all before it were kept for their weights alone.
            try:
                restored = {item: self.load(step, item) for item in (OPTIMIZER, WEIGHTS)}
                restored["history"] = self.history(step)
            except UserError as error:
                failures[step] = error
                log.warning(f"{error} Trying an earlier one.")
                continue
            for failed, cause in failures.items():
                self._set_aside(failed, "damaged" if isinstance(cause, Damaged) else "unreadable")
            return restored
        problem = f"No checkpoint in {self._folder} can be resumed from, and none was changed."
        if failures and not isinstance(failures[max(failures)], Damaged):
            raise TransientError(f"{problem} Try again, or choose another --out.")
        raise UserError(f"{problem} Choose another --out.")

    def prune(self, weights: Collection[int], whole: Collection[int]) -> None:
        """Keeps all of the steps in `whole`, the weights of those in `weights`, and no others.

        It leaves a checkpoint alone if the user has put a file into it.
        """
        for step in self.steps():
            names = (child.name for child in storage.children(self.path(step)))
            if step in whole or step > max(whole) or not all(map(_OWN.fullmatch, names)):
                continue
            if step not in weights:
                self._remove(step)
                continue
            for part in self._parts(step):
                storage.remove_folder(part / OPTIMIZER)

    def remove_unfinished(self) -> None:
        """Clears away the saves that were cut short. Call it only while no host is saving."""
        for step in set(self._begun()) - set(self.written_steps()):
            self._remove(step)
        for path in storage.children(self._folder):
            if re.fullmatch(r"\.\d+\.partial", path.name):
                storage.remove_folder(path)

    def _read(self, step: int, attempt: Callable[[], T]) -> T:
        try:
            return storage.patiently(
                attempt, lambda e: isinstance(e, Exception) and not _proves_damage(e)
            )
        except Exception as error:  # Orbax and TensorStore have no one exception for bad files.
            cause = f"({str(error)[:120]})"
            if _proves_damage(error):
                raise Damaged(f"The checkpoint {self.path(step)} is damaged {cause}.") from error
            problem = f"The checkpoint {self.path(step)} cannot be read just now {cause}."
            raise TransientError(problem) from error

    def _set_aside(self, step: int, reason: str) -> None:
        """Training will write this step anew, so the old folder needs another name."""
        names = (self._folder / f"{step:08d}.{reason}{n or ''}" for n in itertools.count())
        aside = next(name for name in names if not storage.children(name))
        if storage.is_remote(aside):
            storage.copy_within_bucket(self.path(step), aside)
            self._remove(step)
        else:
            self.path(step).rename(aside)
        log.warning(f"Moved {self.path(step)} to {aside.name}. Remove it once you do not need it.")

    def _remove(self, step: int) -> None:
        """Without a history and a marker, what a kill leaves here counts as unfinished."""
        for name in (_HISTORY, storage.MARKER):
            storage.remove_file(self._parts(step)[0] / name)
        storage.remove_folder(self.path(step))

    def _begun(self) -> list[int]:
        found = storage.patiently(lambda: storage.children(self._folder))
        return sorted(int(path.name) for path in found if path.name.isdigit())

    def _parts(self, step: int) -> list[epath.Path]:
        """The folders that must all be there."""
        folder = self.path(step)
        for child in storage.patiently(lambda: storage.children(folder)):
            if part := _PART.fullmatch(child.name):
                return [folder / f"part-{n}-of-{part[1]}" for n in range(int(part[1]))]
        return [folder]

    def _each_part_has(self, step: int, *names: str) -> bool:
        """It lists the folders, because asking whether a file exists hides a failed read."""

        def has_any(part: epath.Path) -> bool:
            return any(child.name in names for child in storage.children(part))

        return storage.patiently(lambda: all(map(has_any, self._parts(step))))


def _proves_damage(error: BaseException | None) -> bool:
    if error is None:
        return False
    is_wrong = isinstance(error, Damaged | json.JSONDecodeError | UnicodeDecodeError)
    return is_wrong or bool(_PROOF_OF_DAMAGE.search(str(error))) or _proves_damage(error.__cause__)
