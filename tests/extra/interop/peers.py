"""The same questions, asked of our model and of Transformers'."""

import re

import jax
import numpy as np
import torch
import transformers

from t2t_jax import Transformer
from t2t_jax.checkpoint.model_folder import find_model, read_model
from t2t_jax.data.batches import one_per_row
from t2t_jax.data.imported_vocab import load_vocabulary
from t2t_jax.data.store import Sentences
from t2t_jax.parallel import Layout
from t2t_jax.translation.translator import translator_for


def load(folder):
    tokenizer = transformers.AutoTokenizer.from_pretrained(folder)
    return tokenizer, transformers.AutoModelForSeq2SeqLM.from_pretrained(folder).float().eval()


def our_translations(model, lines, beam=1):
    translator = translator_for([read_model(find_model(model))], Layout(devices=jax.devices()[:1]))
    return translator.translate(lines, beam=beam, split=False, protect=False)


def our_logits(model, sources, targets):
    """An array for each pair, and the ids of both sides."""
    saved = read_model(find_model(model))
    vocabulary = load_vocabulary(saved.vocabulary).directed(saved.config.data.langs)
    ids = (
        [[*vocabulary.prefix, *each] for each in vocabulary.encode(sources)],
        [[*vocabulary.start, *each] for each in vocabulary.encode(targets, target=True)],
    )
    sides = [Sentences.of(side, vocabulary.eos) for side in ids]
    rows = [one_per_row(side, len(sources), side.lengths.max()) for side in sides]
    apply = jax.jit(Transformer(saved.config.model, vocabulary.size).apply)
    logits = np.asarray(apply(saved.variables, *rows))
    ended = [[[*each, vocabulary.eos] for each in side] for side in ids]
    return [row[:n] for row, n in zip(logits, sides[1].lengths, strict=True)], *ended


def largest_logit_gap(model, folder, sources, targets, prefix=""):
    """Each side cuts the text with its own tokenizer."""
    tokenizer, theirs = load(folder)
    gaps = []
    for start in range(0, len(sources), 50):
        pairs = sources[start : start + 50], targets[start : start + 50]
        for own, source, target in zip(our_logits(model, *pairs)[0], *pairs, strict=True):
            inputs = tokenizer(prefix + source, text_target=target, return_tensors="pt")
            with torch.no_grad():
                expected = theirs(**inputs).logits[0].numpy()
            gaps.append(np.abs(own - expected[:, : own.shape[1]]).max())
    return max(gaps)


def their_greedy(folder, lines, extra_length, prefix=""):
    """Cut at our limit, which depends on the source."""
    tokenizer, model = load(folder)
    outputs = []
    for start in range(0, len(lines), 25):
        texts = [prefix + line for line in lines[start : start + 25]]
        inputs = tokenizer(texts, padding=True, return_tensors="pt")
        limits = (inputs["attention_mask"].sum(1) + extra_length).tolist()
        rows = model.generate(**inputs, num_beams=1, max_length=max(limits) + 1)
        outputs += [row[1:limit] for row, limit in zip(rows.tolist(), limits, strict=True)]
    return tokenizer.batch_decode(
        outputs, skip_special_tokens=True, clean_up_tokenization_spaces=False
    )


def run_model_card(folder, lines, replace=("", "")):
    """Translates with the code that the export's README.md shows."""
    [code] = re.findall(r"```python\n(.*?)```", (folder / "README.md").read_text(), re.S)
    names = {"folder": str(folder), "lines": lines}
    assert replace[0] in code
    exec(code.replace(*replace), names)
    return names["translations"]


def share_equal(ours, theirs):
    assert len(set(ours)) > len(ours) / 2, "Output that ignores its source would prove nothing."
    return np.mean([a.strip() == b.strip() for a, b in zip(ours, theirs, strict=True)])
