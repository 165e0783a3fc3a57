"""The characters that a vocabulary has, and what the model is shown in place of the others."""

import functools
import re
import string
import unicodedata

import regex

from t2t_jax.data.imported_vocab import copied_characters
from t2t_jax.data.vocab import Vocabulary
from t2t_jax.text.placeholders import MARK, Span

_INVISIBLE = "\u00ad\u200b\u2060\ufeff"  # The soft hyphen, and spaces without width.
# Each language has its own quotation marks and hyphens, so these need not come back as they were.
_PLAIN = dict.fromkeys("‘’‚ʼ´", "'") | dict.fromkeys("“”„«»", '"') | dict.fromkeys("‐‑", "-")
_WITHOUT_SPACES = r"\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}"
_TOKEN = regex.compile(
    rf"(?V1)(?P<word>(?:[[\w\p{{No}}{_INVISIBLE}]--[{_WITHOUT_SPACES}]]|(?<=\d)[.,:/–-](?=\d))+)"
    r"|(?P<sign>[[\p{S}§¶‰′″]--\p{Extended_Pictographic}--\p{RI}])|[\s\0]|.[\p{M}\p{Cf}]*+",
    regex.DOTALL,
)
# A line is written again with a letter for the sort of each token, and this finds the items in
# that. The vocabulary lacks a word (W), a unit (U), a sign (S) or something else (E). It has a
# whole number (n), or another number or very short word (a). So "50 µg" and "±0.5" stay whole.
_ITEM = re.compile(r"(?:(?<![na])(?:n+ (?=U)|[na]+(?=S)))?(?:[WUE]|S[na]*)(?: ?(?:[WUE]|S[na]*))*")
_SMALL_WORD = regex.compile(r"(?<!\w|\d\s|/)\p{Ll}+\b")


class Alphabet:
    def __init__(self, vocabulary: Vocabulary) -> None:
        self._vocabulary = vocabulary
        self._shown = functools.cache(self._shown_for)

    def lacks(self, character: str) -> bool:
        return self._shown(character) is None

    def spans(self, text: str, in_capitals: bool = False) -> list[Span]:
        """The words and signs that the model cannot write. `text` has NUL for other items."""
        lacking = {c for c in set(text) - {"\0"} if self.lacks(c)}
        if in_capitals:  # The model will see small letters.
            lacking = {c for c in lacking if any(map(self.lacks, c.lower()))}
        if not lacking:
            return []
        sorts = "".join(_sort(token, lacking) * len(token[0]) for token in _TOKEN.finditer(text))
        return [
            Span(*x.span(), "word" if any(map(str.isalnum, text[slice(*x.span())])) else "ornament")
            for x in _ITEM.finditer(sorts)
        ]

    def plain(self, text: str) -> str:
        """Without invisible characters, and with plain spaces and quotes where it lacks others."""
        shown = {ord(c): self._shown(c) for c in set(text)}
        return text.translate({code: new for code, new in shown.items() if new is not None})

    def ordinary_case(self, text: str) -> str:
        """Text in capitals as it is usually written. A name takes fewer pieces with its capital."""
        first = regex.search(r"\p{L}", text)

        def usual(word: regex.Match[str]) -> str:
            if re.match(MARK, word[0]) or word[0] == "I":
                return word[0]
            forms = [word[0].lower(), word[0].capitalize(), word[0]]
            forms = forms[1:] if first and word.start() == first.start() else forms
            unknown = self._vocabulary.unknown
            encoded = dict(zip(forms, self._vocabulary.encode(forms), strict=True))
            if len(encoded[word[0]]) > 1:  # Only a well-known acronym keeps its capitals.
                forms.pop()
            best = min(forms, key=lambda form: (unknown in encoded[form], len(encoded[form])))
            return word[0].lower() if any(map(self.lacks, best)) else best

        words = regex.compile(r"\p{L}[\p{L}\p{M}\d]*(?:['’]\p{L}+)?")
        return words.sub(usual, text)

    @functools.cached_property
    def has_letters(self) -> bool:
        return any(map(str.isalpha, self._in_pieces))

    @functools.cached_property
    def _in_pieces(self) -> set[str]:
        return set("".join(p for p in self._vocabulary.pieces() if not re.fullmatch("<.+>", p)))

    @functools.cached_property
    def _known(self) -> set[str]:
        known = self._in_pieces - {"\u2581", *copied_characters(self._vocabulary)}
        if "<0x41>" in self._vocabulary.pieces():
            # The model has read its languages' rare capitals and marks as bytes, and knows them.
            known |= {c.upper() for c in known} | {*string.ascii_letters, *"0123456789.,:;!?'\"()-"}
        return known | {" "}

    def _has(self, character: str) -> bool:
        if character not in self._known or unicodedata.is_normalized("NFKC", character):
            return character in self._known
        [ids] = self._vocabulary.encode([character])  # It may rewrite ½ as 1⁄2.
        return "".join(map(self._vocabulary.piece, ids)).lstrip("\u2581") == character

    def _shown_for(self, character: str) -> str | None:
        if character in _INVISIBLE:
            return ""
        if self._has(character):
            return character
        if character.isspace():
            return " "
        if unicodedata.category(character) == "Cf":
            return ""
        plain = _PLAIN.get(character)
        is_ligature = "\ufb00" <= character <= "\ufb06"
        if is_ligature or unicodedata.decomposition(character).startswith(("<wide>", "<narrow>")):
            plain = unicodedata.normalize("NFKC", character)
        return plain if plain and all(map(self._has, plain)) else None


def is_in_capitals(text: str) -> bool:
    """A unit after a number may keep its small letters, and so may a name such as McDONALD."""
    if _SMALL_WORD.search(text):
        return False
    return sum(map(str.isupper, text)) >= max(2, 0.7 * sum(map(str.isalpha, text)))


def small_words(text: str) -> list[Span]:
    """Those that must not be put in capitals: 5 mW are not 5 MW."""
    found = regex.finditer(r"(?:(?<![\w.,])\d+ )?\b(?=\w*\p{Ll})\w+", text)
    return [Span(word.start(), word.end(), "word") for word in found]


def _sort(token: regex.Match[str], lacking: set[str]) -> str:
    text, is_word = token[0], token.lastgroup == "word"
    if lacking.isdisjoint(text):
        if is_word and (len(text) <= 2 or text[0].isdecimal()):
            return "n" if text.isdecimal() else "a"
        return " " if text in " \u00a0\u202f" else "."
    if is_word:
        return "U" if len(text) <= (2 if text.istitle() else 4) else "W"
    return "S" if token.lastgroup == "sign" else "E"
