import http.client
import json
import queue
import re
import signal
import socket
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
import uvicorn

from t2t_jax.server.app import make_app
from t2t_jax.server.batcher import Batcher
from tests import browser, support
from tests.cli.test_commands import KNOWN, MODEL, SOURCE, TRANSLATION

HEADERS = {"Content-Type": "application/json", "Authorization": "Bearer secret"}


def ask(port, body=None, path="/translate", headers=HEADERS):
    connection = http.client.HTTPConnection("127.0.0.1", port, timeout=120)
    body = json.dumps(body).encode() if isinstance(body, dict) else body
    connection.request("GET" if body is None else "POST", path, body, headers)
    with connection.getresponse() as response:
        return response.status, json.load(response)


def start():
    process = support.start(
        "serve", MODEL, "--port", 0, "--batch-size", 8, env={"T2T_TOKEN": "secret"}
    )
    for line in process.stderr:
        if found := re.search(rb"http://127\.0\.0\.1:(\d+)", line):
            return process, int(found[1])
    raise AssertionError("The server did not start")


@pytest.fixture(scope="module")
def port():
    process, port = start()
    yield port
    process.terminate()
    support.finish(process)


def test_concurrent_clients_get_the_command_lines_translations(port):
    sources = list(KNOWN) * 8
    with ThreadPoolExecutor(32) as clients:
        answers = list(clients.map(lambda source: ask(port, {"text": [source, ""]}), sources))
    assert answers == [(200, {"translations": [KNOWN[source], ""]}) for source in sources]
    assert ask(port, {"text": []}) == (200, {"translations": []})
    assert ask(port, {"text": [f"{SOURCE}\n\n{SOURCE}"]})[1]["translations"] == [
        f"{TRANSLATION}\n\n{TRANSLATION}"
    ]


def test_health_and_docs_need_no_token_but_translating_does(port):
    assert ask(port, path="/health", headers={})[1]["status"] == "ok"
    assert "/translate" in ask(port, path="/openapi.json", headers={})[1]["paths"]
    for value in ("", "Bearer wrong", "Bearer é", "secret"):
        assert ask(port, {"text": ["a"]}, headers={**HEADERS, "Authorization": value})[0] == 401


@pytest.mark.parametrize(
    ("body", "status", "cause"),
    [
        (b"{", 422, "JSON"),
        (b"\xff\xfe{", 400, "parsing"),
        (b"[" * 100_000, 400, "parsing"),
        (b"{}", 422, "text: Field required"),
        (b'{"text": "a"}', 422, "list"),
        (b'{"text": ["a", 5]}', 422, "text.1"),
        (b'{"text": ["a"], "beam": 2}', 422, "beam"),
        (b'{"text": ["\\ud800"]}', 422, "(?i)unicode"),
        (b'{"text": ["%b"]}' % (b"a" * 1_000_000), 413, "1 MB"),
        (iter([b" " * 500_001] * 2), 413, "1 MB"),
    ],
    ids=range(10),
)
def test_a_bad_request_is_told_its_cause(port, body, status, cause):
    answer = ask(port, body)
    assert answer[0] == status
    assert re.search(cause, answer[1]["detail"])


@pytest.mark.parametrize("width", browser.WIDTHS)
def test_the_page_translates_and_shows_markup_as_text(port, width):
    with browser.opened(f"http://127.0.0.1:{port}/", width) as page:
        page.fill("#token", "secret")
        page.fill("#text", "<script>window.hit=1</script> The dog sees a cat.")
        page.press("#text", "Enter")
        page.wait_for_selector("#attention rect")
        assert "<script>" in page.inner_text("#translation")
        assert page.evaluate("window.hit") is None


def test_sigterm_lets_a_request_that_has_begun_finish():
    process, port = start()
    body = json.dumps({"text": [SOURCE]}).encode()
    head = "".join(f"{k}: {v}\r\n" for k, v in {**HEADERS, "Content-Length": len(body)}.items())
    with socket.create_connection(("127.0.0.1", port), 120) as client:
        client.sendall(
            f"POST /translate HTTP/1.1\r\nHost: a\r\n{head}Expect: 100-continue\r\n\r\n".encode()
        )
        assert b"100 Continue" in client.recv(999)
        process.send_signal(signal.SIGTERM)
        with pytest.raises(ConnectionError):  # noqa: PT012
            while True:
                ask(port, path="/health")
        client.sendall(body)
        assert TRANSLATION in client.makefile("rb").read().decode()
    support.finish(process)


class Held:
    """Work that waits until it is let go, and notes its batches."""

    def __init__(self):
        self.begun, self.go, self.batches = threading.Event(), threading.Event(), []

    def __call__(self, items):
        self.begun.set()
        self.go.wait()
        self.batches.append([line for line, _ in items])
        if "fail" in self.batches[-1]:
            raise RuntimeError("fail")
        return [(line.upper(), None) for line, _ in items]


def test_waiting_requests_share_a_batch_and_take_turns():
    work = Held()
    batcher = Batcher(work, room=4)
    failing = batcher.submit([("fail", False)])
    work.begun.wait()
    large, small, dropped = (
        batcher.submit([(x, False)] * n) for x, n in (("a", 100), ("b", 1), ("c", 1))
    )
    with pytest.raises(queue.Full):
        batcher.submit([("d", False)])
    dropped.cancel()
    work.go.set()
    batcher.close()
    assert isinstance(failing.exception(), RuntimeError)
    assert (large.result(), small.result()) == ([("A", None)] * 100, [("B", None)])
    assert work.batches[1:] == [["a", "b", *"a" * 62], ["a"] * 37]


def test_a_full_queue_answers_503_without_waiting():
    work = Held()
    server = uvicorn.Server(uvicorn.Config(make_app(Batcher(work, 1), (), None), log_level="error"))
    with socket.create_server(("127.0.0.1", 0)) as listener, ThreadPoolExecutor(2) as threads:
        port = listener.getsockname()[1]
        threads.submit(server.run, [listener])
        try:
            first = threads.submit(ask, port, {"text": ["a"]})
            assert work.begun.wait(60)
            assert ask(port, {"text": ["b"]})[0] == 503
        finally:
            work.go.set()
            server.should_exit = True
        assert first.result() == (200, {"translations": ["A"]})
