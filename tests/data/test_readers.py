import gzip
import io
import select
import subprocess

import pytest
from hypothesis import given
from hypothesis import strategies as st

from t2t_jax import UserError
from t2t_jax.data.readers import ParallelFiles, line_blocks, read_lines


@pytest.mark.parametrize(
    "content",
    [
        "eins\nzwö\n".encode(),
        "eins\nzwö".encode(),
        "eins\r\nzwö\r\n".encode("utf-8-sig"),
        gzip.compress("eins\nzwö\n".encode(), mtime=0),
    ],
    ids=["plain", "no final newline", "CRLF and BOM", "gzip"],
)
def test_ways_of_saving_give_the_same_lines(tmp_path, content):
    (tmp_path / "text").write_bytes(content)
    assert list(read_lines(tmp_path / "text")) == ["eins", "zwö"]


def test_only_a_line_feed_ends_a_line(tmp_path):
    line = "a\rb\x85c\u2028d\u2029e\x0cf\x0bg\x1ch"
    (tmp_path / "text").write_bytes(f"{line}\n\nlast\n".encode())
    assert list(read_lines(tmp_path / "text")) == [line, "", "last"]


class Trickle(io.BytesIO):
    def read1(self, size):
        return super().read1(3)


@given(st.lists(st.text(st.characters(codec="utf-8", exclude_characters="\n\r\0\ufeff"))))
def test_lines_survive_any_cut_between_reads(lines):
    stream = Trickle("".join(f"{line}\n" for line in lines).encode())
    assert [line for block in line_blocks(stream, "x") for line in block] == lines


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("a\nb\nGrüße\n".encode("cp1252"), "line 3 is not UTF-8"),
        (b"\xef\xbb\xbfa\nb\n\xfc\n", "line 3 is not UTF-8"),
        ("a\nb\nc\n".encode("utf-16"), "UTF-16"),
        ("a\nb\nc\n".encode("utf-16-le"), "UTF-16"),
        (gzip.compress(b"a\nb\nc\n", mtime=0)[:-6], "cut-off gzip"),
        (b"", "bad is empty"),
        (b"a\nb\n", "good has 3, .*bad has 2"),
        (b"a\nb\nc\nd\ne", "good has 3, .*bad has 5"),
    ],
)
def test_bad_files_are_refused_by_cause(tmp_path, content, message):
    files = ParallelFiles(tmp_path / "good", tmp_path / "bad")
    files.source.write_text("a\nb\nc\n")
    files.target.write_bytes(content)
    for read in (files.survey, lambda: list(files.pairs())):
        with pytest.raises(UserError, match=message):
            read()


def test_real_files_with_stray_line_breaks_stay_aligned(shared_data):
    files = ParallelFiles(*(shared_data / "wmt" / f"newstest2009.{side}" for side in ("en", "de")))
    assert files.survey()[0] == 2525


def test_a_busy_pipe_comes_in_blocks_larger_than_the_pipe(tmp_path, monkeypatch):
    monkeypatch.setattr(select, "select", lambda readers, *_: (readers, [], []))  # Not the clock.
    (tmp_path / "text").write_text("A dog runs.\n" * 30_000)
    with subprocess.Popen(["cat", tmp_path / "text"], stdout=subprocess.PIPE) as cat:
        assert [len(block) for block in line_blocks(cat.stdout, "pipe")] == [30_000]
