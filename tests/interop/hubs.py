"""Tiny random models, laid out as on the hub. They are made without Transformers."""

import io
import json

import numpy as np
import safetensors.numpy
import sentencepiece

from t2t_jax.checkpoint.model_folder import SavedModel, write_model
from t2t_jax.config import Config, DataConfig
from t2t_jax.corpus.datasets import demo
from t2t_jax.data.imported_vocab import ImportedVocabulary, Numbering
from t2t_jax.data.vocab import Vocabulary
from t2t_jax.interop import to_transformers
from tests.model.variants import VARIANTS, small_model

SPARE_ROWS = 4


def write_imported(folder, variant="t5", symbols=(), **changes):
    """Its vocabulary has no pieces for bytes and rewrites text as NFKC, as public models' do."""
    buffer, texts = io.BytesIO(), (text for pair in demo.splits()["train"][:200] for text in pair)
    sentencepiece.SentencePieceTrainer.train(
        sentence_iterator=texts,
        model_writer=buffer,
        vocab_size=100,
        character_coverage=1,
        user_defined_symbols=list(symbols),
        minloglevel=2,
        **{"pad_id": 0, "eos_id": 1, "unk_id": 2, "bos_id": -1},
    )
    own = Vocabulary(buffer.getvalue())
    spare = range(own.size, own.size + SPARE_ROWS)
    pieces = [*own.pieces(), *(f"<unused_{token}>" for token in spare)]
    numbering = Numbering(pieces, own.eos, own.unknown, [], [own.unknown], [0, *spare])
    vocabulary = ImportedVocabulary.build(own.serialized, own.serialized, numbering)
    shape = VARIANTS[variant] | {"encoder_layers": 1, "decoder_layers": 1, "start_token": 0}
    shape["embedding_scale"] = 1.0
    model, variables = small_model(vocab=vocabulary.size, **shape | changes)
    config = Config(data=DataConfig(langs=("en", "de")), model=model.config)
    config = config.with_values({"decode.extra_length": 4})
    saved = SavedModel(config, vocabulary.serialized, variables, [], "someone/tiny")
    write_model(folder, saved)
    return saved, vocabulary


def write_hub(folder, variant="t5", symbols=(), **changes):
    """Returns the folder and the weights. The model's last rows have no pieces."""
    saved, vocabulary = write_imported(folder.with_name("original"), variant, symbols, **changes)
    folder.mkdir()
    to_transformers.write(saved, vocabulary, folder)
    if variant == "t5":
        (folder / "spiece.model").write_bytes(vocabulary.sentencepiece_models()[0])
    else:
        ids = {piece: token for token, piece in enumerate(vocabulary.pieces()[:-SPARE_ROWS])}
        (folder / "vocab.json").write_text(json.dumps(ids))
        (folder / "generation_config.json").unlink()
    weights = safetensors.numpy.load_file(folder / "model.safetensors")
    return folder, {name: np.array(weight) for name, weight in weights.items()}


def save_weights(folder, weights):
    safetensors.numpy.save_file(weights, folder / "model.safetensors")


def update_json(path, **changes):
    path.write_text(json.dumps((json.loads(path.read_text()) if path.exists() else {}) | changes))
