"""sacreBLEU, chrF, and BLEU as the paper measured it."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

from sacrebleu.metrics import BLEU, CHRF

from t2t_jax.config import Config
from t2t_jax.progress import log
from t2t_jax.text import languages
from t2t_jax.text.lines import require_parallel

Lines = Sequence[str]

DEFAULT_LANGUAGE = "de"
_UNSPACED = {"zh": "zh", "ja": "char"}  # The usual tokeniser would take a clause for one word.
_HAN_OR_KANA = re.compile("[\u3040-\u30ff\u4e00-\u9fff]")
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


def bleu_metric(language: str) -> BLEU:
    return BLEU(tokenize=_UNSPACED.get(languages.primary(language)), force=True)


def warn_if_unspaced(references: Lines, language: str) -> None:
    """Chinese or Japanese that is tokenised at spaces scores about zero, however good it is."""
    sample = "".join(references[:200])
    is_unspaced = len(_HAN_OR_KANA.findall(sample)) > len(sample) / 4
    if is_unspaced and languages.primary(language) not in _UNSPACED:
        log.warning(
            f"The references look Chinese or Japanese, but are tokenised as {language}, so BLEU is "
            "far too low. Name their language, zh or ja, with --lang or --langs."
        )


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
    own, *others = (paper_tokens(lines, language) for lines in (hypotheses, *references))
    return BLEU(tokenize="none", smooth_method="none", force=True).corpus_score(own, others).score


def lowercased_bleu(hypotheses: Lines, references: Sequence[Lines], language: str) -> float:
    """On lower-cased Moses tokens, which is how results on Multi30k are published."""
    own, *others = (_moses_tokens(lines, language) for lines in (hypotheses, *references))
    metric = BLEU(lowercase=True, tokenize="none", smooth_method="none", force=True)
    return metric.corpus_score(own, others).score


def score(
    hypotheses: Lines, references: Sequence[Lines], language: str, sources: Lines | None = None
) -> Scores:
    # sacreBLEU would silently cut the longer list short.
    counts = {f"reference {i}": len(lines) for i, lines in enumerate(references, 1)}
    require_parallel({"the translation": len(hypotheses), **counts})
    metric = bleu_metric(language)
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
