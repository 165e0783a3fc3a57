"""Loss and BLEU on each validation set. All hosts share the work and get the same numbers."""

import functools
import math
import time
from collections.abc import Callable
from typing import Any

import numpy as np
from jaxtyping import Array, Float

from t2t_jax.config import Config
from t2t_jax.config.data import dev_name
from t2t_jax.corpus import sources
from t2t_jax.data.batches import Batches
from t2t_jax.data.cleaning import encode_pairs, normalize
from t2t_jax.data.prepared import Prepared, read_split, set_name
from t2t_jax.data.store import Sentences
from t2t_jax.data.tokens import Batch
from t2t_jax.data.vocab import Vocabulary
from t2t_jax.decoding.engine import Engine
from t2t_jax.evaluation.bleu import bleu_metric, target_language, warn_if_unspaced
from t2t_jax.model.transformer import Transformer, Variables
from t2t_jax.parallel import Layout
from t2t_jax.parallel.compiler import compilations
from t2t_jax.progress import log
from t2t_jax.runs.history import Validation
from t2t_jax.runs.state import RunState
from t2t_jax.text.lines import Pair
from t2t_jax.training import estimates, fast_loss, lora
from t2t_jax.training.loop import Hook, next_multiple
from t2t_jax.translation.directions import in_direction
from t2t_jax.translation.loading import engine_for, with_decoding
from t2t_jax.translation.translator import Translator, translate_test_set


class Validating(Hook):
    def __init__(
        self,
        run: RunState,
        validators: dict[str, "Validator"],
        record: Callable[..., None],
        save: Callable[[], None],
    ) -> None:
        self._run, self._validators, self._record, self._save = run, validators, record, save
        self._seconds = 0.0

    def next_pause(self, step: int) -> int:
        return next_multiple(step, self._run.config.train.validate_every)

    def on_pause(self, step: int) -> None:
        run, train, history = self._run, self._run.config.train, self._run.history
        # Fine-tuning validates its initial weights too, because it may never do better.
        is_initial = train.init and not history.validations
        is_due = run.is_due(train.validate_every) or step == train.steps or is_initial
        if not is_due or history.is_validated or run.is_interrupted():
            return
        # The step is saved first, since a machine may be taken away before validation ends.
        self._save()
        if not (scores := run.unless_stopped(self._validate)):
            return
        losses, bleus = zip(*scores.values(), strict=True)
        loss, bleu = (
            x[0] if train.best_by == "first" else sum(x) / len(x) for x in (losses, bleus)
        )
        loss = math.inf if math.isnan(loss) else loss  # Unlike NaN, it compares as the worst.
        history.validations.append(Validation(step, loss, bleu, history.train_loss))
        perplexity = math.exp(min(loss, 100))
        record = {"dev_loss": loss, "dev_perplexity": perplexity, "dev_bleu": bleu}
        message = f"Validation at step {step:,}: perplexity {perplexity:.2f}, BLEU {bleu:.1f}"
        if len(scores) > 1:
            for name, own in scores.items():
                record[f"dev_loss/{name}"], record[f"dev_bleu/{name}"] = own
            message += f" ({', '.join(f'{name} {own[1]:.1f}' for name, own in scores.items())})"
        self._record(**record)
        log.info(message)
        self._save()

    def usual_seconds(self) -> float:
        """What a validation takes once it is compiled."""
        if not self._seconds:
            self._run.unless_stopped(self._validate)
        return self._seconds or 1.0

    def _validate(self) -> dict[str, tuple[float, float]]:
        started, run = time.monotonic(), self._run
        with compilations() as compiling:
            variables = lora.merged(run.stepper.whole_variables(), run.config.train)
            scores = {name: validator(variables) for name, validator in self._validators.items()}
        self._seconds = max(0.01, time.monotonic() - started - sum(compiling))
        return scores


def _device_loss(model: Transformer, variables: Variables, batch: Batch) -> Float[Array, " 1"]:
    x: Any = model.apply(variables, batch.source, batch.target, method=model.hidden)
    unsmoothed = functools.partial(fast_loss.cross_entropy, smoothing=0.0)
    return fast_loss.summed_loss(model, variables["params"], x, batch.target, unsmoothed)[None]


def validators(
    config: Config, data: Prepared, model: Transformer, layout: Layout, rows_each: int
) -> dict[str, "Validator"]:
    """By name: each direction's own set, and then `data.dev_sets`. They share their programs."""
    how, vocabulary = config.data, data.vocabulary
    sets = {dev_name(x, len(how.directions)): (set_name("dev", x, how), x) for x in how.directions}
    sets |= {name: (f"dev.{name}", corpus.langs) for name, corpus in sources.dev_sets(how).items()}
    loss = layout.map_rows(functools.partial(_device_loss, model))
    # Greedy search ranks checkpoints much as beam search does, for a fraction of the time.
    greedy = with_decoding(config, beam=1, mbr=0)
    engine, found = engine_for([greedy], vocabulary, layout), {}
    for name, (split, langs) in sets.items():
        pairs = read_split(data.folder, split)[: config.train.validate_sentences]
        own = in_direction(greedy, langs), vocabulary.directed(langs)
        found[name] = Validator(pairs, *own, engine, loss, layout, rows_each)
    return found


class Validator:
    def __init__(
        self,
        pairs: list[Pair],
        config: Config,
        vocabulary: Vocabulary,
        engine: Engine,
        loss: Callable[[Variables, Batch], Float[Array, " devices"]],
        layout: Layout,
        rows_each: int,
    ) -> None:
        self._sources, self._references = map(list, zip(*pairs, strict=True))
        self._loss, self._layout, self._rows = loss, layout, rows_each * layout.size
        self._metric = bleu_metric(target_language(config))
        warn_if_unspaced(self._references, target_language(config))
        self._translator = Translator(config, vocabulary, engine)

        row_length, how = estimates.row_length(config), config.data
        normalized = ((normalize(s, how), normalize(t, how)) for s, t in pairs)
        # A pair that is longer than a row counts in the loss with the part that fits.
        source, target = (
            Sentences.of([ids[: row_length - 1] for ids in side], vocabulary.eos)
            for side in zip(
                *encode_pairs(normalized, vocabulary, how.mask_placeholders), strict=True
            )
        )
        self._batches = Batches(source, target, self._rows, row_length, seed=0)
        self._tokens = len(target.tokens)

    def __call__(self, variables: Variables) -> tuple[float, float]:
        """The loss a token, without label smoothing, and sacreBLEU."""
        own, total = self._layout.own_rows(self._rows).ravel(), 0.0
        for step in range(1, self._batches.steps_per_epoch + 1):
            batch = self._layout.place_rows(self._batches.at(step, own))
            total += float(np.asarray(self._loss(variables, batch)).sum())
        translations = translate_test_set(self._translator.with_variables(variables), self._sources)
        bleu = self._metric.corpus_score(translations, [self._references]).score
        return total / self._tokens, bleu
