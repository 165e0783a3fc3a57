"""What happens to the file that a translation replaces. It may hold somebody's work."""

import hashlib
import io
import itertools
import os
import re
from contextlib import suppress
from pathlib import Path
from typing import Any

from t2t_jax import storage
from t2t_jax.progress import log
from t2t_jax.storage import PathLike


def is_stream(output: PathLike) -> bool:
    """These may lead to a file that the shell has opened, which is added to and not replaced."""
    return bool(re.fullmatch(r"-|/dev/std(out|err)|/(dev|proc/self)/fd/\d+", os.fspath(output)))


def content_of(output: PathLike) -> bytes:
    """What writing to `output` would destroy: nothing, if it is new, blank or a stream."""
    if is_stream(output):
        return b""
    file = storage.locate(output)
    if not (storage.patiently(file.exists) if storage.is_remote(file) else os.path.isfile(file)):
        return b""
    content = storage.patiently(file.read_bytes)
    return content if content.strip(b" \t\r\n\0\xef\xbb\xbf\xff\xfe") else b""


def back_up(output: PathLike, content: bytes) -> None:
    """Keeps a numbered copy, as `cp --backup` does, unless we wrote `content` there ourselves."""
    if is_ours(output, io.BytesIO(content)):
        return
    copies = (storage.locate(f"{output}.~{number}~") for number in itertools.count(1))
    copy = next(copy for copy in copies if not copy.exists())
    if not storage.is_remote(copy):  # The copy must be as private as the file.
        Path(copy).touch(os.stat(storage.locate(output)).st_mode & 0o777)
    storage.write_file(copy, content)
    log.warning(f"{output} may have been edited, so its earlier content is kept as {copy}.")


def is_ours(output: PathLike, stream: Any) -> bool:
    """Whether the binary `stream` holds what we last wrote to `output`."""
    with suppress(OSError):
        return _receipt(output).read_text() == hashlib.file_digest(stream, "sha256").hexdigest()
    return False


def note_as_ours(output: PathLike, stream: Any) -> None:
    """Without the note, which lies in the cache, the file is merely treated as somebody's work."""
    with suppress(OSError):
        _receipt(output).parent.mkdir(parents=True, exist_ok=True)
        _receipt(output).write_text(hashlib.file_digest(stream, "sha256").hexdigest())


def full_name(path: PathLike) -> str:
    """The same for every path that leads to one file, links included."""
    file = storage.locate(path)
    return str(file) if storage.is_remote(file) else os.path.realpath(file)


def _receipt(output: PathLike) -> Path:
    name = hashlib.sha256(os.fsencode(full_name(output))).hexdigest()
    return storage.local_cache_dir() / "translated" / name
