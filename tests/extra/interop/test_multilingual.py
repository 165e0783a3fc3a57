"""NLLB, M2M-100 and mT5, laid out as on the hub but small and random, beside Transformers."""

import io
import json

import numpy as np
import pytest
import sentencepiece
import torch
import transformers
from transformers.convert_slow_tokenizer import SentencePieceExtractor, generate_merges
from transformers.models.m2m_100.tokenization_m2m_100 import FAIRSEQ_LANGUAGE_CODES

from t2t_jax import Translator
from t2t_jax.corpus.datasets import demo
from tests import support
from tests.extra.interop import peers
from tests.model.variants import write_random_model

PAIRS = demo.splits()["train"][:600]
SOURCES, TARGETS = map(
    list, zip(*demo.splits()["test"][:8], ("Ｗide ½ 猫", "ﬁne  猫"), strict=True)
)
TAGS = {"nllb": ("eng_Latn", "deu_Latn"), "m2m": ("en", "de")}


def learn(path, **options):
    model, texts = io.BytesIO(), (text for pair in PAIRS for text in pair)
    sentencepiece.SentencePieceTrainer.train(
        sentence_iterator=texts, model_writer=model, vocab_size=280, minloglevel=2, **options
    )
    path.write_bytes(model.getvalue())
    own = sentencepiece.SentencePieceProcessor(model_proto=model.getvalue())
    return own.id_to_piece(list(range(3, len(own))))


def build(folder, kind):
    folder.mkdir()
    torch.manual_seed(0)
    if kind == "mt5":
        pieces = learn(folder / "spiece.model", pad_id=0, eos_id=1, unk_id=2, bos_id=-1)
        tokenizer = {"tokenizer_class": "T5Tokenizer", "extra_ids": 0}
        (folder / "tokenizer_config.json").write_text(json.dumps(tokenizer))
        shape = {"d_model": 32, "d_kv": 16, "num_heads": 3, "d_ff": 48, "num_layers": 2}
        model = transformers.MT5ForConditionalGeneration(
            transformers.MT5Config(vocab_size=292, **shape)
        )
        model.lm_head.weight = torch.nn.Parameter(torch.randn_like(model.shared.weight) / 4)
        table, text = model.lm_head.weight, slice(3, 3 + len(pieces))
    else:
        pieces = learn(folder / "sentencepiece.bpe.model", model_type="bpe")
        # M2M-100 numbers its pieces by frequency, and NLLB as SentencePiece does.
        order = ["<s>", "<pad>", "</s>", "<unk>", *(sorted(pieces) if kind == "m2m" else pieces)]
        ids = {piece: token for token, piece in enumerate(order)}
        if kind == "m2m":
            (folder / "vocab.json").write_text(json.dumps(ids))
            paths = (str(folder / name) for name in ("vocab.json", "sentencepiece.bpe.model"))
            tags = [f"__{code}__" for code in FAIRSEQ_LANGUAGE_CODES["m2m100"]]
            tokenizer = transformers.M2M100Tokenizer(*paths, additional_special_tokens=tags)
            size = len(ids) + 108
        else:
            proto = SentencePieceExtractor(str(folder / "sentencepiece.bpe.model")).proto
            table = proto.normalizer_spec.precompiled_charsmap
            merges = generate_merges(ids)
            tokenizer = transformers.NllbTokenizer(ids, merges, _spm_precompiled_charsmap=table)
            size = len(tokenizer) + 2
        tokenizer.save_pretrained(folder)
        settings = {"vocab_size": size, "d_model": 32}
        for stack, layers in (("encoder", 3), ("decoder", 2)):
            settings |= {f"{stack}_layers": layers, f"{stack}_attention_heads": 4}
            settings |= {f"{stack}_ffn_dim": 48}
        model = transformers.M2M100ForConditionalGeneration(transformers.M2M100Config(**settings))
        with torch.no_grad():  # Biases start at zero, which would hide one that is lost.
            for name, weight in model.named_parameters():
                spread = 0.1 if "shared" in name else 0.3
                weight.normal_(1 if name.endswith("norm.weight") else 0, spread)
        table, text = model.model.shared.weight, slice(4, len(ids))
    with torch.no_grad():  # As in a real model, what is not text is unlikely.
        table[: text.start] /= 4
        table[text.stop :] /= 4
    model.save_pretrained(folder)
    return folder


def gap_and_greedy(model, folder, kind, sources, targets):
    """Of `folder` in Transformers: the largest difference in a logit, and its greedy output."""
    tokenizer, theirs = peers.load(folder)
    options = {}
    if kind in TAGS:
        tokenizer.src_lang, tokenizer.tgt_lang = TAGS[kind]
        options["forced_bos_token_id"] = tokenizer(text_target="")["input_ids"][0]
    gaps, outputs, ours = [], [], Translator.load(model).tokenizer
    for own, source, target in zip(
        peers.our_logits(model, sources, targets)[0], sources, targets, strict=True
    ):
        inputs = tokenizer(source, text_target=target, return_tensors="pt")
        for key, ids in (("input_ids", ours.encode(source)), ("labels", ours.encode(target, True))):
            assert tokenizer.convert_ids_to_tokens(inputs[key][0].tolist()) == ours.pieces(ids)
        with torch.no_grad():
            logits = theirs(**inputs).logits[0].numpy()
        # An export may number the pieces in another order.
        is_same = inputs["input_ids"][0].tolist() == ours.encode(source) and np.allclose(
            own, logits, atol=0.1
        )
        gaps.append(abs(own - logits if is_same else np.sort(own) - np.sort(logits)).max())
        ids = inputs["input_ids"]
        [row] = theirs.generate(ids, num_beams=1, max_length=ids.shape[1] + 50, **options)
        outputs.append(tokenizer.decode(row, skip_special_tokens=True).strip())
    return max(gaps), outputs


def check_exports(cli, model, kind, folder, sources, targets):
    ours = peers.our_translations(model, sources)
    for engine in ("huggingface", "ctranslate2"):
        status, _, error = cli("export", model, "--format", engine, "--out", folder / engine)
        assert status == 0, error
    gap, theirs = gap_and_greedy(model, folder / "huggingface", kind, sources, targets)
    assert gap < 1e-4
    assert ours == theirs
    short = {"huggingface": (".generate(", ".generate(num_beams=1, max_length=9, ")}
    short["ctranslate2"] = "beam_size=4", "beam_size=1, max_decoding_length=8"
    for engine, change in short.items():
        for own, start in zip(
            ours, peers.run_model_card(folder / engine, sources, change), strict=True
        ):
            assert start.strip()
            assert own.startswith(start.strip())
    bare = {"beam": 1, "split": False, "protect": False}
    assert Translator.load(folder / "ctranslate2").translate(sources, **bare) == ours
    languages = "--langs", "en", "de"
    assert cli("import", folder / "huggingface", "--out", folder / "back", *languages)[0] == 0
    assert peers.our_translations(folder / "back", sources) == ours


@pytest.mark.parametrize("kind", ["nllb", "m2m", "mt5"])
def test_it_imports_fine_tunes_with_a_new_character_and_exports(kind, tmp_path, cli):
    hub, model = build(tmp_path / "hub", kind), tmp_path / "model"
    (hub / "README.md").write_text("---\nlicense: mit\n---\n" * (kind == "m2m"))
    status, _, messages = cli("import", hub, "--out", model, "--langs", "en", "de")
    licences = {
        "nllb": "cc-by-nc-4.0. It is non-commercial",
        "m2m": "Licence: mit",
        "mt5": "No licence",
    }
    assert (status, licences[kind] in messages) == (0, True), messages
    gap, theirs = gap_and_greedy(model, hub, kind, SOURCES, TARGETS)
    print(f"\n{kind}: logits within {gap:.1e}")
    assert gap < 1e-4
    assert peers.our_translations(model, SOURCES) == theirs
    assert len(set(theirs)) > 4

    pairs, run = [(f"{s} Ł", f"Ł {t}") for s, t in PAIRS[:40]], tmp_path / "run"
    options = ["--train", *support.write_pairs(tmp_path / "text", pairs), "--steps=3"]
    _, messages = support.t2t("train", "finetune", "--init", model, "--out", run, *options)
    assert "Characters added to the vocabulary: Ł" in messages
    (_, before), (_, after) = support.curve(run, "dev_loss")
    assert after < before
    check_exports(cli, run, kind, tmp_path, [*SOURCES[:5], "A Łdog"], [*TARGETS[:5], "Ł Hund"])
    assert ("license: cc-by-nc-4.0" in (tmp_path / "huggingface/README.md").read_text()) == (
        kind == "nllb"
    )


def test_nllb_opens_from_tokenizer_json_alone(tmp_path, cli):
    hub = build(tmp_path / "hub", "nllb")
    (hub / "sentencepiece.bpe.model").unlink()
    assert cli("import", hub, "--out", tmp_path / "model", "--langs", "en", "de")[0] == 0
    assert gap_and_greedy(tmp_path / "model", hub, "nllb", SOURCES, TARGETS)[0] < 1e-4


@pytest.mark.parametrize("kind", ["own", "mt5"])
def test_the_tags_that_training_adds_reach_transformers(kind, tmp_path, cli):
    model, run = tmp_path / "model", tmp_path / "run"
    if kind == "own":
        write_random_model(model)
    else:
        assert cli("import", build(tmp_path / "hub", kind), "--out", model)[0] == 0
    options = ["--train", *support.write_pairs(tmp_path / "text", PAIRS[:40]), "--steps=1"]
    options += ["--langs", "en", "de", "--set=data.both_directions=true"]
    support.t2t("train", "finetune", "--init", model, "--out", run, *options)
    assert cli("export", run, "--format", "huggingface", "--out", tmp_path / "hf")[0] == 0
    ours, extra = Translator.load(run), Translator.load(run).config.decode.extra_length
    for target in ("de", "en"):
        own = ours.translate(SOURCES[:6], to=target, beam=1, split=False, protect=False)
        theirs = peers.their_greedy(tmp_path / "hf", SOURCES[:6], extra, f">>{target}<<")
        assert own == [
            text.replace("\ufffd", "").strip() for text in theirs
        ]  # Bytes that make no letter.
        assert len(set(own)) > 1


def test_t5_small_exports_to_transformers(t5, tmp_path, cli):
    assert cli("export", t5, "--format", "huggingface", "--out", tmp_path / "hf")[0] == 0
    theirs = peers.run_model_card(
        tmp_path / "hf", SOURCES[:3], (".generate(", ".generate(num_beams=1, ")
    )
    assert peers.share_equal(peers.our_translations(t5, SOURCES[:3]), theirs) == 1
