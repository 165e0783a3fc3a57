"""The check that a launcher makes before it rents a machine."""

import pytest

from t2t_jax.config import DataConfig
from t2t_jax.corpus import sources
from t2t_jax.corpus.datasets import download
from t2t_jax.corpus.datasets.retrying import RefusedError
from t2t_jax.errors import TransientError, UserError
from tests import support

MULTI30K = DataConfig(dataset="multi30k", langs=("en", "de"))
MULTI30K_FILES = [
    f"{stem}.{language}.gz"
    for stem in ("train", "val", "test_2016_flickr")
    for language in ("en", "de")
]


@pytest.fixture
def files(tmp_path):
    return tuple(map(str, support.write_pairs(tmp_path / "own", [("Hello", "Hallo")])))


def test_own_files_and_the_demo_are_local(host, files, tmp_path):
    for data in (DataConfig(train=files), DataConfig(dataset="demo", langs=("de", "en"))):
        sources.preflight(data)
        assert sources.whereabouts(data) == "local"
    assert host.requests == []
    assert not (tmp_path / "cache").exists()


@pytest.mark.parametrize("split", ["train", "dev", "test"])
def test_a_missing_file_is_named(files, split):
    data = DataConfig(**{"train": files, split: (files[0], f"{files[1]}.typo")})
    with pytest.raises(UserError, match=r"own\.de\.typo does not exist"):
        sources.preflight(data)


@pytest.mark.parametrize("dataset", ["demo", "multi30k", "tfds:wmt14_translate/de-en"])
def test_missing_languages_are_refused_before_any_request(host, dataset):
    with pytest.raises(UserError, match="--langs") as caught:
        sources.preflight(DataConfig(dataset=dataset))
    assert (caught.type, host.requests) == (UserError, [])


def test_a_host_that_is_up_is_asked_for_one_byte(host, tmp_path):
    host.files = {f"/{name}": b"text" for name in MULTI30K_FILES}
    assert sources.whereabouts(MULTI30K) == "download"
    assert host.requests == []
    sources.preflight(MULTI30K)
    assert host.ranges == ["bytes=0-0"]
    assert not (tmp_path / "downloads").exists()


@pytest.mark.parametrize(
    ("act", "error"),
    [
        (503, TransientError),
        ((429, "600"), TransientError),
        ("stall", TransientError),
        (404, RefusedError),
    ],
)
def test_a_host_that_is_down_is_reported_at_once(host, monkeypatch, pauses, act, error):
    monkeypatch.setattr(download, "PROBE_TIMEOUT_SECONDS", 0.05 if act == "stall" else 30)
    host.acts = [act]
    with pytest.raises(UserError, match=host.url) as caught:
        sources.preflight(MULTI30K)
    assert caught.type is error
    assert sum(pauses) <= 2


def test_what_was_downloaded_needs_no_host(host, tmp_path):
    (tmp_path / "downloads" / "multi30k").mkdir(parents=True)
    for name in MULTI30K_FILES:
        (tmp_path / "downloads" / "multi30k" / name).touch()
    sources.preflight(MULTI30K)
    assert (sources.whereabouts(MULTI30K), host.requests) == ("local", [])
