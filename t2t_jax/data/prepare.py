"""Read, clean, learn the vocabulary, encode: once for each corpus and set of settings."""

import dataclasses
import hashlib
import itertools
import json
from typing import Any

from etils import epath

from t2t_jax import storage
from t2t_jax.config import Config
from t2t_jax.corpus import sources
from t2t_jax.corpus.sources import Splits
from t2t_jax.data import augmentation, selection, writing
from t2t_jax.data.cleaning import Ledger
from t2t_jax.data.imported_vocab import load_vocabulary, read_vocabulary
from t2t_jax.data.prepared import read_summary, set_name
from t2t_jax.data.selection import Part
from t2t_jax.data.vocab import Vocabulary
from t2t_jax.errors import UserError
from t2t_jax.progress import log
from t2t_jax.storage import PathLike
from t2t_jax.text import placeholders

_CACHE_VERSION = 1  # Raise it when the same settings would give other data.
# Any other setting counts only if it is changed, so that data prepared without it is still found.
_ALWAYS_IN_KEY = {"dataset", "langs", "train", "dev", "test", "held_out", "seed", "max_length"}
_ALWAYS_IN_KEY |= {"max_ratio", "drop_copies", "fold_spaces", "verify_checksums"}
_ALWAYS_IN_KEY |= {"type", "size", "sample"}


def prepared_folder(config: Config) -> epath.Path:
    """Where this data is cached. It checks the user's files and writes nothing.

    Files count by their content and named data sets by their name, so the folder can be copied to
    a machine that has neither the same paths nor the data set.
    """
    settings, vocab = (
        {
            key: value
            for key, value in dataclasses.asdict(section).items()
            if key in _ALWAYS_IN_KEY or value != getattr(type(section), key)
        }
        for section in (config.data, config.vocab)
    )
    data = config.data
    for key in ("corpora", "dev_sets", "pairs", "pair_temperature"):
        settings.pop(key, None)
    if settings.pop("augment", 0) and config.vocab.is_learned:
        vocab["capitals"] = True  # The share itself changes only the batches.
    first, *others = sources.by_direction(sources.given_files(data), data).values()
    settings |= _contents(first) | {"langs": data.directions[0]}
    if others:
        settings["others"] = data.directions, data.pair_temperature, list(map(_contents, others))
    if data.dev_sets:
        settings["dev_sets"] = {name: x.survey()[1] for name, x in sources.dev_sets(data).items()}
    if not config.vocab.is_learned:
        vocab = {"model": hashlib.sha256(read_vocabulary(config.vocab.type).serialized).hexdigest()}
    key = json.dumps([_CACHE_VERSION, settings, vocab], sort_keys=True)
    name = f"{sources.slug(config.data)}-{hashlib.sha256(key.encode()).hexdigest()[:16]}"
    return storage.cache_dir() / "prepared" / name


def _contents(splits: Splits) -> dict[str, Any]:
    train = [(corpus.survey()[1], corpus.weight) for corpus in splits.train]
    dev, test = (corpus.survey()[1] if corpus else None for corpus in splits[1:])
    return {"train": train or None, "dev": dev, "test": test}


def prepare(config: Config) -> epath.Path:
    folder = prepared_folder(config)
    if not storage.kind_of(folder):
        _prepare_in(folder, config)
    for warning in read_summary(folder).warnings:
        log.warning(warning)
    return folder


def _prepare_in(folder: epath.Path, config: Config) -> None:
    data, parts = config.data, selection.parts(config.data)
    sets = {
        set_name(split, part.langs, data): getattr(part.splits, split)
        for part in parts
        for split in ("dev", "test")
    }
    sets |= {f"dev.{name}": corpus for name, corpus in sources.dev_sets(data).items()}
    given = {name: list(corpus.pairs()) for name, corpus in sets.items() if corpus}
    # The vocabulary is saved by itself first, so that an interruption does not lose it.
    learned = storage.local_cache_dir() / "prepared" / f".{folder.name}.vocab"
    if not config.vocab.is_learned:
        vocabulary = read_vocabulary(config.vocab.type)
    elif learned.exists():
        vocabulary = load_vocabulary(learned.read_bytes())
    else:
        vocabulary = _learn_vocabulary(parts, config)
    vocabulary = vocabulary.for_directions(data.directions)
    with storage.lock(learned.with_suffix(".lock")):
        if not storage.kind_of(folder):
            storage.write_file(learned, vocabulary.serialized)
            with storage.new_folder(folder, "prepared", lambda name: True) as staging:
                writing.write(staging, parts, given, vocabulary, data)
            learned.unlink()


def dump(config: Config, vocabulary: Vocabulary, path: PathLike) -> None:
    """Writes the kept pairs, held-out ones included, in input order as JSON Lines."""
    data = config.data
    with storage.new_file(path) as file:
        for langs, splits in sources.by_direction(sources.fetch(data), data).items():
            named = {"langs": langs} if data.directions[1:] else {}
            records = selection.read(splits.train)
            for block in selection.kept(records, vocabulary.directed(langs), data, Ledger()):
                for pair in block:
                    # ASCII escapes keep U+2028 and its kin from ending a line for any reader.
                    record = json.dumps({"source": pair.source, "target": pair.target, **named})
                    file.write(f"{record}\n".encode())


def _learn_vocabulary(parts: list[Part], config: Config) -> Vocabulary:
    data, wanted = config.data, config.vocab
    if tags := len({part.langs[1] for part in parts} if parts[1:] else ()):
        wanted = dataclasses.replace(wanted, size=wanted.size - tags)
    parts = [part for part in parts if not (part.is_mirror and data.both_directions)]
    seen = selection.training_sample(parts, wanted.sample, data, 1)
    if data.mask_placeholders:
        seen = (placeholders.mask_pair(*pair) for pair in seen)
    if data.augment:
        seen = augmentation.some_in_capitals(seen)
    sentences = itertools.chain.from_iterable(seen)
    if (first := next(sentences, None)) is None:
        corpus = parts[0].splits.train[0]
        raise UserError(f"Every pair in {corpus} is blank, a copy or lacks a side.")
    size = min(sum(part.count for part in parts), wanted.sample)
    log.info(f"Learning up to {wanted.size:,} pieces from {size:,} pairs")
    return Vocabulary.learn(itertools.chain([first], sentences), wanted)
