"""Writes archives laid out like WMT14 de-en's, for rehearsals without the real corpus.

    python benchmarks/wmt_stand_in.py EUROPARL_STEM NEWSTEST_FOLDER OUT [--pairs 4508785]

EUROPARL_STEM.en and .de are a sample of parallel text. NEWSTEST_FOLDER holds newstest2013.* and
newstest2014-deen-*.sgm. Use OUT as T2T_DATA_DIR, with `--set data.verify_checksums=false`.
"""

import argparse
import random
import tarfile
import tempfile
from collections.abc import Iterator, Sequence
from pathlib import Path

TRAINING_ARCHIVES = {
    "training-parallel-europarl-v7.tgz": ("training/europarl-v7.de-en", 0.426),
    "training-parallel-commoncrawl.tgz": ("commoncrawl.de-en", 0.529),
    "training-parallel-nc-v9.tgz": ("training/news-commentary-v9.de-en", 0.045),
}
NEWSTEST_FILES = (
    "newstest2013.de",
    "newstest2013.en",
    "newstest2014-deen-src.de.sgm",
    "newstest2014-deen-ref.en.sgm",
)


def stretched(lines: Sequence[str], start: int, stop: int) -> Iterator[str]:
    """Repeats the sample, coining a compound in every other repeated line.

    The real corpus has millions of distinct words, and they are what makes learning BPE slow.
    """
    rng = random.Random(start)
    words = [word for line in lines for word in line.split() if word.isalpha() and len(word) > 3]
    for index in range(start, stop):
        line = lines[index % len(lines)]
        if index >= len(lines) and line and rng.random() < 0.5:
            parts = line.split(" ")
            parts[rng.randrange(len(parts))] = rng.choice(words)[:6] + rng.choice(words)[-5:]
            line = " ".join(parts)
        yield line


def write_archives(sample: Path, newstest: Path, out: Path, pairs: int | None = None) -> None:
    folder = out / "wmt14_translate"
    folder.mkdir(parents=True, exist_ok=True)
    sides = {
        language: Path(f"{sample}.{language}").read_bytes().decode().removesuffix("\n").split("\n")
        for language in ("de", "en")
    }
    pairs = pairs or len(sides["en"])
    start, share_so_far = 0, 0.0
    for name, (stem, share) in TRAINING_ARCHIVES.items():
        share_so_far += share
        stop = round(pairs * share_so_far)
        with tarfile.open(folder / name, "w:gz", compresslevel=1) as archive:
            for language, lines in sides.items():
                with tempfile.NamedTemporaryFile(dir=folder) as file:
                    file.writelines(f"{line}\n".encode() for line in stretched(lines, start, stop))
                    file.flush()
                    archive.add(file.name, f"{stem}.{language}")
        start = stop
    with tarfile.open(folder / "dev.tgz", "w:gz") as archive:
        for name in NEWSTEST_FILES:
            archive.add(newstest / name, f"dev/{name}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    for argument in ("sample", "newstest", "out"):
        parser.add_argument(argument, type=Path)
    parser.add_argument("--pairs", type=int, help="default: as many as the sample has")
    write_archives(**vars(parser.parse_args()))
