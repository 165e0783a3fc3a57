"""Lines and sentence pairs from plain or gzipped text files."""

import codecs
import gzip
import hashlib
import io
import itertools
import os
import select
import zlib
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager
from typing import NamedTuple

from t2t_jax import storage
from t2t_jax.errors import UserError
from t2t_jax.storage import PathLike

Pair = tuple[str, str]

_BLOCK_BYTES = 1 << 20
_BUSY_PIPE_BYTES = 4096  # Less is someone who waits for an answer.


@contextmanager
def open_text(path: PathLike) -> Iterator[io.BufferedIOBase]:
    """The bytes of a file, unzipped if need be."""
    if storage.is_remote(path):
        raise UserError(f"{path}: text files must be local. Copy it here, or pipe it in.")
    with ExitStack() as stack:
        try:
            file = stack.enter_context(open(os.path.expanduser(path), "rb"))
        except FileNotFoundError:
            raise UserError(f"{path} does not exist.") from None
        except IsADirectoryError:
            raise UserError(f"{path} is a folder, not a text file.") from None
        yield gzip.GzipFile(fileobj=file) if file.peek(2).startswith(b"\x1f\x8b") else file


def line_blocks(stream: io.BufferedIOBase, name: PathLike) -> Iterator[list[str]]:
    """The whole lines that have arrived so far, block by block.

    Only `\\n` ends a line. Python's other line breaks occur inside real sentences, and splitting
    at them would shift every later pair.
    """
    lines_before = 0
    unfinished: list[bytes] = []
    while True:
        try:
            block = _read_what_has_come(stream)
        except (EOFError, zlib.error, gzip.BadGzipFile):
            raise UserError(f"{name} is a damaged or cut-off gzip file.") from None
        whole, newline, rest = block.rpartition(b"\n")
        if newline or (not block and any(unfinished)):
            lines = _decode(b"".join([*unfinished, whole]), name, lines_before)
            lines_before += len(lines)
            unfinished.clear()
            yield lines
        if not block:
            return
        unfinished.append(rest)


def _read_what_has_come(stream: io.BufferedIOBase) -> bytes:
    """A pipe holds only 64 kB, which makes poor batches, so go on while its writer keeps up."""
    block = bytearray(stream.read1(_BLOCK_BYTES))
    while _BUSY_PIPE_BYTES <= len(block) < _BLOCK_BYTES and not stream.seekable():
        if not select.select([stream], [], [], 0.05)[0] or not (more := stream.read1(_BLOCK_BYTES)):
            break
        block += more
    return bytes(block)


def _decode(block: bytes, name: PathLike, lines_before: int) -> list[str]:
    if lines_before == 0 and b"\0" in block[:4]:  # UTF-16 can pass for UTF-8 full of NULs.
        raise UserError(f"{name} is UTF-16 or binary. Save it as UTF-8 text.")
    if lines_before == 0:
        block = block.removeprefix(codecs.BOM_UTF8)
    try:
        text = block.decode()
    except UnicodeDecodeError as error:
        line = lines_before + block.count(b"\n", 0, error.start) + 1
        raise UserError(f"{name}, line {line:,} is not UTF-8. Save it as UTF-8 text.") from None
    return [line.removesuffix("\r") for line in text.split("\n")]


def read_lines(path: PathLike) -> Iterator[str]:
    with open_text(path) as stream:
        for block in line_blocks(stream, path):
            yield from block


def write_lines(path: PathLike, lines: Iterable[str]) -> None:
    with storage.new_file(path) as file:
        for line in lines:
            file.write(f"{line}\n".encode())


def require_parallel(counts: dict[str, int]) -> None:
    """Refuses files, given with their numbers of lines, that are empty or cannot be aligned."""
    for name, count in counts.items():
        if not count:
            raise UserError(f"{name} is empty.")
    if len(set(counts.values())) > 1:
        listing = ", ".join(f"{name} has {count}" for name, count in counts.items())
        raise UserError(f"These files must have the same number of lines: {listing}.")


class ParallelFiles(NamedTuple):
    source: PathLike
    target: PathLike

    def pairs(self) -> Iterator[Pair]:
        counts = [0, 0]
        for source, target in itertools.zip_longest(*map(read_lines, self)):
            counts[0] += source is not None
            counts[1] += target is not None
            if counts[0] == counts[1]:
                yield source, target
        require_parallel(dict(zip(map(str, self), counts, strict=True)))

    def survey(self) -> tuple[int, str]:
        """Checks both files to their end. Returns the number of pairs and a digest of them."""
        digest, counts = hashlib.sha256(), {}
        for path in self:
            with open_text(path) as stream:
                if not os.path.isfile(os.path.expanduser(path)):
                    raise UserError(f"{path} is a pipe, but a corpus is read more than once.")
                count = 0
                for block in line_blocks(stream, path):
                    count += len(block)
                    digest.update("\n".join([*block, ""]).encode())
            counts[str(path)] = count
        require_parallel(counts)
        return count, digest.hexdigest()


class Corpus(NamedTuple):
    train: ParallelFiles
    dev: ParallelFiles | None
    test: ParallelFiles | None
