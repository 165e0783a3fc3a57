"""Time and memory of each command on a random model with the shape of NLLB-200's 600M.

It needs the `dev-interop` extra. A random model never ends a sentence, so each translation is cut
at the length of its source, which is about what a real one would write.
"""

import argparse
import io
import json
import subprocess
import time
from pathlib import Path

import sentencepiece
import transformers

from benchmarks.bench import turns
from t2t_jax.text.lines import read_lines, write_lines

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("pairs", nargs=2, type=Path, metavar="FILE", help="English and German text")
parser.add_argument("--out", type=Path, required=True, help="a new folder; it takes 20 GB")
parser.add_argument("--lines", type=int, default=16, help="to translate")
arguments = parser.parse_args()
out, sides = arguments.out, [list(read_lines(path))[:3000] for path in arguments.pairs]


def write_random_model(folder: Path) -> None:
    pieces = io.BytesIO()
    options = {"model_type": "bpe", "vocab_size": 8000, "minloglevel": 2}
    text = (line for side in sides for line in side)
    sentencepiece.SentencePieceTrainer.train(sentence_iterator=text, model_writer=pieces, **options)
    own = sentencepiece.SentencePieceProcessor(model_proto=pieces.getvalue())
    order = ["<s>", "<pad>", "</s>", "<unk>", *own.id_to_piece(list(range(3, len(own))))]
    order += [f"\u2581filler{n}" for n in range(len(order), 256_001)]
    transformers.NllbTokenizer({x: n for n, x in enumerate(order)}, []).save_pretrained(folder)
    (folder / "sentencepiece.bpe.model").write_bytes(pieces.getvalue())
    config = transformers.M2M100Config(vocab_size=256_206)  # The rest is the 600M model's too.
    transformers.M2M100ForConditionalGeneration(config).save_pretrained(folder)


def measure(name: str, *command: object) -> None:
    figures: turns.Figures = {}
    started = time.perf_counter()
    with turns.running([*turns.T2T, *command], figures) as process:
        if process.wait():
            raise subprocess.CalledProcessError(process.returncode, name)
    print(f"{name}: {time.perf_counter() - started:.0f} s, {figures['memory']:.1f} GB", flush=True)


write_random_model(out / "hub")
few = [out / "few.en", out / "few.de"]
for path, side in zip(few, sides, strict=True):
    write_lines(path, side[: arguments.lines])
model = out / "model"
measure("import", "import", out / "hub", "--out", model, "--langs", "en", "de")
settings = model / "config.yaml"
settings.write_text(settings.read_text().replace("extra_length: 50", "extra_length: 0"))
translate = "translate", model, "--input", few[0], "--output", out / "out.de"
translate += "--no-split", "--no-protect"
measure("translate", *translate)
export = "export", model, "--format=ctranslate2", "--quantization=int8", "--out", out / "int8"
measure("export in int8", *export)
measure("translate in int8", "translate", out / "int8", *translate[2:])
train = "train", "finetune", "--init", model, "--out", out / "run", "--train", *arguments.pairs
train += "--steps=2", "--set=train.lora_rank=16", "--set=train.log_every=1"
train += "--set=train.validate_sentences=1", "--set=train.add_characters=null"
measure("two steps of LoRA", *train)
records = map(json.loads, read_lines(out / "run" / "metrics.jsonl"))
print("The second step:", [x["seconds_per_step"] for x in records if "loss" in x][-1], "s")
