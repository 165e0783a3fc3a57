"""`t2t prepare`."""

import argparse
import dataclasses
import json

from t2t_jax.cli.parser import config_from
from t2t_jax.data import prepared
from t2t_jax.data.imported_vocab import load_vocabulary
from t2t_jax.data.prepare import dump, prepare


def run(arguments: argparse.Namespace) -> None:
    config = config_from(arguments)
    if config.train.init:
        from t2t_jax.training import finetuning  # It imports JAX, which preparing does not need.

        config = finetuning.with_vocabulary_file(finetuning.inherited(config))
    folder = prepare(config)
    summary = prepared.read_summary(folder)
    if arguments.dump:
        dump(config, load_vocabulary((folder / prepared.VOCABULARY).read_bytes()), arguments.dump)
    if arguments.json:
        print(json.dumps({**dataclasses.asdict(summary), "folder": str(folder)}))
        return
    print(f"Read {summary.pairs_read:,} pairs and kept {summary.pairs_kept:,}.")
    for reason, count in summary.dropped.items():
        print(f"  dropped as {reason}: {count:,}")
    if summary.pairs_held_out:
        print(f"  set aside for dev and test: {summary.pairs_held_out:,}")
    print(
        f"{summary.source_tokens:,} source and {summary.target_tokens:,} target tokens, "
        f"of {summary.vocab_size:,} pieces."
    )
    print(f"Prepared data: {folder}")
    print("For another machine, copy that folder into prepared/ under its T2T_CACHE_DIR.")
