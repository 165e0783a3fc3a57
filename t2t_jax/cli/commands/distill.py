"""`t2t distill` and `t2t shortlist`."""

import argparse
import functools
import itertools
import json
from collections.abc import Iterator

from t2t_jax.checkpoint.model_folder import find_model, read_config
from t2t_jax.cli import process
from t2t_jax.cli.options import config_from, directed, pairs_from
from t2t_jax.faster import distilling, shortlisting, teaching
from t2t_jax.text.lines import Pair, read_lines
from t2t_jax.translation.blocks import each_block
from t2t_jax.translation.translator import Translator, translate_test_set

_LINES_AT_ONCE = 4096


def distill(arguments: argparse.Namespace) -> None:
    student = config_from(arguments)
    process.keep_freed_memory()
    process.hide_late_write_errors()
    figures = distilling.distill(
        arguments.started, arguments.model, student, arguments.mono, arguments.out
    )
    if arguments.json:
        print(json.dumps({name: own._asdict() for name, own in figures.items()}))
        return
    print(f"{'':8}{'BLEU':>8}{'Words/s':>10}{'MB':>8}")
    for name, own in figures.items():
        print(f"{name.title():8}{own.bleu:8.2f}{own.words_per_second:10,.0f}{own.megabytes:8.1f}")


def shortlist(arguments: argparse.Namespace) -> None:
    config, given = read_config(find_model(arguments.model)), []
    if arguments.pairs:
        given.append(pairs_from(arguments, config).pairs())
    if arguments.input:
        given.append(_own_translations(arguments))
    pairs = itertools.chain(*given) if given else shortlisting.training_pairs(config.data)
    shortlisting.make_shortlist(arguments.model, pairs, arguments.frequent, arguments.candidates)


def _own_translations(arguments: argparse.Namespace) -> Iterator[Pair]:
    process.keep_freed_memory()
    translator = directed(Translator.load(arguments.model), arguments)
    lines = read_lines(arguments.input, arguments.encoding or "")
    sentences = (x for line in lines for x in teaching.sentences_of(line, translator.config))
    size = max(_LINES_AT_ONCE, translator.block_size)
    blocks = iter(lambda: list(itertools.islice(sentences, size)), [])
    translate = functools.partial(translate_test_set, translator)
    for block, translations in each_block(translator, translate, blocks):
        yield from zip(block, translations, strict=True)
