"""The SentencePiece vocabulary that both languages share."""

import copy
import functools
import io
import re
import unicodedata
from collections.abc import Iterable, Sequence
from typing import Self

import loky
import sentencepiece as spm

from t2t_jax.config import Langs, VocabConfig
from t2t_jax.errors import UserError
from t2t_jax.text import languages
from t2t_jax.text.terms import is_letter

_SPACE_MARK = "\u2581"
TARGET_TAG = re.compile(">>(.+)<<")  # As OPUS-MT writes it.
_SPECIAL_PIECES = 3
_BYTE_PIECES = 256
_THREADS = min(loky.cpu_count(), 16)


class Vocabulary:
    """Text to ids and back.

    With a learned vocabulary, `decode(encode(text))` is the text in NFC, whatever it holds. The
    exception is `word`, which has one piece for all the words that it does not know.
    """

    # NLLB's sources start with their own language's tag, and its targets with theirs. Any other
    # model reads the target's tag before the source.
    tags_both_sides = False
    start: tuple[int, ...] = ()  # Goes before every target.

    def __init__(self, serialized: bytes) -> None:
        self.serialized = serialized
        self._pieces = spm.SentencePieceProcessor()
        try:
            self._pieces.load_from_serialized_proto(serialized)
        except RuntimeError:
            raise UserError("The vocabulary is damaged, or not a SentencePiece model.") from None
        self.size: int = self._pieces.get_piece_size()
        self.eos: int = self._pieces.eos_id()
        self.unknown: int = self._pieces.unk_id()
        self.prefix: tuple[int, ...] = ()  # Goes before every source: a task, or a language tag.

    @classmethod
    def learn(cls, sentences: Iterable[str], config: VocabConfig) -> Self:
        model, lossless = io.BytesIO(), config.type != "word"
        try:
            spm.SentencePieceTrainer.train(
                sentence_iterator=iter(sentences),
                model_writer=model,
                model_type=config.type,
                vocab_size=config.size,
                hard_vocab_limit=False,
                # The next three options keep all text. The default, NFKC, would rewrite ½.
                normalization_rule_name="identity",
                remove_extra_whitespaces=not lossless,
                byte_fallback=lossless,
                character_coverage=0.9999,
                max_sentence_length=16384,
                pad_id=0,
                eos_id=1,
                unk_id=2,
                bos_id=-1,
                minloglevel=2,
            )
        except RuntimeError as error:
            if "smaller than required_chars" not in str(error):
                raise UserError(f"Could not learn a vocabulary from this text: {error}") from None
            needed = str(error).split(" vs ")[1].split(".")[0]
            raise UserError(
                f"vocab.size is {config.size}, but this text needs at least {needed}: its "
                f"characters, {_BYTE_PIECES} bytes and {_SPECIAL_PIECES} special pieces."
            ) from None
        return cls(model.getvalue())

    @functools.cached_property
    def tags(self) -> dict[str, int]:
        """The piece of each language. They are control pieces, which no text is ever cut into."""
        controls = filter(self._pieces.is_control, range(self.size))
        return {x[1]: i for i in controls if (x := TARGET_TAG.fullmatch(self.piece(i)))}

    def with_tags(self, codes: Sequence[str]) -> "Vocabulary":
        """A copy with a new piece for each of these target languages. The others keep their ids."""
        from sentencepiece import sentencepiece_model_pb2  # Slow to import, and seldom needed.

        model = sentencepiece_model_pb2.ModelProto.FromString(self.serialized)  # type: ignore[attr-defined]
        for code in codes:
            if (piece := f">>{code}<<") in self._ids:
                raise UserError(f"The text holds {piece} as a word. Take it out: we add the tags.")
            model.pieces.add(piece=piece, type=model.SentencePiece.CONTROL)
        return Vocabulary(model.SerializeToString())

    def directed(self, langs: Langs) -> Self:
        """The vocabulary as one direction uses it: with its tags in `prefix` and `start`."""
        if not self.tags:
            return self
        if not langs:
            raise UserError(
                f"This model has several languages ({', '.join(self.tags)}), so name those of the "
                "text with --langs SRC TGT."
            )
        other, target = copy.copy(self), self.tags[self.tag_name(langs[1], "target")]
        if self.tags_both_sides:
            source = self.tags[self.tag_name(langs[0], "source")]
            other.prefix, other.start = (source,), (target,)
        else:
            task = (token for token in self.prefix if token not in self.tags.values())
            other.prefix = (*task, target)
        return other

    def tag_name(self, code: str, role: str) -> str:
        """The language in `tags` under which the model learns `code`."""
        return languages.one_of(code, self.tags, role, languages.trained_as)

    def for_directions(self, directions: Sequence[Langs]) -> "Vocabulary":
        """With the tags that it lacks for training in these directions."""
        if self.tags_both_sides or not (self.tags or directions[1:]):
            return self
        targets = list(dict.fromkeys(langs[1] for langs in directions if langs))
        found = [languages.trained_as(code, self.tags)[:1] for code in targets]
        # Two targets, such as pt-BR and pt-PT, must not share the tag of pt.
        new = [
            code
            for code, own in zip(targets, found, strict=True)
            if not own or (found.count(own) > 1 and code not in self.tags)
        ]
        return self.with_tags(new) if new else self

    def encode(self, texts: Sequence[str], target: bool = False) -> list[list[int]]:
        """The ids of each text, without prefix or end token. Here both sides are cut alike."""
        texts = [unicodedata.normalize("NFC", text) for text in texts]
        encoded = self._pieces.encode(texts, num_threads=_THREADS)
        return [
            self._encode_with_marks(text) if _SPACE_MARK in text else ids
            for text, ids in zip(texts, encoded, strict=True)
        ]

    def with_prefix(self, ids: Sequence[int]) -> list[int]:
        """A source as the model takes it: after the pieces that name its task, if it has one."""
        return [*self.prefix, *ids]

    def decode(self, ids: Sequence[int]) -> str:
        return self._pieces.decode(list(ids))

    def cut(self, texts: Sequence[str]) -> list[list[str]]:
        """The pieces themselves. An unknown one is the text that it stands for."""
        return self._pieces.encode(list(texts), out_type=str, num_threads=_THREADS)

    def join(self, pieces: list[str]) -> str:
        # A piece that is not one of these comes back as it went in, with its mark.
        return self._pieces.decode_pieces(pieces).replace(_SPACE_MARK, " ") if pieces else ""

    def sentencepiece_models(self) -> tuple[bytes, bytes]:
        """Of the source and of the target."""
        return self.serialized, self.serialized

    def stand_ins(self) -> list[int]:
        """The ids of text that has no piece: the unknown piece, and single bytes."""
        single_bytes = (i for i, p in enumerate(self.pieces()) if re.fullmatch("<0x..>", p))
        return [self.unknown, *single_bytes]

    def piece(self, token: int) -> str:
        return self._pieces.id_to_piece(token)

    def pieces(self) -> list[str]:
        return self._pieces.id_to_piece(list(range(self.size)))

    def ids_of(self, pieces: Sequence[str]) -> list[int]:
        """The inverse of `piece`. An end token at the end is left out."""
        if unknown := [piece for piece in pieces if piece not in self._ids]:
            raise UserError(f"{unknown[0][:50]!r} is not a piece of the model's vocabulary.")
        ids = [self._ids[piece] for piece in pieces]
        return ids[:-1] if ids[-1:] == [self.eos] else ids

    @functools.cached_property
    def _ids(self) -> dict[str, int]:
        return {piece: token for token, piece in enumerate(self.pieces())}

    def starts_word(self, token: int) -> bool:
        return self.piece(token).startswith(_SPACE_MARK)

    def word_edges(self) -> list[list[bool]]:
        """For each piece whether a word can start after it, and whether one can end before it."""

        def text(piece: str) -> str:
            # A byte such as <0xC3>, or <unk>, may stand for a letter. <0x2C> is a comma.
            is_special = re.fullmatch("<.+>", piece) and not re.fullmatch("<0x(2.|3[A-F])>", piece)
            return "a" if is_special else piece

        texts = [" " if i == self.eos else text(piece) for i, piece in enumerate(self.pieces())]
        return [[not is_letter(each[end]) for each in texts] for end in (-1, 0)]

    @functools.cached_property
    def never_emitted(self) -> list[int]:
        """Pieces that are not text, and those that would break one line into two."""
        texts = self._pieces.decode([[token] for token in range(self.size)])
        return [
            token
            for token, text in enumerate(texts)
            if "\n" in text
            or "\r" in text
            or self._pieces.is_unknown(token)
            or (self._pieces.is_control(token) and token != self.eos)
        ]

    def _encode_with_marks(self, text: str) -> list[int]:
        """SentencePiece reads a literal ▁ as a space, so spell it in bytes."""
        mark = [self._pieces.piece_to_id(f"<0x{byte:02X}>") for byte in _SPACE_MARK.encode()]
        if not all(map(self._pieces.is_byte, mark)):
            return self._pieces.encode(text)
        first, *others = text.split(_SPACE_MARK)
        ids = self._pieces.encode(first)
        for other in others:
            ids += mark + self._mid_sentence.encode(other)
        return ids

    @functools.cached_property
    def _mid_sentence(self) -> spm.SentencePieceProcessor:
        """The same pieces, without the space that goes before a sentence's first word."""
        from sentencepiece import sentencepiece_model_pb2  # Slow to import, and seldom needed.

        model = sentencepiece_model_pb2.ModelProto.FromString(self.serialized)  # type: ignore[attr-defined]
        model.normalizer_spec.add_dummy_prefix = False
        return spm.SentencePieceProcessor(model_proto=model.SerializeToString())
