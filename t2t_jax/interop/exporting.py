"""From a model folder to a folder for another engine."""

from typing import Any

from t2t_jax import storage
from t2t_jax.checkpoint.convertible import require_convertible
from t2t_jax.checkpoint.model_folder import find_model, read_model
from t2t_jax.checkpoint.shortlist_file import has_shortlist, read_shortlist
from t2t_jax.ct2 import convert as to_ctranslate2
from t2t_jax.errors import UserError
from t2t_jax.interop import model_card, to_transformers
from t2t_jax.progress import log
from t2t_jax.storage import PathLike
from t2t_jax.translation.loading import checked_vocabulary


def export_model(model: PathLike, engine: str, out: PathLike, quantization: str) -> None:
    folder = find_model(model)
    storage.require_vacant(out)
    if engine != "ctranslate2" and quantization != "float32":
        raise UserError("--quantization is for --format ctranslate2 alone.")
    saved = read_model(folder)
    vocabulary = checked_vocabulary([saved])
    if quantization == "float16" and to_transformers.is_t5(saved.config.model, vocabulary):
        raise UserError(
            "The activations of the T5 family can overflow float16, which gives NaN on a GPU. "
            "Choose --quantization bfloat16, which is as small, or int8."
        )
    target: Any = to_ctranslate2
    if engine != "ctranslate2":
        target = to_transformers.architecture(saved.config.model, vocabulary)
    remedy = "" if to_ctranslate2.obstacles(saved.config.model) else "--format ctranslate2 can."
    require_convertible(saved, target.NAME, target.obstacles(saved.config.model), remedy)
    with storage.new_folder(out, "export", to_ctranslate2.CHECKED.__contains__) as staging:
        if engine == "ctranslate2":
            shortlist = read_shortlist(folder, saved.vocabulary) if has_shortlist(folder) else None
            to_ctranslate2.write(saved, vocabulary, staging, quantization, shortlist)
        else:
            to_transformers.write(saved, vocabulary, staging)
        usage = to_ctranslate2.usage if engine == "ctranslate2" else to_transformers.usage
        card = model_card.render(saved, vocabulary, folder, engine, usage)
        (staging / "README.md").write_bytes(card.encode())
    log.info(f"Wrote {out}. Its README.md shows how to translate with it.")
