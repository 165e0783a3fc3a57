"""Kills training and breaks its storage, and checks that every run ends as an undisturbed one.

    python -m benchmarks.fault_drill [--kills 30] [--seed 0] [--on local gs s3]

On each kind of storage, reads fail and writes are slow throughout. Half of the kills hit a run that
stays on one device, which must match bit for bit. The others hit a run that changes devices and
strategy at every restart, which must match within float32 rounding. One more run meets a full
disk, a newest checkpoint that cannot be read, and a damaged one. The buckets are on loopback.
"""

import argparse
import contextlib
import json
import os
import random
import resource
import shutil
import signal
import subprocess
import sys
import tempfile
import time
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from etils import epath

from benchmarks import faults
from t2t_jax import storage
from t2t_jax.checkpoint.checkpoints import Checkpoints
from tests import buckets

STEPS_PER_KILL = 20
SETTINGS = (
    "model.encoder_layers=1 model.decoder_layers=1 model.d_model=16 model.d_ff=32 model.heads=2 "
    "model.dropout=0.1 train.batch_tokens=384 train.precision=float32 train.learning_rate=0.001 "
    "train.log_every=2 train.checkpoint_every=10 train.validate_every=50 "
    "train.validate_sentences=8 decode.extra_length=2"
)
LAYOUTS = [(2, "pmap"), (3, "mesh"), (4, "fsdp"), (1, "pmap")]
ROUNDING = 1e-4
KINDS = ["local", "gs", "s3"]


class Run:
    def __init__(
        self, folder: epath.Path, steps: int, env: dict[str, str], counts: Counter[str] | None
    ) -> None:
        """`counts` collects the faults that it meets. Without it, the storage is sound."""
        self.folder, self.steps, self._env, self._counts = folder, steps, env, counts
        self.checkpoints = Checkpoints(folder)

    def start(self, devices: int = 1, strategy: str = "pmap", **env: str) -> subprocess.Popen[str]:
        settings = [f"--set={s}" for s in (*SETTINGS.split(), f"parallel.strategy={strategy}")]
        command = ["train", "demo", f"--out={self.folder}", f"--steps={self.steps}", *settings]
        env |= {"JAX_PLATFORMS": "cpu", "JAX_NUM_CPU_DEVICES": str(devices)}
        env |= {"T2T_LEASE_SECONDS": "6"}  # After each kill, the next start waits this long.
        return subprocess.Popen(
            [
                sys.executable,
                "-m",
                "t2t_jax" if self._counts is None else faults.__name__,
                *command,
            ],
            env=os.environ | self._env | env,
            stderr=subprocess.PIPE,
            text=True,
        )

    def errors_of(self, process: subprocess.Popen[str]) -> str:
        errors = process.communicate()[1]
        require("Traceback" not in errors or process.returncode < 0, errors)
        return errors

    def finish(self) -> str:
        """Starts again after status 75, as the launchers do."""
        errors = ""
        for _ in range(5):
            errors += self.errors_of(process := self.start())
            if process.returncode != os.EX_TEMPFAIL:
                break
        require(process.returncode == 0, errors)
        self.count_failed_reads(errors)
        return errors

    def count_failed_reads(self, errors: str) -> None:
        if self._counts is not None:
            self._counts["failed reads"] += errors.count(faults.FAILED_READ)

    def running_at(self, step: int, *layout: Any, **env: str) -> subprocess.Popen[str]:
        """A process that has logged at least this step. It too starts again after status 75."""
        errors = ""
        for _ in range(5):
            process = self.start(*layout, **env)
            for line in process.stderr or ():
                errors += line
                done = line.removeprefix("Training: ").partition("/")[0].replace(",", "")
                if done.isdecimal() and int(done) >= step:
                    self.count_failed_reads(errors)
                    return process
            if process.wait() != os.EX_TEMPFAIL:
                break
        sys.exit(f"The drill failed: a run ended before it could be hit\n{errors}")

    def losses(self) -> list[tuple[int, float]]:
        lines = (self.folder / "metrics.jsonl").read_text().splitlines()
        return [(r["step"], r.get("loss", r.get("dev_loss"))) for r in map(json.loads, lines)]

    def is_saving(self, process: subprocess.Popen[str]) -> bool:
        if storage.is_remote(self.folder):
            return any(storage.local_cache_dir().glob(f".scratch-*-{process.pid}.*/weights*"))
        return any(Path(self.folder).glob("checkpoints/.*.partial"))

    def newest(self) -> int:
        """The last step that is stored whole, counting what was set aside as unreadable."""
        aside = [p for p in storage.children(self.folder / "checkpoints") if "unread" in p.name]
        return max([0, *self.checkpoints.resumable_steps(), *(int(p.name[:8]) for p in aside)])


def require(condition: bool, problem: str) -> None:
    if not condition:
        sys.exit(f"The drill failed: {problem}")


def kill_once(
    run: Run, layout: tuple[int, str], number: signal.Signals, moment: str, rng: random.Random
) -> str:
    """Kills the run once, and returns the kind of moment that the signal really hit."""
    before = run.newest()
    if moment == "start-up":
        process = run.start(*layout)
        time.sleep(rng.uniform(0.5, 4))
    else:
        process = run.running_at(0, *layout)
        time.sleep(rng.uniform(0, 0.1))
    while moment == "save" and not run.is_saving(process) and process.poll() is None:
        time.sleep(0.001)
    time.sleep(rng.uniform(0, 0.5 if storage.is_remote(run.folder) else 0.05))
    hit = moment if moment == "start-up" else "save" if run.is_saving(process) else "steps"
    process.send_signal(number)
    errors = run.errors_of(process)
    require(process.returncode in (-number, 128 + number), f"status {process.returncode}\n{errors}")
    require(run.newest() >= before, f"the checkpoint of step {before} is gone\n{errors}")
    return hit


def compare(name: str, run: Run, reference: Run, tolerance: float) -> None:
    ours, theirs = run.losses(), reference.losses()
    require(
        [s for s, _ in ours] == [s for s, _ in theirs], f"{name}: steps are missing or repeated"
    )
    error = max(abs(a - b) / b for (_, a), (_, b) in zip(ours, theirs, strict=True))
    require(error <= tolerance, f"{name}: losses differ by {error:.1e}")
    weights = [(r.folder / "model/weights.safetensors").read_bytes() for r in (run, reference)]
    require(tolerance > 0 or weights[0] == weights[1], f"{name}: the weights differ")
    print(f"{name}: {len(ours)} losses, largest relative difference {error:.1e}", flush=True)


@contextlib.contextmanager
def small_disk(folder: Path) -> Iterator[bool]:
    """Mounts 60 MB at `folder`, where that is allowed. Yields whether it was."""
    folder.mkdir()
    mount = ["mount", "-t", "tmpfs", "-o", "size=60m", "tmpfs", str(folder)]
    mounted = subprocess.run(mount, capture_output=True).returncode == 0
    try:
        yield mounted
    finally:
        if mounted:
            subprocess.run(["umount", str(folder)], check=True)


def meet_full_disk(run: Run, disk: Path, mounted: bool) -> None:
    """A run in a bucket needs a disk too, on which it builds each checkpoint."""
    env = {}
    if storage.is_remote(run.folder):
        env = {
            "T2T_CACHE_DIR": str(disk),
            "JAX_COMPILATION_CACHE_DIR": str(storage.local_cache_dir() / "compiled"),
        }
    process = run.running_at(30, **env)
    if mounted:
        with contextlib.suppress(OSError), open(disk / "filler", "wb", 0) as filler:
            while process.poll() is None:  # Also fill the space of deleted checkpoints.
                with contextlib.suppress(OSError):
                    filler.write(bytes(1 << 20))
                time.sleep(0.001)
    else:  # Without the right to mount, a limit on file sizes makes the same writes fail.
        resource.prlimit(process.pid, resource.RLIMIT_FSIZE, (4096, 4096))
    errors = run.errors_of(process)
    require(process.returncode == 2 and "Could not save" in errors, errors)
    (disk / "filler").unlink(missing_ok=True)
    require(run.newest() > 0, "no checkpoint outlived the full disk")


def meet_bad_checkpoint(run: Run, reason: str) -> None:
    process = run.running_at(run.newest() + 12)
    process.terminate()
    run.errors_of(process)
    newest = run.checkpoints.path(run.checkpoints.steps()[-1])
    if reason == "unreadable":
        (newest / "checksums.json").unlink()
    else:
        files = storage.children(newest / "weights/ocdbt.process_0/d")
        largest = max(files, key=lambda path: path.stat().length)
        largest.write_bytes(largest.read_bytes()[:100])
    process = run.running_at(0)
    process.terminate()
    run.errors_of(process)
    # Reads may fail before they get to the damage.
    aside = (newest.with_suffix(f".{name}") for name in (reason, "unreadable"))
    require(any((x / "history.json").exists() for x in aside), f"{newest} was not kept")


@contextlib.contextmanager
def place(
    kind: str, folder: Path, counts: Counter[str]
) -> Iterator[tuple[epath.Path, dict[str, str]]]:
    """Where the runs go, and their environment. The drill's own reads are not disturbed."""
    if kind == "local":
        yield storage.locate(folder), {}
        return
    with buckets.serving(kind) as env:
        os.environ.update(env)
        import fsspec

        fsspec.config.set_conf_env(fsspec.config.conf)
        with faults.unreliable(env[buckets.ENDPOINT[kind]], counts) as proxy:
            yield storage.locate(f"{kind}://box"), {buckets.ENDPOINT[kind]: proxy}


def drill(kind: str, folder: Path, reference: Run, kills: int, rng: random.Random) -> None:
    hits: Counter[str] = Counter()
    with place(kind, folder, hits) as (root, env):
        for name, layouts, limit in (("same", [(1, "pmap")], 0.0), ("changing", LAYOUTS, ROUNDING)):
            run = Run(root / name, reference.steps, env, hits)
            for kill in range(kills // 2):
                number = (signal.SIGKILL, signal.SIGTERM)[rng.random() < 0.4]
                moment = rng.choices(["start-up", "steps", "save"], [1, 3, 3])[0]
                hit = kill_once(run, layouts[kill % len(layouts)], number, moment, rng)
                hits[f"{number.name} in {hit}"] += 1
            run.finish()
            compare(f"{kind}, {kills // 2} kills, {name} layout", run, reference, limit)
        with small_disk(disk := folder / f"disk-{kind}") as mounted:
            run = Run(root / disk.name / "run", reference.steps, env, hits)
            meet_full_disk(run, disk, mounted)
            for reason in ("unreadable", "damaged"):
                meet_bad_checkpoint(run, reason)
            run.finish()
            full = "full disk" if mounted else "limited file size"
            compare(f"{kind}, {full}, unreadable and damaged checkpoints", run, reference, 0)
    print(", ".join(f"{count} × {hit}" for hit, count in sorted(hits.items())), flush=True)


def main(kills: int, seed: int, on: list[str]) -> None:
    require("s3" not in on or bool(buckets.MINIO), "s3 needs MinIO; `make minio` gets it")
    rng, folder = random.Random(seed), Path(tempfile.mkdtemp(prefix="t2t-drill-"))
    print(f"Working in {folder}", flush=True)
    steps = 150 + STEPS_PER_KILL * kills // 2
    reference = Run(storage.locate(folder) / "reference", steps, {}, None)
    reference.finish()
    for kind in on:
        drill(kind, folder, reference, kills, rng)
    shutil.rmtree(folder)
    print("Nothing was lost.")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--kills", type=int, default=30, help="on each kind of storage")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--on", nargs="+", choices=KINDS, default=KINDS)
    main(**vars(parser.parse_args()))
