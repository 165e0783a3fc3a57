"""Stand-ins for a model, each a function from a text to its translation."""

import random
import re
from types import SimpleNamespace

from t2t_jax.documents import files

TAG = r"</?g+\d+/?>|\{g+\d+\}"


def same(text):
    return text


def capitals(text):
    """Leaves tags and placeholders alone, as the translator does."""
    return re.sub(
        r"<[^<>]*>|%\S+|\{\w+\}|https?://\S+|(\w+)", lambda x: x[1].upper() if x[1] else x[0], text
    )


def table(translations):
    return translations.__getitem__


def unruly(seed):
    """Drops, repeats, moves and makes up tags, and writes what is syntax in some format."""
    rng = random.Random(seed)
    noise = ["<g1>", "</g2>", "<g77/>", "<b>", "&", '"', "\\", "*", "_", "[", "]", "|", "-->", "`"]
    noise += ["1.", "#", "\n\n", "\x01", "<!--", "„", "!", "&amp;", "$"]

    def translate(text):
        words = [
            x for x in re.findall(rf"{TAG}|[^\s<{{]+", text.swapcase(), re.I) if rng.random() > 0.1
        ]
        words = [word.lower() if re.fullmatch(TAG, word, re.I) else word for word in words]
        words += rng.sample(noise, 3)
        rng.shuffle(words)
        return "".join(word + rng.choice([" ", " ", ""]) for word in words)

    return translate


def run(path, model, langs=("en", "de"), encoding="", existing=None):
    """The file's translation, with its warnings and the texts that the model got."""
    asked = []

    def function(texts):
        asked.extend(texts)
        return [SimpleNamespace(text=model(text), warnings=[]) for text in texts]

    document = files.read(path, langs, encoding, existing)
    content, warnings = files.translate(document, function)
    text = content.decode(errors="replace")
    return SimpleNamespace(
        content=content,
        text=text,
        warnings=warnings,
        asked=asked,
        kept=document.kept,
        retired=document.retired,
    )
