"""The text steps around the model, each of which is undone afterwards.

    line      `cut`       Items are found, and sentences parted from what is copied.      `join`
    sentence  `sentence`  Items become marks, capitals small letters, and text pieces.    `restore`

`restore` also asks the guard what the translation has lost, and `drafts.py` tries again.
"""

import re
import unicodedata
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from t2t_jax.config import Config
from t2t_jax.data.cleaning import normalize
from t2t_jax.data.vocab import Vocabulary
from t2t_jax.errors import UserError
from t2t_jax.progress import pause
from t2t_jax.text import icu, languages, layout, placeholders, syntax
from t2t_jax.text.layout import Stretch
from t2t_jax.text.lines import MAX_CHARACTERS, is_damaged, too_long
from t2t_jax.text.memory import Memory
from t2t_jax.text.placeholders import Masked, Span, blanked, merged
from t2t_jax.translation import guard
from t2t_jax.translation.alphabet import Alphabet, is_in_capitals, small_words
from t2t_jax.translation.guard import Fault
from t2t_jax.translation.parts import continued, halves, parts

LONGEST_UNSPLIT = 1024
_DEEPEST_CHOICE = 20
# A model takes a mark for a name, and writes "X1-Dateien" for "# files". A number reads better.
_COUNTS = {"one": "1", "=1": "1", "two": "2", "few": "3", "other": "25"}
_BREAKS_A_LINE = re.compile("[\x00\n\r\x0b\x0c\x1c-\x1e\x85\u2028\u2029]")


class Steps(NamedTuple):
    split: bool
    protect: bool
    # The model gets each line as in training: whole, with at most the items that training masks,
    # and with no guard. Scores of test sets are then comparable with those of other toolkits.
    as_in_training: bool = False


class Sentence(NamedTuple):
    source: Stretch
    masked: Masked  # What the model reads.
    parts: list[list[int]]  # The same in pieces. A sentence without words has no part.
    in_capitals: bool = False
    # The mark of an ICU plural's `#`, and the number that the model reads in its place.
    counted: tuple[str, str] | None = None
    # Each ICU choice among the items, and the same as a line with a sentence for each branch.
    choices: tuple[tuple[str, "Line"], ...] = ()


Line = list[str | Sentence]  # A string is copied.


def sentences(line: Line) -> Iterator[Sentence]:
    """In the order in which `join` takes their translations."""
    for sentence in line:
        if isinstance(sentence, Sentence):
            yield sentence
            for _, branches in sentence.choices:
                yield from sentences(branches)


def join(line: Line, translations: Iterator[str]) -> str:
    texts = []
    for segment in line:
        if isinstance(segment, str):
            texts.append(segment)
            continue
        text = next(translations)
        for choice, branches in segment.choices:
            text = text.replace(choice, join(branches, translations), 1)
        texts.append(text)
    return "".join(texts)


def recalled(text: str, line: Line, memory: Memory) -> tuple[Line, int]:
    """`line` with the memory's translation of all of `text` or of its sentences, and how many."""
    if whole := memory.recall(text):
        return [whole], 1
    known = [memory.recall(x.source.text) if isinstance(x, Sentence) else None for x in line]
    return [own or x for own, x in zip(known, line, strict=True)], sum(map(bool, known))


def _swap(text: str, word: str, other: str) -> str:
    return re.sub(rf"(?<![A-Za-z\d]){word}(?!\d)", other, text)


class Pipeline:
    def __init__(
        self, config: Config, vocabulary: Vocabulary, alphabet: Alphabet | None = None
    ) -> None:
        """The directions of one model share an `alphabet`, which takes a while to make."""
        self.config, self.vocabulary = config, vocabulary
        self.alphabet = alphabet or Alphabet(vocabulary)
        self.languages = config.data.langs or ("en", "en")

    def steps(self, split: bool, protect: bool) -> Steps:
        # Without languages, a model of characters or of numbers does some other task.
        is_prose = bool(self.config.data.langs) or (
            self.config.vocab.type != "char" and self.alphabet.has_letters
        )
        return Steps(split, protect, as_in_training=not (is_prose and (split or protect)))

    def checked(self, lines: Iterable[str], first_line: int = 0) -> list[str]:
        if isinstance(lines, str):
            raise TypeError("This takes a list of lines, not a single string")
        lines = list(lines)
        for number, line in enumerate(lines, first_line + 1):
            if len(line) > MAX_CHARACTERS:
                raise UserError(too_long(f"Line {number:,}"))
            if is_damaged(line):
                raise UserError(f"Line {number:,} holds a lone surrogate, which is not text.")
        return lines

    def normalized(self, lines: Iterable[str], first_line: int = 0) -> list[str]:
        return [normalize(line, self.config.data) for line in self.checked(lines, first_line)]

    def longest_part(self, split: bool) -> int:
        """In pieces. A model translates badly what is longer than its training rows."""
        familiar = max(self.config.train.row_length or 0, self.config.decode.split_length or 0)
        return familiar if split and familiar else LONGEST_UNSPLIT

    def cut(self, line: str, steps: Steps) -> Line:
        if steps.as_in_training:
            line = normalize(line, self.config.data)
            masked = placeholders.mask(line) if steps.protect else Masked(line, [])
            own = self._parts(masked.text, steps) if masked.has_words else []
            return [Sentence(Stretch(line, []), masked, own)] if line.strip() else []
        line = _BREAKS_A_LINE.sub(" ", unicodedata.normalize("NFC", line))
        return self._segments(line, steps) if line.strip() else []

    def sentence(self, source: Stretch, steps: Steps, count: str = "") -> Sentence:
        pause()
        text, spans = source
        in_capitals = is_in_capitals(self.alphabet.plain(blanked(text, spans)))
        if in_capitals and steps.protect:
            spans = merged(spans, small_words(blanked(text, spans)))
        masked = placeholders.mask(text, spans)
        shown = normalize(self.alphabet.plain(masked.text), self.config.data)
        shown = self.alphabet.ordinary_case(shown) if in_capitals else shown
        marks = [f"X{n}" for n, item in enumerate(masked.items, 1) if item.kind == "count"]
        counted = (
            (marks[0], count) if marks and count and _swap(shown, count, "") == shown else None
        )
        shown = _swap(shown, *counted) if counted else shown
        own = self._parts(shown, steps) if any(map(str.isalpha, blanked(text, spans))) else []
        return Sentence(
            Stretch(text, spans), Masked(shown, masked.items), own, in_capitals, counted
        )

    def restore(
        self, sentence: Sentence, outputs: Sequence[str], steps: Steps
    ) -> tuple[str, int, list[Fault]]:
        """From the text of each part: the translation, its number of repairs, and its faults."""
        pause()
        if not sentence.parts and not steps.as_in_training:
            return sentence.source.text, 0, []
        if not steps.as_in_training:
            outputs = continued(outputs, sentence.parts, self.vocabulary)
        output = languages.word_separator(self.languages[1]).join(outputs)
        # Bytes that make no character decode as U+FFFD.
        output = _BREAKS_A_LINE.sub(" ", output).replace("\ufffd", "")
        output = output if sentence.parts else sentence.masked.text
        output = output.upper() if sentence.in_capitals else output
        output = _swap(output, *sentence.counted[::-1]) if sentence.counted else output
        items = sentence.masked.items
        text, repairs = placeholders.restore(output, items) if items else (output, 0)
        if steps.as_in_training:
            return text, repairs, []
        source = blanked(*sentence.source)
        # Only where nothing is protected does the model meet characters that it lacks.
        lacking = set() if steps.protect else set(filter(self.alphabet.lacks, set(source) - {"\0"}))
        faults = [
            *guard.lost_items(items, output, repairs),
            *guard.lost_numbers(source, output),
            *guard.lost_signs(source, output, self.languages[1], lacking),
        ]
        return text.strip(" "), repairs, faults

    def other_ways(self, sentence: Sentence, faults: list[Fault], steps: Steps) -> list[Sentence]:
        """What to try after these faults: shorter parts, and marks for what was lost."""
        ways = []
        if steps.split:
            skipped, anywhere = len(self.vocabulary.prefix), any(f.is_short for f in faults)
            cut = (halves(part[skipped:], self.vocabulary, anywhere) for part in sentence.parts)
            shorter = [self.vocabulary.with_prefix(half) for both in cut for half in both]
            if len(shorter) > len(sentence.parts):
                ways.append(sentence._replace(parts=shorter))
        lost, (text, spans) = [fault.lost for fault in faults if fault.lost], sentence.source
        if steps.protect and (lost or sentence.counted):
            ways.append(self.sentence(Stretch(text, merged(spans, lost)), steps))
        return ways

    def forced_start(self, line: Line, start: str, steps: Steps) -> list[int]:
        """The ids that the translation of the line's first sentence must start with."""
        first = next((sentence for sentence in sentences(line) if sentence.parts), None)
        if not first:
            return []
        start = normalize(start, self.config.data)
        if steps.as_in_training:
            start = placeholders.mask_like(start, first.masked.items)
        else:
            copied = line[0] if isinstance(line[0], str) else ""
            start = start.lstrip().removeprefix(copied.lstrip())
            start = placeholders.mask_like(start, first.masked.items, self.spans(start, steps))
            start = self.alphabet.ordinary_case(start) if is_in_capitals(start) else start
        [ids] = self.vocabulary.encode([start.rstrip()], target=True)
        if len(ids) > LONGEST_UNSPLIT:
            raise UserError(f"A prefix has more than {LONGEST_UNSPLIT:,} pieces.")
        return ids

    def spans(self, line: str, steps: Steps, in_plural: bool = False) -> list[Span]:
        """The items of a line, which the model must not change."""
        if not steps.protect:
            return syntax.tabs(line)
        spans = syntax.spans(line, in_plural)
        rest = blanked(line, spans)
        return merged(spans, self.alphabet.spans(rest, is_in_capitals(rest)))

    def _segments(self, line: str, steps: Steps, depth: int = 0, count: str = "") -> Line:
        if depth > _DEEPEST_CHOICE:
            raise UserError(f"An ICU message is nested more than {_DEEPEST_CHOICE} deep.")
        spans = self.spans(line, steps, in_plural=bool(count))
        pause()
        # A word that is only copied still makes a sentence, since a glossary may have it.
        code = [span for span in spans if span.kind not in ("word", "choice")]
        if not any(map(str.isalpha, blanked(line, code))):
            return [line]
        found = layout.stretches(line, spans, self.languages[0], steps.split)
        segments: Line = []
        for place, each in enumerate(found):
            if isinstance(each, Stretch):
                sentence = self.sentence(each, steps, count)
                items = (item.text for item in sentence.masked.items if item.kind == "choice")
                choices = ((x, self._branches(x, steps, depth + 1, count)) for x in items)
                segments.append(sentence._replace(choices=tuple(choices)))
            elif each in ("", " ") and 0 < place < len(found) - 1:
                segments.append(languages.word_separator(self.languages[1]))
            else:
                segments.append(each)
        return segments

    def _branches(self, text: str, steps: Steps, depth: int, count: str) -> Line:
        [choice] = icu.choices(text)
        segments: Line = []
        at = 0
        for selector, start, end in choice.branches:
            own = _COUNTS.get(selector, _COUNTS["other"]) if choice.is_plural else count
            segments += text[at:start], *self._segments(text[start:end], steps, depth, own)
            at = end
        return [*segments, text[at:]]

    def _parts(self, text: str, steps: Steps) -> list[list[int]]:
        room = max(1, self.longest_part(steps.split) - len(self.vocabulary.prefix) - 1)
        [ids] = self.vocabulary.encode([text])
        return list(map(self.vocabulary.with_prefix, parts(ids, room, self.vocabulary)))
