"""The command line. Nothing here imports JAX."""

import argparse
import json

from t2t_jax import __version__
from t2t_jax.config import Config, load_config


def _positive(text: str) -> int:
    if not text.isdecimal() or int(text) < 1:
        raise argparse.ArgumentTypeError(f"{text!r} is not a whole number of at least 1")
    return int(text)


def _add_config(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("config", metavar="CONFIG", help="a preset, such as base, or a YAML file")
    parser.add_argument(
        "--set", action="append", default=[], metavar="KEY=VALUE", help="change a setting"
    )
    parser.add_argument("--init", metavar="MODEL", help="a run or model to start from")


def _add_data(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group("your own data, in place of the preset's")
    for split, role in (("train", "train on"), ("dev", "validate on"), ("test", "test on")):
        group.add_argument(
            f"--{split}", nargs="+", metavar="FILE", help=f"source and target to {role}"
        )
    group.add_argument("--langs", nargs=2, metavar=("SRC", "TGT"), help="language codes")


def _add_length(parser: argparse.ArgumentParser) -> None:
    length = parser.add_mutually_exclusive_group()
    length.add_argument("--steps", type=_positive, metavar="N", help="updates to make")
    length.add_argument("--minutes", type=float, metavar="M", help="time for the whole command")


def _add_decoding(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("model", metavar="MODEL", help="a run folder or a model folder")
    parser.add_argument("--beam", type=_positive, metavar="K", help="beam size; 1 is greedy")
    parser.add_argument("--alpha", type=float, metavar="A", help="length penalty")
    parser.add_argument("--batch-size", type=_positive, metavar="N", help="sentences on a device")
    parser.add_argument("--precision", choices=("auto", "float32", "bfloat16"))


def _add_json(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--json", action="store_true", help="print the result as JSON")


def build_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="t2t", description="Train, run and score Transformers for translation."
    )
    parser.add_argument("--version", action="version", version=f"t2t-jax {__version__}")
    commands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")

    def command(name: str, job: str) -> argparse.ArgumentParser:
        # An abbreviation that works today would break when a later option shares its start.
        return commands.add_parser(name, help=job, description=job, allow_abbrev=False)

    prepare = command("prepare", "Read and clean a corpus, learn its vocabulary and encode it.")
    _add_config(prepare)
    _add_data(prepare)
    prepare.add_argument("--dump", metavar="FILE", help="write the kept pairs as JSON Lines")
    _add_json(prepare)

    train = command("train", "Train a model. The same command again resumes.")
    _add_config(train)
    train.add_argument("--out", required=True, metavar="RUN", help="the run folder, or gs://…")
    train.add_argument("--profile", action="store_true", help="write a trace of a few steps")
    _add_length(train)
    _add_data(train)

    translate = command("translate", "Translate text, line for line.")
    _add_decoding(translate)
    translate.add_argument("--input", metavar="FILE", help="default: standard input")
    translate.add_argument("--output", metavar="FILE", help="default: standard output")
    translate.add_argument("--no-split", action="store_true", help="take each line as one sentence")

    evaluate = command("evaluate", "Translate a test set and score it.")
    _add_decoding(evaluate)
    evaluate.add_argument(
        "--test", nargs="+", metavar="FILE", help="source and reference; default: the run's own"
    )
    evaluate.add_argument("--limit", type=_positive, metavar="N", help="only the first N lines")
    _add_json(evaluate)

    bleu = command("bleu", "Score translations. Several are compared with the first.")
    bleu.add_argument("hypotheses", nargs="+", metavar="HYP")
    bleu.add_argument("--ref", action="append", required=True, help="a reference; repeatable")
    bleu.add_argument("--source", metavar="FILE", help="to count lines that were merely copied")
    bleu.add_argument("--lang", default="de", help="target language, for tokenising (default: de)")
    _add_json(bleu)

    average = command("average", "Make a model folder from a run's checkpoints.")
    average.add_argument("run", metavar="RUN")
    which = average.add_mutually_exclusive_group()
    which.add_argument("--last", type=_positive, metavar="N", help="default: train.average_last")
    which.add_argument("--steps", type=_positive, nargs="+", metavar="STEP", help="exactly these")
    which.add_argument("--best", action="store_true", help="the one with the best validation BLEU")
    average.add_argument("--out", metavar="MODEL", help="default: RUN/model")

    bring = command("import", "Make a model folder from a Marian or T5 model of Hugging Face.")
    bring.add_argument("source", metavar="NAME_OR_DIR", help="such as google-t5/t5-small")
    bring.add_argument("--out", required=True, metavar="MODEL", help="a new folder")
    bring.add_argument("--langs", nargs=2, metavar=("SRC", "TGT"), help="language codes")
    bring.add_argument(
        "--prefix", metavar="TEXT", help="goes before each source; default: the one for --langs"
    )

    export = command("export", "Write a model for another engine.")
    export.add_argument("model", metavar="MODEL", help="a run folder or a model folder")
    export.add_argument("--format", required=True, choices=("ctranslate2", "huggingface"))
    export.add_argument("--out", required=True, metavar="DIR", help="a new folder")
    export.add_argument(
        "--quantization",
        choices=("float32", "float16", "int8"),
        default="float32",
        help="type of the stored weights, for ctranslate2",
    )

    plan = command("plan", "Work out the size and cost of a run, without data.")
    _add_config(plan)
    plan.add_argument("--hardware", metavar="NAME", help="such as v5e-8, v4-32, v6e-16 or h100-8")
    _add_json(plan)

    smoke = command("smoke", "Rehearse a run at real size on this machine, with made-up text.")
    _add_config(smoke)
    _add_json(smoke)
    return parser


def config_from(arguments: argparse.Namespace) -> Config:
    """CONFIG, then `--set`, then the options that stand for a setting."""
    given = {key: value for key, value in vars(arguments).items() if value is not None}
    overrides = list(arguments.set)
    overrides += [f"train.{key}={given[key]}" for key in ("steps", "minutes") if key in given]
    overrides += ["train.profile=true"] if given.get("profile") else []
    for key in ("train", "dev", "test", "langs"):
        if key in given:
            overrides.append(f"data.{key}={json.dumps(given[key], ensure_ascii=False)}")
    config = load_config(arguments.config, overrides)
    return config.with_values({"train.init": given["init"]}) if "init" in given else config
