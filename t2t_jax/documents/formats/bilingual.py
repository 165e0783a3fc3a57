"""The languages of a file that holds both a source and its translation."""

from t2t_jax.corpus.formats.base import File
from t2t_jax.errors import UserError
from t2t_jax.text.languages import could_be_same, written_alike


def target_language(file: File, stated: str, has_translations: bool, meant: str = "") -> str:
    """The code that the output gets. A file for another language is refused, not made a mixture.

    `meant` is what `stated` stands for, if the format reads more into it.
    """
    if not file.langs:
        if not stated:
            raise UserError(f"Neither {file.path} nor the model names a language. Give --langs.")
        return stated
    source, target = file.langs
    if stated and written_alike(meant or stated, target):
        return stated
    # Some projects label their template with the source language.
    if stated and (not could_be_same(stated, source) or has_translations):
        if written_alike(stated, target):
            raise UserError(
                f"{file.path} is for the language {stated}, which there means {meant}, but the "
                f"model translates into {target}. Use another model, or if the file is for "
                f"{target}, say so in its header."
            )
        raise UserError(
            f"{file.path} is for the language {stated}, but the model translates into {target}. "
            "Use another model, or a file without translations and without that label. If the "
            f"model does write {stated}, say so in data.langs of its config.yaml."
        )
    return target
