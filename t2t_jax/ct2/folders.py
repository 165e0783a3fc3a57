"""Finds the CTranslate2 folder of a model: an export, or a conversion that is kept in the cache."""

import contextlib
import hashlib
import os
from collections.abc import Callable, Iterator
from pathlib import Path

from t2t_jax import __version__, storage
from t2t_jax.checkpoint.convertible import require_convertible
from t2t_jax.checkpoint.model_folder import CONFIG, VOCABULARY, SavedModel, find_model, read_model
from t2t_jax.checkpoint.shortlist_file import read_shortlist
from t2t_jax.ct2 import agreement, convert, library
from t2t_jax.data.vocab import Vocabulary
from t2t_jax.errors import UserError
from t2t_jax.progress import log
from t2t_jax.storage import PathLike

_MOST_KEPT = 8


def is_export(path: PathLike) -> bool:
    return storage.kind_of(path) == "export"


def settings_folder(path: PathLike) -> PathLike:
    """Where the config and the vocabulary of a run, a model or an export are."""
    if not is_export(path):
        return find_model(path)
    if not (storage.locate(path) / CONFIG).exists():
        raise UserError(
            f"{path} is an export without our settings. Give the model that it was made from, or "
            "export that again with --format ctranslate2."
        )
    return path


@contextlib.contextmanager
def converted(
    path: PathLike, precision: str, shortlist: bool, check: Callable[[SavedModel], Vocabulary]
) -> Iterator[Path]:
    """A local folder, which lasts until the block ends. `check` vouches for the weights."""
    version = library.load("--engine ctranslate2").__version__
    folder = settings_folder(path)
    with storage.on_disk(folder) as local:
        # This also refuses a shortlist that is missing or damaged.
        pieces = read_shortlist(folder, (local / VOCABULARY).read_bytes()) if shortlist else None
        if is_export(path):
            storage.require_intact(folder, local)
            yield local
            return
        quantization = "int8" if precision == "int8" else "float32"
        # A conversion is compared with our code once, so an edit of that code needs a new one.
        code = f"{__version__} {agreement.code_digest()} {version}"
        digest = hashlib.sha256(f"{code} {quantization} {shortlist}".encode())
        for file in (local / CONFIG, local / VOCABULARY, *sorted(local.glob("*.safetensors"))):
            with open(file, "rb") as content:
                digest.update(hashlib.file_digest(content, "sha256").digest())
    cache = storage.local_cache_dir() / "ctranslate2"
    kept = cache / digest.hexdigest()[:16]
    with storage.lock(cache / ".lock"):
        if not _is_intact(kept):
            saved = read_model(folder)
            require_convertible(saved, convert.NAME, convert.obstacles(saved.config.model))
            log.info(f"Converting {folder} for {convert.NAME}, once")
            with storage.new_folder(kept, "export", convert.CHECKED.__contains__) as staging:
                convert.write(saved, check(saved), staging, quantization, pieces)
        os.utime(kept)
        for old in sorted(filter(is_export, cache.iterdir()), key=os.path.getmtime)[:-_MOST_KEPT]:
            storage.remove_folder(old)
        yield kept


def _is_intact(folder: Path) -> bool:
    with contextlib.suppress(UserError, FileNotFoundError):
        storage.require_intact(folder)
        return True
    return False
