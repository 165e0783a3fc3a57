"""Which pairs are fit to train on. A pair is kept or dropped whole, so the rest stay aligned."""

import unicodedata

from t2t_jax.config import DataConfig

MAX_CHARACTERS = 1_000_000


def normalize(text: str, data: DataConfig) -> str:
    """What happens to all text, in training and in translation, before it is cut into pieces."""
    text = unicodedata.normalize("NFC", text)
    return " ".join(text.split()) if data.fold_spaces else text


def text_fault(source: str, target: str, data: DataConfig) -> str | None:
    if not source.strip() or not target.strip():
        return "blank"
    if max(len(source), len(target)) > MAX_CHARACTERS:
        return "too_long"
    if data.drop_copies and source == target:
        return "untranslated"
    return None


def length_fault(
    source_pieces: int, target_pieces: int, prefix: int, data: DataConfig
) -> str | None:
    shorter, longer = sorted((source_pieces, target_pieces))
    if not shorter:  # A vocabulary from elsewhere may normalise a whole line away.
        return "blank"
    if max(prefix + source_pieces, target_pieces) + 1 > data.max_length:
        return "too_long"
    if data.max_ratio and longer > data.max_ratio * shorter:
        return "length_ratio"
    return None
