import io
import json
import shutil
import time

import ctranslate2
import pytest
import sacrebleu
import sentencepiece
import torch
import transformers

from t2t_jax import Translator
from tests import support
from tests.extra.interop import peers
from tests.interop import hubs

T5, PREFIX = "google-t5/t5-small", "translate English to German: "


def check_against_transformers(model, folder, news, count, prefix=""):
    sources, targets = (side[:count] for side in news)
    gap = peers.largest_logit_gap(model, folder, sources, targets, prefix)
    theirs = peers.their_greedy(folder, sources, 50, prefix)
    equal = peers.share_equal(peers.our_translations(model, sources), theirs)
    print(f"\nLogits within {gap:.1e}; greedy output equal on {equal:.1%} of {count}")
    assert gap < 1e-3
    assert equal >= 0.99


def build_marian(folder, news, tags=(), **changes):
    """Laid out like OPUS-MT, with a SentencePiece model for each side, but with random weights."""
    folder.mkdir()
    pieces = set()
    for side, lines in zip(("source", "target"), news, strict=True):
        model = io.BytesIO()
        sentencepiece.SentencePieceTrainer.train(
            sentence_iterator=iter(lines[100:]),
            model_writer=model,
            vocab_size=800,
            hard_vocab_limit=False,
            minloglevel=2,
        )
        (folder / f"{side}.spm").write_bytes(model.getvalue())
        own = sentencepiece.SentencePieceProcessor(model_proto=model.getvalue())
        pieces |= set(own.id_to_piece(list(range(3, len(own)))))
    ordered = ["</s>", "<unk>", *sorted(pieces), *tags, "<pad>"]
    (folder / "vocab.json").write_text(json.dumps({p: i for i, p in enumerate(ordered)}))
    files = (str(folder / name) for name in ("source.spm", "target.spm", "vocab.json"))
    tokenizer = transformers.MarianTokenizer(*files, source_lang="en", target_lang="de")
    tokenizer.save_pretrained(folder)

    pad = len(ordered) - 1
    settings = {"vocab_size": pad + 1, "d_model": 32, "activation_function": "swish"}
    settings |= {"pad_token_id": pad, "decoder_start_token_id": pad, "scale_embedding": True}
    for stack, layers in (("encoder", 3), ("decoder", 2)):
        settings |= {f"{stack}_layers": layers, f"{stack}_attention_heads": 4}
        settings |= {f"{stack}_ffn_dim": 48}
    torch.manual_seed(0)
    model = transformers.MarianMTModel(transformers.MarianConfig(**settings | changes))
    with torch.no_grad():  # Biases start at zero, which would hide one that is lost.
        for name, weight in model.state_dict().items():
            if "embed_positions" not in name:
                weight.normal_(1 if name.endswith("norm.weight") else 0, 0.25)
    model.generation_config.bad_words_ids = [[pad]]
    return model


def test_t5_small_equals_transformers(t5, news, full):
    check_against_transformers(t5, T5, news, 200 if full else 6, PREFIX)


def test_t5_base_equals_transformers_and_exports(tmp_path, cli, news, full):
    if not full:
        pytest.skip("only in the full form")
    name, model = "google-t5/t5-base", tmp_path / "model"
    status, _, messages = cli("import", name, "--out", model, "--langs", "en", "de")
    assert (status, "Die Kinder spielen im Garten." in messages) == (0, True), messages
    check_against_transformers(model, name, news, 20, PREFIX)
    for engine in ("huggingface", "ctranslate2"):
        assert cli("export", model, "--format", engine, "--out", tmp_path / engine)[0] == 0


@pytest.mark.parametrize("kind", ["t5", "marian"])
def test_added_tokens_are_cut_and_written_as_in_transformers(tmp_path, cli, news, kind):
    hf, model = tmp_path / "hf", tmp_path / "model"
    if kind == "t5":
        torch.manual_seed(0)
        shape = {"d_model": 32, "d_kv": 16, "num_heads": 2, "d_ff": 48, "num_layers": 1}
        theirs = transformers.T5ForConditionalGeneration(
            transformers.T5Config(**shape, decoder_start_token_id=0, dropout_rate=0)
        )
        tokenizer = transformers.AutoTokenizer.from_pretrained(T5)
    else:
        theirs = transformers.MarianMTModel(build_marian(hf, news, dropout=0).config)
        tokenizer = transformers.MarianTokenizer.from_pretrained(hf)
    assert tokenizer.add_tokens(["Ø", "Æ", "ice cream"]) == 3
    theirs.resize_token_embeddings(len(tokenizer), mean_resizing=False)
    sources, targets = ["The oil.", "An ice cream, please."], ["Øl ist kalt.", "Ein Æ ice cream"]
    batch = tokenizer(sources, text_target=targets, padding=True, return_tensors="pt")
    batch["labels"][batch["labels"] == tokenizer.pad_token_id] = -100
    optimizer = torch.optim.Adam(theirs.parameters(), 0.005)
    for _ in range(150):
        optimizer.zero_grad()
        theirs(**batch).loss.backward()
        optimizer.step()
    for part in (theirs, tokenizer):
        part.save_pretrained(hf)

    assert cli("import", hf, "--out", model, "--langs", "en", "de", "--prefix", "")[0] == 0
    ours = peers.our_translations(model, sources)
    assert ("Ø" in ours[0], "Æ" in ours[1], "ice cream" in ours[1]) == (True, True, True)
    for engine in ("huggingface", "ctranslate2"):
        assert cli("export", model, "--format", engine, "--out", tmp_path / engine)[0] == 0
    for folder in (hf, tmp_path / "huggingface"):
        assert peers.largest_logit_gap(model, folder, sources, targets) < 1e-3
        assert peers.their_greedy(folder, sources, 50) == ours
    greedy = "beam_size=4", "beam_size=1"
    assert (
        peers.share_equal(ours, peers.run_model_card(tmp_path / "ctranslate2", sources, greedy))
        == 1
    )


def test_a_model_like_madlad_equals_transformers(tmp_path, cli, news):
    untied = {"tie_embeddings": False, "tie_inputs": True, "logit_scale": 1.0}
    hub, weights = hubs.write_hub(tmp_path / "hub", symbols=["<2de>", "<2fr>"], **untied)
    weights["decoder.embed_tokens.weight"] = weights.pop("shared.weight")
    hubs.save_weights(hub, weights)
    model, export = tmp_path / "model", tmp_path / "export"
    assert cli("import", hub, "--out", model, "--langs", "en", "fr")[0] == 0
    assert cli("export", model, "--format", "huggingface", "--out", export)[0] == 0
    for folder in (hub, export):
        assert peers.largest_logit_gap(model, folder, ["the dog"], ["der Hund"], "<2fr> ") < 1e-3


@pytest.mark.parametrize(
    "changes",
    [
        {},
        {
            "activation_function": "gelu",
            "scale_embedding": False,
            "share_encoder_decoder_embeddings": False,
            "tie_word_embeddings": False,
        },
    ],
    ids=["opus-mt", "untied"],
)
def test_marian_equals_transformers(tmp_path, cli, news, full, changes):
    build_marian(tmp_path / "hf", news, **changes).save_pretrained(tmp_path / "hf")
    assert cli("import", tmp_path / "hf", "--out", tmp_path / "model")[0] == 0
    check_against_transformers(tmp_path / "model", tmp_path / "hf", news, 200 if full else 12)


def test_a_multilingual_marian_gets_its_tag_and_exports_both_ways(tmp_path, cli, news):
    hf, model, sources = tmp_path / "hf", tmp_path / "model", news[0][:8]
    build_marian(hf, news, tags=(">>deu<<", ">>nld<<")).save_pretrained(hf)
    assert "It has deu, nld" in cli("import", hf, "--out", model, "--langs", "en", "fr")[2]
    assert cli("import", hf, "--out", model, "--langs", "en", "nld")[0] == 0
    assert cli("import", hf, "--out", tmp_path / "open")[0] == 0
    assert "--to: deu, nld" in cli("translate", tmp_path / "open", "--input", __file__)[2]
    german = Translator.load(model).translate(sources, to="de", beam=1, split=False, protect=False)
    assert peers.share_equal(german, peers.their_greedy(hf, sources, 50, ">>deu<<")) == 1
    check_against_transformers(model, hf, news, 8, ">>nld<<")

    assert cli("export", model, "--format", "huggingface", "--out", tmp_path / "again")[0] == 0
    check_against_transformers(model, tmp_path / "again", news, 8, ">>nld<<")
    assert cli("export", model, "--format", "ctranslate2", "--out", tmp_path / "ct2")[0] == 0
    greedy = "beam_size=4", "beam_size=1, max_decoding_length=12"
    starts = peers.run_model_card(tmp_path / "ct2", sources, greedy)
    for ours, start in zip(peers.our_translations(model, sources), starts, strict=True):
        assert start.strip()
        assert ours.startswith(start.strip())


def test_a_gated_t5_in_bfloat16_shards_with_only_tokenizer_json(tmp_path, cli, news):
    shape = {"d_model": 32, "d_kv": 16, "num_heads": 3, "d_ff": 48, "num_layers": 2}
    torch.manual_seed(0)
    config = transformers.T5Config(
        **shape, feed_forward_proj="gated-gelu", tie_word_embeddings=False, decoder_start_token_id=0
    )
    model = transformers.T5ForConditionalGeneration(config)
    model.lm_head.weight = torch.nn.Parameter(torch.randn_like(model.shared.weight) / 4)
    model.bfloat16().save_pretrained(tmp_path / "hf", max_shard_size="1MB")
    transformers.AutoTokenizer.from_pretrained(T5).save_pretrained(tmp_path / "hf")
    (tmp_path / "hf" / "spiece.model").unlink(missing_ok=True)
    # As T5 1.1 and Flan-T5 state it.
    settings = json.loads((tmp_path / "hf" / "config.json").read_text())
    (tmp_path / "hf" / "config.json").write_text(
        json.dumps(settings | {"tie_word_embeddings": False})
    )
    assert "--prefix" in cli("import", tmp_path / "hf", "--out", tmp_path / "model")[2]
    assert cli("import", tmp_path / "hf", "--out", tmp_path / "model", "--prefix", "go: ")[0] == 0
    pairs = ([*side[:8], "Ｗide ½ 猫"] for side in news)
    assert peers.largest_logit_gap(tmp_path / "model", tmp_path / "hf", *pairs, "go: ") < 1e-3


class NotAWeight:
    def __init__(self, path):
        self.path = str(path)

    def __reduce__(self):
        return open, (self.path, "w")


def test_a_pytorch_file_is_read_for_its_weights_alone(tmp_path, cli, news, monkeypatch):
    hf = tmp_path / "hf"
    model = build_marian(hf, news)
    model.save_pretrained(hf)
    assert cli("import", hf, "--out", tmp_path / "safe")[0] == 0
    (hf / "model.safetensors").unlink()
    torch.save(model.state_dict(), hf / "pytorch_model.bin")
    assert cli("import", hf, "--out", tmp_path / "pickled")[0] == 0
    assert support.weights_of(tmp_path / "pickled") == support.weights_of(tmp_path / "safe")

    torch.save({"x": NotAWeight(tmp_path / "trace")}, hf / "pytorch_model.bin")
    status, _, error = cli("import", hf, "--out", tmp_path / "refused")
    assert (status, "more than weights" in error) == (2, True)
    assert not (tmp_path / "trace").exists()
    monkeypatch.setattr(torch, "__version__", type(torch.__version__)("2.9.1"))
    assert "Upgrade to 2.10" in cli("import", hf, "--out", tmp_path / "refused")[2]


def test_t5_small_scores_on_newstest2014_as_in_ctranslate2(t5, news, full, tmp_path):
    if not full:
        pytest.skip("only in the full form")
    sources, references = news
    ctranslate2.converters.TransformersConverter(T5).convert(str(tmp_path / "ct2"))
    tokenizer = transformers.AutoTokenizer.from_pretrained(T5)
    pieces = [tokenizer.convert_ids_to_tokens(tokenizer.encode(PREFIX + s)) for s in sources]
    engine = ctranslate2.Translator(str(tmp_path / "ct2"), inter_threads=2, intra_threads=1)
    started = time.monotonic()
    results = engine.translate_batch(pieces, beam_size=4, length_penalty=0.6, max_batch_size=32)
    print(f"\nCTranslate2 took {time.monotonic() - started:.0f} seconds")
    shutil.rmtree(tmp_path / "ct2")
    ids = [tokenizer.convert_tokens_to_ids(result.hypotheses[0]) for result in results]
    theirs = tokenizer.batch_decode(
        ids, skip_special_tokens=True, clean_up_tokenization_spaces=False
    )
    started, text = time.monotonic(), "".join(f"{line}\n" for line in sources).encode()
    ours = support.t2t("translate", t5, "--no-split", "--no-protect", stdin=text, timeout=3600)[
        0
    ].split("\n")[:-1]
    print(f"We took {time.monotonic() - started:.0f} seconds, with compiling")
    own, peer = (sacrebleu.corpus_bleu(lines, [references]).score for lines in (ours, theirs))
    print(f"BLEU on {len(ours):,} lines: {own:.2f}; CTranslate2 {peer:.2f}")
    assert own >= peer - 0.3
