"""A folder for Transformers. Writing it needs neither Transformers nor PyTorch."""

import json
from pathlib import Path
from typing import Any

import numpy as np
import safetensors.numpy

from t2t_jax.checkpoint.model_folder import SavedModel
from t2t_jax.config import ModelConfig
from t2t_jax.data.imported_vocab import ImportedVocabulary
from t2t_jax.data.vocab import Vocabulary
from t2t_jax.interop import to_m2m_100, to_marian, to_t5


def architecture(c: ModelConfig, vocabulary: Vocabulary) -> Any:
    """The module that writes this model. It has a `NAME`, `obstacles` and `files`."""
    if vocabulary.tags_both_sides:
        return to_m2m_100
    is_t5 = isinstance(vocabulary, ImportedVocabulary) and c.positions == "relative"
    return to_t5 if is_t5 else to_marian


def write(saved: SavedModel, vocabulary: Vocabulary, folder: Path) -> None:
    files, weights = architecture(saved.config.model, vocabulary).files(saved, vocabulary)
    for name, content in files.items():
        is_json = name.endswith(".json")
        (folder / name).write_bytes(json.dumps(content, indent=2).encode() if is_json else content)
    weights = {name: np.ascontiguousarray(weight) for name, weight in weights.items()}
    (folder / "model.safetensors").write_bytes(safetensors.numpy.save(weights, {"format": "pt"}))


def usage(saved: SavedModel, vocabulary: Vocabulary) -> str:
    """For the direction that `vocabulary` has been given."""
    lines, language, start = "lines", "", ""
    if vocabulary.tags_both_sides:
        [source] = (code for code, token in vocabulary.tags.items() if token in vocabulary.prefix)
        language, tag = f", src_lang={source!r}", vocabulary.piece(vocabulary.start[0])
        start = f", forced_bos_token_id=tokenizer.convert_tokens_to_ids({tag!r})"
    elif text := "".join(map(vocabulary.piece, vocabulary.prefix)).replace("\u2581", " ").strip():
        lines = f"[{text + ' ' * (not text.endswith('<<'))!r} + line for line in lines]"
    return f"""from transformers import AutoModelForSeq2SeqLM, AutoTokenizer

tokenizer = AutoTokenizer.from_pretrained(folder{language})
model = AutoModelForSeq2SeqLM.from_pretrained(folder)
outputs = model.generate(**tokenizer({lines}, padding=True, return_tensors="pt"){start})
translations = tokenizer.batch_decode(outputs, skip_special_tokens=True)"""
