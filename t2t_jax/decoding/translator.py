"""Text in, text out."""

from collections.abc import Iterable, Iterator
from typing import Any

import jax

from t2t_jax.checkpoint.model_folder import SavedModel, find_model, read_model
from t2t_jax.config import Config, parse_config, to_yaml
from t2t_jax.data.cleaning import normalize
from t2t_jax.data.imported_vocab import load_vocabulary
from t2t_jax.data.vocab import Vocabulary
from t2t_jax.decoding.engine import Engine, Special
from t2t_jax.errors import UserError
from t2t_jax.model.transformer import Transformer, Variables, variable_shapes
from t2t_jax.parallel import Layout, hardware, hosts
from t2t_jax.storage import PathLike

LONGEST_UNSPLIT = 1024


class Translator:
    """Translates with a trained model. Make one with `Translator.load`."""

    def __init__(
        self, config: Config, vocabulary: Vocabulary, variables: Variables, layout: Layout
    ) -> None:
        self._config, self._vocabulary, self._variables = config, vocabulary, variables
        precision = hardware.decoding_precision(config.decode.precision)
        special = Special(vocabulary.eos, tuple(vocabulary.never_emitted))
        self._engine = Engine(
            Transformer(config.model, vocabulary.size, precision), special, layout
        )

    @classmethod
    def load(cls, path: PathLike, *, precision: str | None = None) -> "Translator":
        """Opens a run folder or a model folder, on all of this machine's devices."""
        saved = read_model(find_model(path))
        hardware.start()
        return translator_for(saved, Layout(devices=jax.local_devices()), precision)

    def _use(self, variables: Variables) -> None:
        """Lets validation swap in new weights and keep the compiled searches."""
        self._variables = variables

    def translate(
        self,
        lines: Iterable[str],
        *,
        beam: int | None = None,
        alpha: float | None = None,
        batch_size: int | None = None,
        split: bool = True,
    ) -> list[str]:
        """One translation for each line, in order. Options left out are the model's own.

        With `split`, a line longer than those in training is translated in parts.
        """
        if isinstance(lines, str):
            raise TypeError("translate takes a list of lines, not a single string")
        config = with_decoding(self._config, beam=beam, alpha=alpha, batch_size=batch_size)
        familiar = max(config.train.row_length or 0, config.decode.split_length or 0)
        prefix = self._vocabulary.prefix
        room = max(1, (familiar if split and familiar else LONGEST_UNSPLIT) - len(prefix) - 1)
        texts = [normalize(line, config.data) for line in lines]
        pieces = self._vocabulary.encode([text if text.strip() else "" for text in texts])
        parts = [list(self._parts(ids, room)) for ids in pieces]
        flat = [[*prefix, *part] for line in parts for part in line]
        outputs = iter(self._engine.decode(self._variables, flat, config.decode))
        return [" ".join(self._vocabulary.decode(next(outputs)) for _ in line) for line in parts]

    def _parts(self, ids: list[int], longest: int) -> Iterator[list[int]]:
        """Cuts after a sentence if it can, else after a clause, else between words."""

        def fitness(cut: int) -> tuple[bool, bool, bool, int]:
            between_words = self._vocabulary.starts_word(ids[cut])
            last = self._vocabulary.piece(ids[cut - 1])[-1]
            ends_sentence = last in "。！？" or (between_words and last in ".!?")
            return ends_sentence, between_words and last in ",;:", between_words, cut

        start = 0
        while len(ids) - start > longest:
            cut = max(range(start + 1, start + longest + 1), key=fitness)
            yield ids[start:cut]
            start = cut
        if ids:
            yield ids[start:]


def translator_for(saved: SavedModel, layout: Layout, precision: str | None = None) -> Translator:
    config = with_decoding(saved.config, precision=precision)
    vocabulary = load_vocabulary(saved.vocabulary)
    require_fitting_weights(saved, vocabulary.size)
    return Translator(config, vocabulary, layout.place_state(saved.variables), layout)


def require_fitting_weights(saved: SavedModel, vocab_size: int) -> None:
    expected = variable_shapes(Transformer(saved.config.model, vocab_size))
    if _shapes(saved.variables) != _shapes(expected):
        raise UserError("The model's weights do not fit its config.yaml and vocab.model.")


def read_on_all_hosts(path: PathLike) -> SavedModel:
    """The first host reads the model, and every host gets it."""

    def read() -> list[Any]:
        config, *others = read_model(find_model(path))
        return [to_yaml(config), *others]

    config, *others = hosts.on_first(read)
    return SavedModel(parse_config(config, "the model's config"), *others)


def _shapes(variables: Variables) -> Any:
    return jax.tree.map(lambda array: array.shape, variables)


def with_decoding(config: Config, **options: Any) -> Config:
    """Sets the `decode` options that are not None."""
    return config.with_values({f"decode.{k}": v for k, v in options.items() if v is not None})
