"""`t2t translate` and `t2t score`."""

import argparse
import itertools
import json
import math
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any, BinaryIO

from t2t_jax import storage
from t2t_jax.cli import process
from t2t_jax.cli.options import (
    corpus_from,
    decoding_options,
    directed,
    loading_options,
    lookups_from,
)
from t2t_jax.documents.files import format_of
from t2t_jax.errors import UserError
from t2t_jax.parallel import hardware
from t2t_jax.progress import log
from t2t_jax.text.files import open_bytes
from t2t_jax.text.layout import Fences
from t2t_jax.text.lines import line_blocks, read_lines
from t2t_jax.translation.hypothesis import Hypothesis
from t2t_jax.translation.translator import Translator

_HYPOTHESES_AT_ONCE, _PAIRS_AT_ONCE = 4096, 2048
_MANY_LINES = 64  # With fewer, someone is waiting for each, and returning memory would delay them.


def translate(arguments: argparse.Namespace) -> None:
    source = None if arguments.input == "-" else arguments.input
    encoding, n_best = arguments.encoding or "", arguments.n_best or 1
    options: dict[str, Any] = decoding_options(arguments)
    options |= {"n_best": n_best, "details": arguments.json}
    options |= {"split": not arguments.no_split, "protect": not arguments.no_protect}
    if source and format_of(source):
        log.warning(f"{source} is taken line for line. To keep its format, use t2t translate-file.")
    process.keep_freed_memory()
    done, repairs, remembered, fences = 0, 0, 0, Fences()
    with ExitStack() as files:
        writer = files.enter_context(output_file(arguments.output))
        reader: Any = files.enter_context(open_bytes(source)) if source else sys.stdin.buffer
        prefixes = read_lines(arguments.prefixes, encoding) if arguments.prefixes else None
        translator = directed(
            Translator.load(*arguments.model, **loading_options(arguments)), arguments
        )
        translator = translator.with_lookups(**lookups_from(arguments, translator.config))
        size = max(
            1, _HYPOTHESES_AT_ONCE // max(n_best, arguments.mbr or translator.config.decode.mbr)
        )
        for block in line_blocks(reader, source or "Standard input", encoding):
            fenced = set() if arguments.no_protect else fences.code(block)
            code = (place in fenced for place in range(len(block)))
            # The parts are even, since a small remainder would need programs of its own.
            each = -(-len(block) // max(1, round(len(block) / size))) or 1
            for lines in (block[start : start + each] for start in range(0, len(block), each)):
                starts = list(itertools.islice(prefixes, len(lines))) if prefixes else None
                if starts is not None and len(starts) < len(lines):
                    raise UserError(f"{arguments.prefixes} has fewer lines than the input.")
                prose = ["" if is_code else x for x, is_code in zip(lines, code, strict=False)]
                found = translator.hypotheses(prose, prefixes=starts, first_line=done, **options)
                for line, sent, hypotheses in zip(lines, prose, found, strict=True):
                    if line != sent:
                        hypotheses = [Hypothesis(line, 0.0) for _ in hypotheses]
                    writer.write(_formatted(done, line, hypotheses, arguments).encode())
                    done, repairs = done + 1, repairs + hypotheses[0].repairs
                    remembered += hypotheses[0].from_memory
                    if hypotheses[0].warnings:
                        log.warning(f"Line {done:,}: {' '.join(hypotheses[0].warnings)}")
                writer.flush()
                if len(lines) >= min(size, _MANY_LINES):
                    hardware.return_freed_memory()
        if prefixes and any(prefixes):
            raise UserError(f"{arguments.prefixes} has more lines than the input's {done:,}.")
    if arguments.memory:
        log.info(f"{remembered:,} segments came from the memory.")
    if repairs:
        log.warning(f"Repaired {repairs:,} placeholders that the model had dropped or made up.")


@contextmanager
def output_file(path: str | None) -> Iterator[BinaryIO]:
    """Standard output, or a file that appears only when it is whole."""
    if path in (None, "-"):
        yield sys.stdout.buffer
        return
    with storage.new_file(path) as file:
        yield file


def _formatted(
    number: int, line: str, found: list[Hypothesis], arguments: argparse.Namespace
) -> str:
    if arguments.json:
        record = {"source": line, "translation": found[0].text, "warnings": found[0].warnings}
        return json.dumps(record | {"hypotheses": [each.to_dict() for each in found]}) + "\n"
    if arguments.n_best:
        return "".join(f"{number + 1}\t{each.score:.4f}\t{each.text}\n" for each in found)
    return f"{found[0].text}\n"


def score(arguments: argparse.Namespace) -> None:
    process.keep_freed_memory()
    translator = directed(
        Translator.load(*arguments.model, precision=arguments.precision), arguments
    )
    records = corpus_from(arguments.pairs, arguments, translator.config).records()
    options = {key: getattr(arguments, key) for key in ("pieces", "alpha", "batch_size")}
    unscored = 0
    with output_file(arguments.output) as writer:
        while block := list(itertools.islice(records, _PAIRS_AT_ONCE)):
            # A faulty record keeps its line, so that the scores stay aligned with the corpus.
            sources, targets = (
                [("" if r.fault else r[:2][side]) for r in block] for side in (0, 1)
            )
            scored = translator.score(sources, targets, protect=not arguments.no_protect, **options)
            for source, each in zip(sources, scored, strict=True):
                unscored += each.score == -math.inf
                line = f"{each.score:.4f}"
                if arguments.json:
                    record = each.to_dict()
                    line = json.dumps({"source": source, "target": record.pop("text"), **record})
                writer.write(f"{line}\n".encode())
            hardware.return_freed_memory()
    if unscored:
        log.warning(f"{unscored:,} pairs are blank, unreadable or too long, and score -inf.")
