"""`t2t translate-file`."""

import argparse

from t2t_jax.cli import process
from t2t_jax.cli.commands.translate import output_file
from t2t_jax.cli.options import decoding_options, directed, loading_options, lookups_from
from t2t_jax.config import Langs
from t2t_jax.documents import files
from t2t_jax.errors import UserError
from t2t_jax.progress import Progress, log
from t2t_jax.text.languages import primary
from t2t_jax.translation.directions import require_source
from t2t_jax.translation.hypothesis import Hypothesis
from t2t_jax.translation.translator import Translator

_TEXTS_AT_ONCE = 512


def translate_file(arguments: argparse.Namespace) -> None:
    source, output = arguments.input, arguments.output
    if files.format_of(source) and files.format_of(output) not in (None, files.format_of(source)):
        raise UserError(f"{output} would get the format of {source}. Give it the same ending.")
    process.keep_freed_memory()
    with output_file(output) as writer:
        translator = directed(
            Translator.load(*arguments.model, **loading_options(arguments)), arguments
        )
        require_source(translator.config.data.langs, translator.languages)
        langs = _languages(arguments, translator.config.data.langs)
        document = files.read(source, langs, arguments.encoding or "")
        translator = translator.with_lookups(**lookups_from(arguments, translator.config))
        document = files.with_whole_units(document, translator.remembers)
        found: list[Hypothesis] = []

        def translate(texts: list[str]) -> list[Hypothesis]:
            with Progress("Translating", len(texts), "segments") as progress:
                for start in range(0, len(texts), _TEXTS_AT_ONCE):
                    block = texts[start : start + _TEXTS_AT_ONCE]
                    results = translator.hypotheses(block, **decoding_options(arguments))
                    found.extend(best for best, *_ in results)
                    progress.advance(len(block))
            return found

        translated = files.translate(document, translate)
        writer.write(translated.content)
    for place, warning in translated.warnings:
        log.warning(f"{source}, {place}: {warning}")
    kept = f" Kept {document.kept:,} translations that it had." if document.kept else ""
    log.info(f"Translated {len(found):,} segments of {source}.{kept}")
    if arguments.memory:
        log.info(f"{sum(x.from_memory for x in found):,} segments came from the memory.")


def _languages(arguments: argparse.Namespace, own: Langs) -> Langs:
    """`--langs` may add a region, or name the languages of a model that has none."""
    given = tuple(arguments.langs or ())
    if own and not given:  # A document gets `de` as the user wrote it, and not NLLB's `deu_Latn`.
        return arguments.from_ or own[0], arguments.to or own[1]
    if given and own and list(map(primary, given)) != list(map(primary, own)):
        raise UserError(f"--langs is {' '.join(given)}, but the model is for {' '.join(own)}.")
    return given
