"""Runs and prepared data in a bucket, through the real gs:// and s3:// clients."""

import json
import os
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests import buckets, support
from tests.support import t2t


@pytest.fixture(scope="module", params=["gs", pytest.param("s3", marks=buckets.needs_minio)])
def bucket(request):
    with buckets.serving(request.param) as env:
        prelude = "import fsspec; fsspec.config.set_conf_env(fsspec.config.conf)"
        root = f"{request.param}://box"
        yield root, env | {"WARM_PRELUDE": prelude, "T2T_CACHE_DIR": f"{root}/cache"}


def in_bucket(bucket, code):
    command = [sys.executable, "-c", f"import fsspec, sys; from t2t_jax import storage; {code}"]
    options = {"env": os.environ | bucket[1], "cwd": support.ROOT, "text": True}
    return subprocess.check_output([*command, f"{bucket[0]}/run"], **options)


def files_in(bucket, checkpoint):
    code = f"fs, path = fsspec.url_to_fs(sys.argv[1] + '/checkpoints/{checkpoint}/'); "
    return in_bucket(bucket, code + "print(*(x[len(path) :] for x in fs.find(path)))").split()


def test_a_run_moves_between_machines_through_a_bucket(tiny, tiny_run, tmp_path, bucket):
    def machine(name):
        return {"env": bucket[1] | {"XDG_CACHE_HOME": str(tmp_path / name)}}

    run = f"{bucket[0]}/run"
    t2t("train", tiny, "--out", run, "--steps", 12, **machine("first"))
    checked = t2t("train", tiny, "--out", run, "--preflight", **machine("laptop"))[0]
    assert json.loads(checked)["data"] == "prepared"
    _, errors = t2t("train", tiny, "--out", run, **machine("second"))
    assert "from step 12" in errors
    assert "Learning" not in errors
    assert "warning" not in errors

    # A checkpoint that cannot be read is set aside whole, although a bucket has no rename.
    in_bucket(
        bucket, "(storage.locate(sys.argv[1]) / 'checkpoints/00000024/checksums.json').unlink()"
    )
    before = files_in(bucket, "00000024")
    _, errors = t2t("train", tiny, "--out", run, **machine("second"))
    assert "from step 20" in errors
    assert len(before) > 5
    assert files_in(bucket, "00000024.unreadable") == before

    t2t("average", run, "--out", tmp_path / "model", **machine("third"))
    assert support.weights_of(tmp_path / "model") == support.weights_of(tiny_run / "model")
    result = json.loads(t2t("evaluate", run, "--json", **machine("third"))[0])
    assert result["sentences"] == 8
    assert result["translations"].startswith(f"{run}/evaluations/")


def test_a_second_job_is_refused_but_succeeds_one_that_is_frozen(tiny, tmp_path, bucket):
    run, env = f"{bucket[0]}/contested", bucket[1] | {"T2T_LEASE_SECONDS": "12"}
    train = "train", tiny, "--out", run, "--set=train.validate_every=1000000"
    # It saves nothing, so it is not frozen inside an upload, which no lease could call back.
    endless = "--steps=1000000", "--set=train.checkpoint_every=1000000", "--set=train.log_every=40"
    first = support.start(*train, *endless, env=env, cold=True)
    try:
        for line in first.stderr:
            if line.startswith(b"Training: 40/"):
                break
        # Its log would fill the pipe, and so freeze it too soon.
        errors = ThreadPoolExecutor(1).submit(first.stderr.read)
        refusal = t2t(*train, "--steps=2", env=env, status=2)[1]
        assert "Another job is training" in refusal
        first.send_signal(signal.SIGSTOP)
        listing = f"fs, path = fsspec.url_to_fs('{run}'); "
        t2t(*train, "--steps=2", env=env)
        contents = listing + "import zlib; files = (x for x in fs.find(path) if '.lock' not in x); "
        contents += "print(*(f'{x}:{zlib.crc32(fs.cat_file(x))}' for x in files))"
        before = set(in_bucket(bucket, contents).split())
        first.send_signal(signal.SIGCONT)
        assert first.wait(120) == 2
    finally:
        first.kill()
    assert b"Another job has taken over" in errors.result()
    assert set(in_bucket(bucket, contents).split()) ^ before == set()


def test_text_in_a_bucket_trains_resumes_and_is_scored(tiny, tiny_run, tmp_path, bucket):
    text, options = f"{bucket[0]}/text", []
    in_bucket(
        bucket,
        f"[storage.write_file('{text}/' + x.name, x.read_bytes()) "
        f"for x in storage.locate('{tiny.parent}').glob('*.??')]",
    )
    for split in ("train", "dev", "test"):
        options += [f"--{split}", f"{text}/{split}.en", f"{text}/{split}.de"]
    env = bucket[1] | {"T2T_CACHE_DIR": str(tmp_path / "cache")}
    t2t("train", tiny, "--out", tmp_path / "run", *options, "--steps=12", env=env)
    stored = tmp_path / "run/config.yaml"
    assert f"- {text}/dev.en" in stored.read_text()
    t2t("train", stored, "--out", tmp_path / "run", "--steps=24", env=env)
    assert support.curve(tmp_path / "run") == support.curve(tiny_run)
    scores = t2t("evaluate", tmp_path / "run", "--json", "--test", *options[-2:], env=env)[0]
    assert json.loads(scores)["sentences"] == 8


def test_a_file_keeps_a_last_byte_that_looks_like_the_end_of_a_line(bucket):
    contents = [b"a\r", b"a\n", b"a\r\n"]
    code = "file = storage.locate(sys.argv[1] + '.bytes'); "
    code += f"print([storage.write_file(file, x) or file.read_bytes() for x in {contents}])"
    assert in_bucket(bucket, code) == f"{contents}\n"


CUT_UPLOAD = """
import builtins, io, os, sys
from t2t_jax import storage
storage.write_file(sys.argv[1], b"old")
class Failing(io.FileIO):
    def read(self, size=-1):
        if self.tell() or size < 0 or size > 100 << 20:
            raise PermissionError("cut off")
        return super().read(size)
def opening(path, mode="r", *more, real=open, **options):
    is_upload = mode == "rb" and storage.local_cache_dir() in storage.places.Path(path).parents
    return Failing(path) if is_upload else real(path, mode, *more, **options)
builtins.open = opening
try:
    storage.write_file(sys.argv[1], bytes(120 << 20))
except OSError as error:
    print(error, storage.locate(sys.argv[1]).read_bytes()[:9])
"""


def test_an_upload_that_is_cut_off_leaves_the_old_object(bucket, tmp_path):
    env = os.environ | bucket[1] | {"XDG_CACHE_HOME": str(tmp_path)}
    command = [sys.executable, "-c", CUT_UPLOAD, f"{bucket[0]}/file"]
    done = subprocess.run(command, env=env, cwd=support.ROOT, capture_output=True, text=True)
    assert done.stdout == "cut off b'old'\n", done.stderr


def test_a_bucket_that_does_not_exist_is_found_before_renting(tiny, tmp_path, bucket):
    env = bucket[1] | {"T2T_CACHE_DIR": str(tmp_path)}
    errors = t2t("train", tiny, "--out", f"{bucket[0]}x/run", "--preflight", env=env, status=2)[1]
    assert "boxx/run" in errors
