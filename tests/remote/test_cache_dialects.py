"""Servers that speak Bazel's protocol in their own ways, as stand-ins."""

import contextlib
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from core.toy_workspace import CHAIN
from remote.builds import warnings
from remote.daemons import LOOPBACK


@contextlib.contextmanager
def cache_server(quirk):
    """`quirk(method, is_stored, body)` gives a status to answer with, or None to behave as usual."""
    stored = {}

    class Handler(BaseHTTPRequestHandler):
        def answer(self):
            body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
            status = quirk(self.command, self.path in stored, body)
            if not status and self.command == "PUT":
                stored[self.path] = body
            content = b"" if status or self.command == "PUT" else stored.get(self.path, b"")
            self.send_response(status or (200 if self.path in stored else 404))
            self.send_header("Content-Length", str(len(content)))
            if status == 429:
                self.send_header("Retry-After", "1")
            self.end_headers()
            self.wfile.write(content * (self.command == "GET"))

        do_GET = do_HEAD = do_PUT = answer

        def log_message(self, *arguments):
            pass

    with ThreadingHTTPServer((LOOPBACK, 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        try:
            yield f"http://{LOOPBACK}:{server.server_port}"
        finally:
            server.shutdown()


def no_head():
    return lambda method, is_stored, body: 405 if method == "HEAD" else None


def misses_with(status):
    return lambda method, is_stored, body: status if method != "PUT" and not is_stored else None


def full_at_first():
    refusals = iter([507, 507])
    return lambda method, is_stored, body: next(refusals, None) if method == "PUT" else None


def busy_for_a_second():
    times = []

    def quirk(method, is_stored, body):
        times.append(time.monotonic())
        return 429 if times[-1] - times[0] < 0.99 else None

    return quirk


@pytest.mark.parametrize(
    "quirk",
    [no_head(), misses_with(204), misses_with(403), full_at_first(), busy_for_a_second()],
    ids=["no HEAD", "204 for a miss", "403 for a miss", "507", "Retry-After"],
)
def test_work_is_shared_without_a_warning(checkout, quirk):
    with cache_server(quirk) as url:
        first, second = (checkout().build("//:a", "--remote-cache", url) for _ in range(2))
    assert (first.ran, warnings(first), second.ran, warnings(second)) == (CHAIN, [], [], [])


@pytest.mark.parametrize("status", [400, 507])
def test_one_file_that_is_too_large_does_not_stop_the_other_uploads(checkout, status):
    first, second = checkout(), checkout()
    for toy in (first, second):
        toy.write("large.toy", "x" * 9000)
        toy.targets({"large": {"source": "large.toy"}, "a": {"source": "a.toy"}})
    with cache_server(lambda method, is_stored, body: status if len(body) > 8000 else None) as url:
        (warning,) = warnings(first.build("//...", "-j1", "--remote-cache", url))
        assert f"upload with {status}" in warning
        assert second.build("//:a", "--remote-cache", url).ran == []


def test_a_result_is_shared_only_where_what_it_read_is_the_same(checkout):
    def build(word):
        toy = checkout()
        toy.write("s.py", "import os\ndef f():\n    return os.environ['WORD']")
        made = {"rule": "command", "run": "cp a.toy out.toy", "inputs": ["a.toy"], "outputs": ["out.toy"]}
        toy.targets({"made": made, "a": {"source": ":made", "options": {"script": "s.py:f"}}})
        toy.environment["WORD"] = word
        return toy.build("//:a", "--remote-cache", url).ran, toy.text()

    with cache_server(lambda *request: None) as url:
        assert build("one") == (["rules.command", *CHAIN], "apple\none")
        assert build("one") == ([], "apple\none")
        assert build("two") == (CHAIN[1:], "apple\ntwo")
