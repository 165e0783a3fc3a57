"""From parsed options to a config or a corpus."""

import argparse
import json
from typing import TYPE_CHECKING, Any

from t2t_jax.config import Config, DataConfig, load_config
from t2t_jax.corpus.reading import Corpus

if TYPE_CHECKING:  # They import JAX.
    from t2t_jax.translation.directions import Offer
    from t2t_jax.translation.translator import Translator

_DECODING = "beam alpha patience batch_size no_repeat temperature top_k top_p mbr seed"


def config_from(arguments: argparse.Namespace) -> Config:
    """CONFIG, then `--set`, then the options that stand for a setting."""
    given = {key: value for key, value in vars(arguments).items() if value is not None}
    overrides = list(arguments.set)
    overrides += [f"train.{key}={given[key]}" for key in ("steps", "minutes") if key in given]
    overrides += ["train.profile=true"] if given.get("profile") else []
    overrides += [f"data.encoding={given['encoding']}"] if "encoding" in given else []
    for key in ("train", "dev", "test", "langs", "columns"):
        if key in given:
            overrides.append(f"data.{key}={json.dumps(given[key], ensure_ascii=False)}")
    config = load_config(arguments.config, overrides)
    return config.with_values({"train.init": given["init"]}) if "init" in given else config


def decoding_options(arguments: argparse.Namespace) -> dict[str, Any]:
    return {key: getattr(arguments, key, None) for key in _DECODING.split()}


def loading_options(arguments: argparse.Namespace) -> dict[str, Any]:
    return {key: getattr(arguments, key) for key in ("precision", "engine", "shortlist")}


def directed(translator: "Translator", arguments: argparse.Namespace) -> "Translator":
    return translator.with_languages(*asked_languages(arguments, translator.languages)[::-1])


def asked_languages(
    arguments: argparse.Namespace, offered: "list[Offer]"
) -> tuple[str | None, str | None]:
    """The source and the target. If the model has a choice, `--langs` may make it too."""
    has_choice = any(offer.targets[1:] for offer in offered) or offered[1:]
    source, target = (has_choice and arguments.langs) or (None, None)
    return arguments.from_ or source, arguments.to or target


def corpus_from(paths: list[str], arguments: argparse.Namespace, config: Config) -> Corpus:
    """Files for a trained model, whose languages stand in for `--langs`."""
    data = DataConfig(
        test=tuple(paths),
        langs=tuple(arguments.langs or config.data.directions[0]),
        columns=tuple(arguments.columns or ()),
        encoding=arguments.encoding or "",
    )
    return Corpus.of(data.test, data)


def lookups_from(arguments: argparse.Namespace, config: Config) -> dict[str, Corpus]:
    """The arguments of `Translator.with_lookups`."""
    given = {key: getattr(arguments, key) for key in ("glossary", "memory")}
    return {key: corpus_from([path], arguments, config) for key, path in given.items() if path}
