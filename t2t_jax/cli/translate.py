"""`t2t translate`."""

import argparse
import os
import sys
from contextlib import ExitStack
from typing import Any

from t2t_jax import storage
from t2t_jax.cli import process
from t2t_jax.data.readers import line_blocks, open_text
from t2t_jax.decoding.translator import Translator
from t2t_jax.errors import UserError


def run(arguments: argparse.Namespace) -> None:
    source, output = (None if path == "-" else path for path in (arguments.input, arguments.output))
    both_exist = source and output and os.path.isfile(source) and os.path.isfile(output)
    if both_exist and os.path.samefile(str(source), str(output)):
        raise UserError(f"--output {output} is the input file. Choose another name.")
    options = {key: getattr(arguments, key) for key in ("beam", "alpha", "batch_size")}
    process.keep_freed_memory()
    with ExitStack() as files:
        reader: Any = files.enter_context(open_text(source)) if source else sys.stdin.buffer
        translator = Translator.load(arguments.model, precision=arguments.precision)
        writer = files.enter_context(storage.new_file(output)) if output else sys.stdout.buffer
        for lines in line_blocks(reader, source or "Standard input"):
            translations = translator.translate(lines, split=not arguments.no_split, **options)
            writer.write("".join(f"{line}\n" for line in translations).encode())
            writer.flush()
