"""The one rule for every command that writes a file: it never replaces one of its inputs."""

import argparse
import os
import re
import stat
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

from t2t_jax import storage
from t2t_jax.errors import UserError

# The options that name files. `--out` is a folder for some commands, and those check it themselves.
_OUTPUTS = "output", "out", "dump", "program"
_INPUTS = "input prefixes pairs train dev test config hypotheses ref source glossary memory mono"
# What runs and models are made of. The user's own files in such a folder may be replaced.
_STORED = re.compile(
    r"config\.yaml|vocab\.model|(weights|shortlist)\.safetensors|(format|origin|data|trackers)\.json"
    r"|metrics\.jsonl|test\.([\w-]+\.)?(source|target)|model\.bin|(checkpoints|distilled)/.+"
)


def require_harmless(arguments: argparse.Namespace) -> None:
    named = {key: path for key in _OUTPUTS if (path := getattr(arguments, key, None))}
    for key, path in named.items():
        if folder := _owner_of(path):
            raise UserError(f"--{key} {path} is a part of {folder}. Choose another name.")
    written = {f"--{key} {path}": _identity(path) for key, path in named.items() if path != "-"}
    if arguments.command in ("translate", "score"):  # They would go on to read their own output.
        written["Standard output"] = _identity(1)
    if any(written.values()):
        read = {_identity(path) for path in _inputs(arguments)} - {None}
        for name, identity in written.items():
            if identity in read:
                raise UserError(f"{name} is the input file. Choose another name.")


def _inputs(arguments: argparse.Namespace) -> Iterator[str | Path | int]:
    values = [getattr(arguments, key, None) or [] for key in _INPUTS.split()]
    if hasattr(arguments, "config"):
        from t2t_jax.cli.options import config_from  # It is slow to import.

        config = config_from(arguments)
        values += [config.vocab.type, config.data.files]
    for path in _paths(values):
        yield from (path, *Path(path).parents)  # `corpus.zip/member` is read from the zip.
    if getattr(arguments, "input", "") in (None, "-"):
        yield 0


def _paths(value: Any) -> list[str]:
    """A repeated option that takes two files holds a list of lists."""
    return [value] if isinstance(value, str) else [path for x in value for path in _paths(x)]


def _identity(file: str | Path | int) -> tuple[int, int] | None:
    """Of a regular file, by whatever name or descriptor it is given."""
    with suppress(OSError):
        status = os.stat(file if isinstance(file, int) else os.path.expanduser(file))
        if stat.S_ISREG(status.st_mode):
            return status.st_dev, status.st_ino
    return None


def _owner_of(path: str) -> str | None:
    """The run, model or prepared data that needs this file."""
    is_local = not storage.is_remote(path)
    file = storage.locate(os.path.realpath(storage.locate(path)) if is_local else path)
    # In a bucket each look costs a request, and `--out` of a dry run must contact nothing.
    if not (file.is_file() if is_local else _STORED.fullmatch(file.name)):
        return None
    for folder in file.parents if is_local else [file.parent]:
        with suppress(PermissionError):
            kind = storage.kind_of(folder)
            if kind == "prepared" or (kind and _STORED.fullmatch(str(file.relative_to(folder)))):
                return str(folder)
    return None
