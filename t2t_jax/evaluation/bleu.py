"""sacreBLEU, chrF, and BLEU as the paper measured it."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import regex
from sacrebleu.metrics import BLEU, CHRF

from t2t_jax.config import Config
from t2t_jax.text import languages
from t2t_jax.text.lines import require_parallel

Lines = Sequence[str]

DEFAULT_LANGUAGE = "de"
_USUAL_TOKENIZER = "13a"
_CHINESE, _KANA = ("Hans", "Hant", "Hani"), ("Hira", "Kana")
# Thai, Lao, Khmer, Burmese, Tibetan, the Tai scripts, Balinese, Javanese and Yi, by ISO 15924.
_OTHERS_WITHOUT_SPACES: tuple[str, ...] = "Thai", "Laoo", "Khmr", "Mymr", "Tibt"
_OTHERS_WITHOUT_SPACES += "Tale", "Talu", "Lana", "Tavt", "Bali", "Java", "Yiii"
_HAN = regex.compile(r"\p{Script=Hani}")
_BY_CHARACTER = regex.compile(
    "|".join(rf"\p{{Script={script}}}" for script in (*_KANA, *_OTHERS_WITHOUT_SPACES))
)
_QUOTATION_MARKS = str.maketrans(dict.fromkeys("„“”‟«»", '"'))


@dataclass(frozen=True)
class Scores:
    bleu: float
    chrf: float
    paper_bleu: float
    lowercased_bleu: float
    signature: str
    sentences: int
    length_ratio: float
    copied: float | None  # The share of lines equal to their source, if that is known.


def target_language(config: Config) -> str:
    langs = config.data.directions[0]
    return langs[1] if langs else DEFAULT_LANGUAGE


def tokenizer_for(language: str, references: Lines = ()) -> str:
    """sacreBLEU's name for it. The usual one would take a clause without spaces for one word.

    The references count as well as their language, since a run need not name that.
    """
    if (script := languages.script(language)) in _CHINESE:
        return "zh"
    if script in ("Jpan", *_KANA, *_OTHERS_WITHOUT_SPACES):
        return "char"
    text = "".join("".join(references).split())
    han, others = (len(pattern.findall(text)) for pattern in (_HAN, _BY_CHARACTER))
    if han + others <= len(text) / 4:
        return _USUAL_TOKENIZER
    return "zh" if others < han / 10 else "char"  # Japanese has kana in nearly every sentence.


def bleu_metric(language: str, references: Lines = ()) -> BLEU:
    """`references` are those of the whole set, so that any part of it is scored alike."""
    return BLEU(tokenize=tokenizer_for(language, references), force=True)


def _moses_tokens(lines: Lines, language: str) -> list[str]:
    """With plain quotation marks."""
    from sacremoses import MosesPunctNormalizer, MosesTokenizer  # Slow to import.

    language = languages.primary(language)
    normalizer, tokenizer = MosesPunctNormalizer(language), MosesTokenizer(language)
    plain = (normalizer.replace_unicode_punct(line.translate(_QUOTATION_MARKS)) for line in lines)
    return [tokenizer.tokenize(line, escape=False, return_str=True) for line in plain]


def paper_tokens(lines: Lines, language: str) -> list[str]:
    """Moses tokens, with compounds split at their hyphens."""
    tokenized = _moses_tokens(lines, language)
    return [re.sub(r"(\S)-(\S)", r"\1 ##AT##-##AT## \2", line) for line in tokenized]


def paper_bleu(hypotheses: Lines, references: Sequence[Lines], language: str) -> float:
    """It reads higher than sacreBLEU. Set it beside the paper's figures and no others."""
    return _tokenized_bleu(paper_tokens, hypotheses, references, language, lowercase=False)


def lowercased_bleu(hypotheses: Lines, references: Sequence[Lines], language: str) -> float:
    """On lower-cased Moses tokens, which is how results on Multi30k are published."""
    return _tokenized_bleu(_moses_tokens, hypotheses, references, language, lowercase=True)


def _tokenized_bleu(
    tokens: Callable[[Lines, str], Lines],
    hypotheses: Lines,
    references: Sequence[Lines],
    language: str,
    lowercase: bool,
) -> float:
    """Moses cannot find the words of text without spaces, so sacreBLEU's tokeniser takes that."""
    if (tokenizer := tokenizer_for(language, references[0])) == _USUAL_TOKENIZER:
        hypotheses, *references = (tokens(lines, language) for lines in (hypotheses, *references))
        tokenizer = "none"
    metric = BLEU(lowercase=lowercase, tokenize=tokenizer, smooth_method="none", force=True)
    return metric.corpus_score(hypotheses, references).score


def score(
    hypotheses: Lines, references: Sequence[Lines], language: str, sources: Lines | None = None
) -> Scores:
    # sacreBLEU would silently cut the longer list short.
    counts = {f"reference {i}": len(lines) for i, lines in enumerate(references, 1)}
    require_parallel({"the translation": len(hypotheses), **counts})
    metric = bleu_metric(language, references[0])
    bleu = metric.corpus_score(hypotheses, references)
    copied = None
    if sources is not None:
        pairs = zip(hypotheses, sources, strict=True)
        copied = sum(h.split() == s.split() != [] for h, s in pairs) / len(sources)
    return Scores(
        bleu=bleu.score,
        chrf=CHRF().corpus_score(hypotheses, references).score,
        paper_bleu=paper_bleu(hypotheses, references, language),
        lowercased_bleu=lowercased_bleu(hypotheses, references, language),
        signature=str(metric.get_signature()),
        sentences=len(hypotheses),
        length_ratio=bleu.ratio,
        copied=copied,
    )
