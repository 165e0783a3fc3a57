"""The files of a Hugging Face model, from the hub or a folder. Nothing in them is ever run."""

import contextlib
import json
import os
from pathlib import Path
from typing import Any

import ml_dtypes  # noqa: F401  (It teaches NumPy bfloat16.)
import numpy as np
import safetensors
import yaml
from jaxtyping import Float

from t2t_jax.errors import UserError, require_extra

Weights = dict[str, Float[np.ndarray, "..."]]


class Repository:
    """Files are fetched one by one, so a model that is refused costs only its config."""

    def __init__(self, source: str) -> None:
        folder = Path(os.path.expanduser(source))
        self._folder = folder if folder.is_dir() else None
        self.source = source
        self.name = folder.resolve().name if self._folder else source
        if not self._folder and (folder.exists() or source.startswith((".", "/", "~"))):
            raise UserError(f"{source} is not a folder. Give a model's folder or its hub name.")

    def find(self, name: str) -> Path | None:
        if self._folder:
            return self._folder / name if (self._folder / name).is_file() else None
        from huggingface_hub import errors, hf_hub_download  # Slow to import.

        try:
            return Path(hf_hub_download(self.source, name))
        except errors.RemoteEntryNotFoundError:
            return None
        except (OSError, ValueError) as error:
            if isinstance(error, errors.LocalEntryNotFoundError) and name != "config.json":
                return None  # Offline, with a cached model that never had this file.
            raise UserError(
                f"{self.source} is not a folder, and Hugging Face did not give it: "
                f"{str(error).strip().splitlines()[0]} Check the name and the network; a private "
                "model needs HF_TOKEN."
            ) from None

    def require(self, name: str) -> Path:
        if not (path := self.find(name)):
            raise UserError(f"{self.source} has no {name}, or it could not be fetched.")
        return path

    def json(self, name: str, optional: bool = False) -> dict[str, Any]:
        if not (path := self.find(name) if optional else self.require(name)):
            return {}
        try:
            content = json.loads(path.read_bytes())
        except ValueError as error:
            raise UserError(f"{name} of {self.source} is not valid JSON: {error}") from None
        if not isinstance(content, dict):
            raise UserError(f"{name} of {self.source} is not a JSON object.")
        return content

    def licence(self) -> str:
        """As the model card names it, or empty."""
        from huggingface_hub import metadata_load

        with contextlib.suppress(UserError, ValueError, yaml.YAMLError):
            card = (path := self.find("README.md")) and metadata_load(path)
            named = (card or {}).get("license") or ""
            name = " ".join(map(str, named)) if isinstance(named, list) else str(named)
            return "".join(filter(str.isprintable, name[:100])).lower()
        return ""

    def weights(self) -> Weights:
        """In float32, from one file or from shards."""
        for name, read in (("model.safetensors", _safetensors), ("pytorch_model.bin", _pytorch)):
            if self.find(name):
                shards = [name]
            elif index := self.json(f"{name}.index.json", optional=True):
                shards = sorted({Path(shard).name for shard in index["weight_map"].values()})
            else:
                continue
            return {k: v for shard in shards for k, v in read(self.require(shard)).items()}
        raise UserError(
            f"{self.source} has neither model.safetensors nor pytorch_model.bin, or they could "
            "not be fetched."
        )


def _safetensors(path: Path) -> Weights:
    try:
        with safetensors.safe_open(path, "numpy") as file:
            names = file.keys()
            return {name: file.get_tensor(name).astype(np.float32, copy=False) for name in names}
    except safetensors.SafetensorError as error:
        raise UserError(f"{path} is damaged or cut off: {error}") from None


def _pytorch(path: Path) -> Weights:
    caution = " (in an environment of its own, since PyTorch replaces JAX's CUDA libraries)"
    torch = require_extra("torch", "torch", f"Reading {path.name}{caution}")
    if torch.__version__ < "2.10":  # PyTorch compares its version as numbers.
        raise UserError(
            f"A crafted {path.name} can make PyTorch {torch.__version__} run its code. Upgrade to "
            "2.10 or later."
        )
    try:
        state = torch.load(path, map_location="cpu", weights_only=True)
        return {name: tensor.float().numpy() for name, tensor in state.items()}
    except Exception:  # Unpickling fails in too many ways to list.
        raise UserError(f"{path} is damaged, or holds more than weights.") from None
