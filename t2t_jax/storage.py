"""Files and folders that appear whole or not at all, on a disk or in a bucket.

A bucket has no rename, so a folder counts as whole only once it holds `format.json`, which is
written last. Nor can a bucket be memory-mapped, so folders are built and read on a local disk.
"""

import fcntl
import json
import os
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

from etils import epath

from t2t_jax.errors import UserError
from t2t_jax.progress import gigabytes, log

PathLike = str | os.PathLike[str]

FORMAT_VERSION = 1
MARKER = "format.json"


def is_remote(path: PathLike) -> bool:
    return "://" in os.fspath(path)


def locate(path: PathLike) -> epath.Path:
    if not is_remote(path):
        return epath.Path(os.path.expanduser(path))
    if not os.fspath(path).startswith("gs://"):
        raise UserError(f"{path}: only local paths and gs:// buckets are supported.")
    os.environ.setdefault("EPATH_USE_TF", "0")  # Otherwise epath imports TensorFlow if it can.
    return epath.Path(path)


def _user_cache() -> Path:
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "t2t-jax"


def cache_dir() -> epath.Path:
    """Where prepared data lives. It may be a bucket."""
    return locate(os.environ.get("T2T_CACHE_DIR") or _user_cache())


def local_cache_dir() -> Path:
    """Where whatever needs a real disk lives: compiled programs, TFDS builds, local copies."""
    return _user_cache() if is_remote(cache_dir()) else Path(cache_dir())


def data_dir() -> Path:
    """Where downloads are looked for first. It may be read-only."""
    path = os.environ.get("T2T_DATA_DIR") or _user_cache() / "downloads"
    if is_remote(path):
        raise UserError(f"T2T_DATA_DIR is {path}, but it must be a local folder.")
    return Path(path).expanduser()


@contextmanager
def new_file(path: PathLike) -> Iterator[BinaryIO]:
    """A file that replaces `path` when the block ends without an error."""
    if is_remote(path):
        with tempfile.NamedTemporaryFile() as buffer:
            yield buffer  # type: ignore[misc]
            buffer.flush()
            _copy(buffer.name, path)
        return
    if os.path.exists(path) and not os.path.isfile(path):  # /dev/stdout or a pipe
        with open(path, "wb") as file:
            yield file
        return
    final = Path(os.path.realpath(path))
    if not final.parent.is_dir():
        raise UserError(f"Cannot write {path}: the folder {final.parent} does not exist.")
    partial = final.with_name(f".{final.name}.{os.getpid()}.partial")
    try:
        with open(partial, "wb") as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        if final.exists():
            shutil.copymode(final, partial)
        partial.replace(final)
    finally:
        partial.unlink(missing_ok=True)


def write_file(path: PathLike, content: bytes | str) -> None:
    with new_file(path) as file:
        file.write(content.encode() if isinstance(content, str) else content)


def mark_whole(folder: PathLike, kind: str) -> None:
    write_file(locate(folder) / MARKER, json.dumps({"kind": kind, "version": FORMAT_VERSION}))


def kind_of(folder: PathLike) -> str | None:
    """What a whole folder holds ("run", "model", ...), or None for any other path."""
    marker = locate(folder) / MARKER
    if not marker.exists():
        return None
    try:
        content = json.loads(marker.read_bytes())
        kind, version = str(content["kind"]), int(content["version"])
    except (ValueError, KeyError, TypeError):
        return None
    if version > FORMAT_VERSION:
        raise UserError(
            f"{folder} has format version {version}, and this t2t-jax reads up to "
            f"{FORMAT_VERSION}. Upgrade t2t-jax."
        )
    return kind


@contextmanager
def new_folder(path: PathLike, kind: str) -> Iterator[Path]:
    """An empty local folder that replaces `path` when the block ends without an error."""
    final = locate(path)
    if is_remote(final):
        local_cache_dir().mkdir(parents=True, exist_ok=True)
        staging = Path(tempfile.mkdtemp(prefix=".upload-", dir=local_cache_dir()))
    else:
        staging = Path(final).absolute().with_name(f".{final.name}.partial")
        shutil.rmtree(staging, ignore_errors=True)  # Left by a killed process.
        staging.mkdir(parents=True)
    try:
        yield staging
        mark_whole(staging, kind)
        files = sorted(_files_below(staging), key=lambda name: name == MARKER)
        remove_folder(final)
        if is_remote(final):
            for name in files:
                _copy(staging / name, final / name)
        else:
            for name in files:  # A machine that loses power must not keep a name without its data.
                with open(staging / name, "rb") as file:
                    os.fsync(file.fileno())
            staging.rename(final)
    finally:
        shutil.rmtree(staging, ignore_errors=True)


def require_vacant(path: PathLike) -> None:
    if locate(path).is_file() or children(path):
        raise UserError(f"{path} exists and is not empty. Remove it, or choose another --out.")
    if not is_remote(path) and (os.path.islink(path) or Path(path).resolve() == Path.cwd()):
        raise UserError(f"{path} cannot be replaced by a new folder. Give a name inside it.")


def remove_folder(path: PathLike) -> None:
    folder = locate(path)
    if (folder / MARKER).exists():
        (folder / MARKER).unlink()  # First, so that a half-removed folder is not taken as whole.
    if folder.exists():
        folder.rmtree()


def children(path: PathLike) -> list[epath.Path]:
    folder = locate(path)
    return sorted(folder.iterdir()) if folder.is_dir() else []


def copy_folder(source: PathLike, destination: Path) -> None:
    for name in _files_below(source):
        (destination / name).parent.mkdir(parents=True, exist_ok=True)
        _copy(locate(source) / name, destination / name)


@contextmanager
def on_disk(folder: PathLike) -> Iterator[Path]:
    """The folder itself, or a temporary local copy if it is in a bucket."""
    if not is_remote(folder):
        yield Path(folder).absolute()
        return
    local_cache_dir().mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix=".download-", dir=local_cache_dir()) as copy:
        copy_folder(folder, Path(copy))
        yield Path(copy).absolute()


def _files_below(folder: PathLike) -> Iterator[str]:
    for child in children(folder):
        if child.is_dir():
            yield from (f"{child.name}/{name}" for name in _files_below(child))
        else:
            yield child.name


def _copy(source: PathLike, destination: PathLike) -> None:
    with locate(source).open("rb") as reader, locate(destination).open("wb") as writer:
        shutil.copyfileobj(reader, writer, 1 << 24)


@contextmanager
def lock(path: PathLike, refusal: str | None = None) -> Iterator[None]:
    """Holds a lock that dies with its process. Waits for it, unless given a `refusal` to raise."""
    if is_remote(path):
        yield
        return
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    with open(path, "a") as file:
        try:
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            if refusal:
                raise UserError(refusal) from None
            log.info(f"Waiting for the process that holds {path}")
            fcntl.flock(file, fcntl.LOCK_EX)
        except OSError as error:  # Some cluster file systems have no locks.
            log.warning(f"Cannot lock {path} ({error.strerror}); run only one job there at a time.")
        yield


def nearest_existing(path: PathLike) -> Path:
    path = Path(path).absolute()
    return next(folder for folder in (path, *path.parents) if folder.exists())


def require_space(path: PathLike, size: float, purpose: str, remedy: str) -> None:
    if is_remote(path):
        return
    free = shutil.disk_usage(nearest_existing(path)).free
    if free < size:
        raise UserError(
            f"{purpose} needs {gigabytes(size)} in {path}, but only {gigabytes(free)} is free. "
            f"Free some space, or {remedy}."
        )
