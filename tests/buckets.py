"""A bucket named `box` on loopback, for the real clients: Google's emulated, S3's by MinIO."""

import contextlib
import os
import re
import shutil
import subprocess
import tempfile
import time
import urllib.request
import uuid
from http import HTTPStatus
from unittest import mock

import fsspec
import pytest
from etils import epath

from tests.support import ROOT, free_port

MINIO = shutil.which("minio", path=f"{ROOT}/.tools/minio/bin:{os.environ['PATH']}")
ENDPOINT = {"gs": "STORAGE_EMULATOR_HOST", "s3": "AWS_ENDPOINT_URL"}
# Telemetry, the storage-control API and the search for credentials would each look for Google.
# Its client reads these settings when it is imported, so they cannot wait for a fixture.
os.environ.update(DO_NOT_TRACK="1", GCSFS_EXPERIMENTAL_ZB_HNS_SUPPORT="false", NO_GCE_CHECK="true")


@contextlib.contextmanager
def serving(scheme):
    """Yields the environment that leads a client there."""
    port = free_port()
    with {"gs": _google, "s3": _minio}[scheme](port) as env:
        yield env | {ENDPOINT[scheme]: f"http://127.0.0.1:{port}", "no_proxy": "*"}


@contextlib.contextmanager
def _google(port):
    from gcp_storage_emulator.exceptions import NotFound
    from gcp_storage_emulator.handlers import objects
    from gcp_storage_emulator.server import HANDLERS, _read_raw_data, create_server

    def read_request(handler):
        """gcsfs puts a bare LF after a file, and the emulator would join a last CR byte to it."""
        body = _read_raw_data(handler)
        if handler.headers.get("Content-Type", "").startswith("multipart/related"):
            return re.sub(rb"\n(?=--[\w=]+--\Z)", b"\r\n", body)
        return body

    def upload(request, response, storage, plain=objects._multipart_upload):
        """Google refuses to replace an object if ifGenerationMatch is 0. The emulator does not."""
        if request.query.get("ifGenerationMatch") == ["0"]:
            with contextlib.suppress(NotFound):
                storage.get_file_obj(request.params["bucket_name"], request.data["meta"]["name"])
                response.status = HTTPStatus.PRECONDITION_FAILED
                return
        plain(request, response, storage)

    for route, methods in HANDLERS:  # Google lets a client cancel an upload. The emulator does not.
        if "upload" in route:
            methods.setdefault("DELETE", lambda *_, **__: None)
    server = create_server("127.0.0.1", port, in_memory=True, default_bucket="box")
    server.start()
    try:
        with (
            mock.patch("gcp_storage_emulator.server._read_raw_data", read_request),
            mock.patch.object(objects, "_multipart_upload", upload),
            # It serves one request at a time, so a frozen client would hold up all others.
            mock.patch("gcp_storage_emulator.server.RequestHandler.timeout", 10),
        ):
            yield {"FSSPEC_GCS_TOKEN": "anon"}
    finally:
        server.stop()


@contextlib.contextmanager
def _minio(port):
    own = {"MINIO_ROOT_USER": "tester", "MINIO_ROOT_PASSWORD": "loopback"}
    own |= {"MINIO_UPDATE": "off", "MINIO_BROWSER": "off"}
    with tempfile.TemporaryDirectory() as folder:
        os.makedirs(f"{folder}/data/box")
        command = [MINIO, "server", "--quiet", f"--address=127.0.0.1:{port}", f"{folder}/data"]
        env = os.environ | own | {"HOME": folder}
        server = subprocess.Popen(command, env=env, stdout=subprocess.DEVNULL)
        try:
            _await(server, f"http://127.0.0.1:{port}/minio/health/cluster")
            yield {
                "AWS_ACCESS_KEY_ID": "tester",
                "AWS_SECRET_ACCESS_KEY": "loopback",
                "AWS_DEFAULT_REGION": "us-east-1",
                "AWS_EC2_METADATA_DISABLED": "true",
            }
        finally:
            server.kill()
            server.wait()


def _await(server, url):
    direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    while server.poll() is None:
        with contextlib.suppress(OSError):
            return direct.open(url).close()
        time.sleep(0.1)
    raise RuntimeError("MinIO did not start.")


needs_minio = pytest.mark.skipif(not MINIO, reason="needs MinIO; `make minio` gets it")


@pytest.fixture(scope="module", params=["gs", pytest.param("s3", marks=needs_minio)])
def served(request):
    with serving(request.param) as env:
        yield f"{request.param}://box", env


@pytest.fixture
def bucket(served, monkeypatch):
    """An empty folder in a bucket, which this process and its children can reach."""
    root, env = served
    prelude = "import fsspec; fsspec.config.set_conf_env(fsspec.config.conf)"
    for name, value in (env | {"WARM_PRELUDE": prelude}).items():
        monkeypatch.setenv(name, value)
    monkeypatch.setitem(fsspec.config.conf, "gcs", {"token": "anon"})
    yield f"{root}/{uuid.uuid4().hex}"
    fsspec.get_filesystem_class(root[:2]).clear_instance_cache()
    epath.backend.fsspec_backend._get_filesystem.cache_clear()
