"""The entries of `data.corpora` and `data.dev_sets`. What one leaves empty comes from `data`."""

import re
from dataclasses import dataclass
from typing import Annotated

from pydantic import BeforeValidator

from t2t_jax.errors import UserError

Names = Annotated[tuple[str, ...], BeforeValidator(lambda x: [x] if isinstance(x, str) else x)]
Langs = tuple[str, ...]  # The codes of a source and a target language, or none.
# A name goes into file names and into the keys of metrics.
NAME = re.compile(r"[A-Za-z0-9][\w-]{0,39}", re.ASCII)


@dataclass(frozen=True, kw_only=True)
class FilesConfig:
    files: Names = ()
    columns: tuple[str, ...] = ()
    encoding: str = ""
    langs: Langs = ()

    def _check(self, key: str) -> None:
        if len(self.files) not in (1, 2) or len(self.columns) not in (0, 2):
            raise UserError(f"Each of {key} takes one or two files, and two columns if any.")
        if len(self.langs) not in (0, 2):
            raise UserError(f"langs in {key} takes two language codes, source first.")


@dataclass(frozen=True, kw_only=True)
class CorpusConfig(FilesConfig):
    weight: float = 1.0
    dev: Names = ()
    test: Names = ()

    def __post_init__(self) -> None:
        self._check("data.corpora")
        if max(len(self.dev), len(self.test)) > 2:
            raise UserError("dev and test in data.corpora each take one or two files.")
        if not self.weight > 0:
            raise UserError(f"A weight in data.corpora is {self.weight}, but it must be above 0.")


@dataclass(frozen=True, kw_only=True)
class DevSetConfig(FilesConfig):
    name: str = ""

    def __post_init__(self) -> None:
        self._check("data.dev_sets")
        if not NAME.fullmatch(self.name):
            raise UserError(
                f"A name in data.dev_sets is {self.name[:50]!r}. It takes up to 40 English "
                "letters, digits, - and _."
            )


def dev_name(langs: Langs, directions: int) -> str:
    """Of a direction's own validation set."""
    return "-".join(langs) if directions > 1 else "dev"
