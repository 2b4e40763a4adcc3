"""Dataset downloads, tested against a local HTTP server."""

import contextvars
import hashlib
import os
import re
import socket
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

import wordvane
from archive_builders import build_zip
from wordvane.io import downloads
from wordvane.runtime.progress import progress_listener


class ScriptedHandler(BaseHTTPRequestHandler):
    """Sends the server's `responses` in order, and then the file. It also acts as a proxy."""

    def do_GET(self):
        self.server.request_count += 1
        response = self.server.responses.pop(0) if self.server.responses else "complete"
        if isinstance(response, int):
            return self.send_error(response)
        if response == "timeout":
            return self.rfile.read()  # This blocks until the client disconnects.
        body = {"html": b"<p>Sign in", "corrupt": b"corrupt"}.get(response, self.server.body)
        self.send_response(200)
        self.send_header("Content-Length", len(body))
        self.send_header("Content-Type", "text/html" if response == "html" else "application/zip")
        self.end_headers()
        self.wfile.write(body[:20] if response == "truncated" else body)

    do_CONNECT = do_GET

    def log_message(self, *_):
        pass


@pytest.fixture
def server(tmp_path, monkeypatch):
    http_server = ThreadingHTTPServer(("127.0.0.1", 0), ScriptedHandler)
    http_server.body = build_zip({"text8": " from the server"})
    http_server.responses = []
    http_server.request_count = 0
    http_server.address = f"127.0.0.1:{http_server.server_port}"
    threading.Thread(target=http_server.serve_forever, args=[0.01]).start()
    entry = downloads.load_catalog()["text8"]
    monkeypatch.setitem(entry, "url", f"http://{http_server.address}/served.zip")
    monkeypatch.setitem(entry, "hash", "md5:" + hashlib.md5(http_server.body).hexdigest())
    monkeypatch.setattr(downloads, "get_cache_directory", lambda: tmp_path / "cache")
    monkeypatch.setattr(downloads, "_RETRY_DELAYS_SECONDS", (0, 0))
    for name in [name for name in os.environ if name.lower().endswith("_proxy")]:
        monkeypatch.delenv(name)
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    monkeypatch.chdir(tmp_path)
    yield http_server
    http_server.shutdown()
    http_server.server_close()


@pytest.fixture
def closed_address():
    with socket.socket() as unused_socket:
        unused_socket.bind(("127.0.0.1", 0))
        yield f"127.0.0.1:{unused_socket.getsockname()[1]}"


def capture_download_error():
    with pytest.raises(wordvane.FileError, match="Cannot download text8") as raised:
        wordvane.prepare("text8")
    assert not list((downloads.get_cache_directory() / "data").iterdir())
    return str(raised.value)


def test_download_is_cached_and_a_local_file_takes_precedence(server, tmp_path):
    assert list(wordvane.prepare("text8")) == [["from", "the", "server"]]
    assert (len(wordvane.prepare("text8")), server.request_count) == (1, 1)
    (tmp_path / "text8").write_text("local words")
    assert list(wordvane.prepare("text8")) == [["local", "words"]]


def test_corrupt_cached_file_is_downloaded_again(server):
    downloads.resolve_dataset_path("text8", "corpus").write_bytes(b"damaged")
    assert downloads.resolve_dataset_path("text8", "corpus").read_bytes() == server.body


@pytest.mark.parametrize("responses", [[503, 429], ["truncated", "corrupt"]], ids=str)
def test_transient_failures_are_retried(responses, server, caplog):
    server.responses += responses
    assert downloads.resolve_dataset_path("text8", "corpus").read_bytes() == server.body
    assert caplog.text.count("trying again") == 2


@pytest.mark.parametrize(
    ("response", "reason", "request_count"),
    [
        (404, "the server answered 404 'Not Found'", 1),
        (403, "the server answered 403", 1),
        (407, "the proxy answered 407", 1),
        (503, "the server answered 503", 3),
        ("truncated", "closed before the end", 3),
        ("html", "sign-in page", 1),
        ("corrupt", "7 bytes received have the wrong checksum", 3),
    ],
)
def test_failed_download_names_its_cause_and_leaves_no_file(
    response, reason, request_count, server
):
    server.responses += [response] * 9
    message = capture_download_error()
    assert reason in message
    assert server.request_count == request_count
    assert ("checksum" in message) == (response == "corrupt")


def test_unresponsive_server_causes_a_timeout(server, monkeypatch):
    monkeypatch.setattr(downloads, "_TIMEOUT_SECONDS", 0.05)
    server.responses += ["timeout"] * 3
    assert "no data arrived for" in capture_download_error()


def test_refused_connection_is_reported(server, closed_address):
    downloads.load_catalog()["text8"]["url"] = f"http://{closed_address}/served.zip"
    assert "the connection failed" in capture_download_error()


@pytest.mark.parametrize(
    ("proxy", "reason"),
    [
        ("http://me:secret@{server}", "the proxy failed .*407"),
        ("http://me:secret@{closed}", "the proxy failed"),
        ("http://me:secret@127.0.0.1:port", "the proxy's address"),
        ("gopher://me:secret@{closed}", "the proxy's address"),
    ],
)
def test_proxy_failure_is_reported_without_its_password(
    proxy, reason, server, closed_address, monkeypatch, caplog
):
    downloads.load_catalog()["text8"]["url"] = f"https://{closed_address}/served.zip"
    monkeypatch.delenv("no_proxy")
    monkeypatch.setenv("https_proxy", proxy.format(server=server.address, closed=closed_address))
    server.responses += [407] * 3
    message = capture_download_error()
    assert re.search(reason, message)
    assert "secret" not in message + caplog.text


def test_download_reports_its_progress_as_a_step(server, caplog):
    server.body = build_zip({"text8": "a " * 1_000_000})
    downloads.load_catalog()["text8"]["hash"] = "md5:" + hashlib.md5(server.body).hexdigest()
    updates = []
    context = contextvars.copy_context()
    context.run(progress_listener.set, lambda fraction, text: updates.append((fraction, text)))
    context.run(downloads.resolve_dataset_path, "text8", "corpus")
    fractions = [fraction for fraction, text in updates if text.endswith("of 2.0 MB")]
    assert len(set(fractions)) >= 10
    assert fractions == sorted(fractions)
    assert updates[-2:] == [(1.0, "downloading text8: 2.0 of 2.0 MB"), (None, "")]
    assert caplog.messages == [f"Downloading text8 from http://{server.address}/served.zip"]


def test_catalog_checksums_match_the_public_files(data):
    catalog_checksums = {entry["hash"] for entry in downloads.load_catalog().values()}
    for path in (data / "eval").iterdir():
        assert f"sha256:{hashlib.sha256(path.read_bytes()).hexdigest()}" in catalog_checksums
