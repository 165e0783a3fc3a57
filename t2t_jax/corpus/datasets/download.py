"""Downloads that resume, wait for a host that is down, and keep only what matches its checksum."""

import functools
import hashlib
import http.client
import os
import urllib.error
import urllib.parse
import urllib.request
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import tenacity

from t2t_jax import storage
from t2t_jax.corpus.datasets.retrying import PATIENCE_SECONDS, RefusedError, patiently
from t2t_jax.errors import UserError
from t2t_jax.progress import Progress, gigabytes, log

TIMEOUT_SECONDS = 30.0
PROBE_TIMEOUT_SECONDS = 10.0
# A host that sent this much before it broke off is working, so the time to wait starts anew.
HEADWAY_BYTES = 1 << 20


class Download(NamedTuple):
    url: str
    name: str  # The file's path below T2T_DATA_DIR.
    size: int
    sha256: str


def checksum(path: Path) -> str:
    with open(path, "rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def folders() -> list[Path]:
    """Where a file may be that was downloaded before, or placed by hand."""
    return [storage.data_dir(), download_dir()]


def find(download: Download) -> Path | None:
    places = (folder / download.name for folder in folders())
    return next((path for path in places if path.is_file()), None)


def download_dir() -> Path:
    writable = os.access(storage.nearest_existing(storage.data_dir()), os.W_OK)
    return storage.data_dir() if writable else storage.local_cache_dir() / "downloads"


def fetch_all(downloads: Sequence[Download], verify: bool = True) -> list[Path]:
    """Local paths of the files. Without `verify`, those already there are taken as they are."""
    return list(fetch_each(downloads, verify))


def fetch_each(
    downloads: Sequence[Download], verify: bool, patience: float = PATIENCE_SECONDS
) -> Iterator[Path]:
    """Yields each path once its file is there. WMT's host refuses several requests at a time."""
    missing = [download for download in downloads if not find(download)]
    if missing:
        size = sum(download.size for download in missing)
        log.info(f"Downloading {gigabytes(size)} in {len(missing)} files to {download_dir()}")
        storage.require_space(download_dir(), size, "The download", "set T2T_DATA_DIR")
    return (_fetch(download, verify, patience) for download in downloads)


def read(url: str, remedy: str) -> bytes:
    """The whole of a small answer, such as a list of files."""

    def attempt() -> bytes:
        with _open(url, TIMEOUT_SECONDS) as response:
            return response.read()

    return patiently(attempt, url, remedy)


def probe(urls: Iterable[str]) -> None:
    """Asks each host for one of its files and reads none of it. A host gets a second chance."""

    def attempt(url: str) -> None:
        _open(url, PROBE_TIMEOUT_SECONDS, "0-0").close()

    for url in {urllib.parse.urlsplit(url).netloc: url for url in urls}.values():
        remedy = "The training data comes from that host."
        patiently(functools.partial(attempt, url), url, remedy, patience=2)


def _fetch(download: Download, verify: bool, patience: float) -> Path:
    if path := find(download):
        if verify and checksum(path) != download.sha256:
            raise UserError(
                f"{path} has the wrong checksum: it is damaged, cut off or another file. "
                f"Remove it, or replace it with {download.url}"
            )
        return path
    path = download_dir() / download.name
    with storage.lock(path.parent / ".lock"):
        if not path.exists():
            _download(download, path, patience)
    return path


class _WrongChecksumError(RefusedError):
    """One may be a mishap on the way. A second means that the host has another file."""


@tenacity.retry(
    retry=tenacity.retry_if_exception_type(_WrongChecksumError),
    stop=tenacity.stop_after_attempt(2),
    reraise=True,
)
def _download(download: Download, path: Path, patience: float) -> None:
    partial = path.with_name(f"{path.name}.partial")
    remedy = f"You can fetch the file by hand and put it at {storage.data_dir() / download.name}"
    while (done := _size(partial)) < download.size:
        goal = min(done + HEADWAY_BYTES, download.size)
        attempt = functools.partial(_advance, download, partial, goal)
        patiently(attempt, download.url, remedy, patience)
    if checksum(partial) != download.sha256:
        partial.unlink()
        raise _WrongChecksumError(f"{download.url} came with the wrong checksum. {remedy}")
    partial.rename(path)


def _size(path: Path) -> int:
    return path.stat().st_size if path.exists() else 0


def _advance(download: Download, partial: Path, goal: int) -> None:
    """Receives as much as the host sends. That is a failure only if it stops short of `goal`."""
    try:
        _receive(download, partial)
    except (OSError, http.client.HTTPException):
        if _size(partial) < goal:
            raise
    if _size(partial) < goal:
        raise ConnectionError(f"cut off after {_size(partial):,} of {download.size:,} bytes")


def _receive(download: Download, partial: Path) -> None:
    done = _size(partial)
    try:
        response = _open(download.url, TIMEOUT_SECONDS, f"{done}-" if done else "")
    except urllib.error.HTTPError as error:
        if not done or error.code != http.HTTPStatus.REQUESTED_RANGE_NOT_SATISFIABLE:
            raise
        response = _open(download.url, TIMEOUT_SECONDS)
    if response.status != http.HTTPStatus.PARTIAL_CONTENT:
        done = 0
        if response.length not in (None, download.size):
            response.close()
            raise ValueError(f"it has {response.length:,} bytes, not {download.size:,}")
    with (
        response,
        storage.naming(partial),
        open(partial, "ab" if done else "wb") as file,
        Progress(f"Downloading {Path(download.name).name}", download.size, "bytes", done) as bar,
    ):
        while done <= download.size and (block := response.read1(1 << 20)):
            done += file.write(block)
            bar.advance(len(block))


def _open(url: str, timeout: float, byte_range: str = "") -> http.client.HTTPResponse:
    headers = {"User-Agent": "t2t-jax"} | ({"Range": f"bytes={byte_range}"} if byte_range else {})
    try:
        request = urllib.request.Request(url, headers=headers)
        response = urllib.request.urlopen(request, timeout=timeout)
    except urllib.error.HTTPError as error:
        error.close()
        raise
    # A notice of maintenance must not take the place of what has come so far.
    if response.headers.get_content_type() == "text/html":
        response.close()
        raise ConnectionError("the host sent a web page in place of the file")
    return response
