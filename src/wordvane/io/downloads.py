"""Downloading of the public datasets listed in downloads.tsv, with checksums and a local cache."""

import csv
import hashlib
import logging
import time
from functools import cache
from importlib import resources
from pathlib import Path
from typing import IO

from wordvane.errors import FileError, wrap_file_errors
from wordvane.io.atomic_writes import replace_atomically
from wordvane.runtime.progress import report_progress, track_step
from wordvane.runtime.resources import get_cache_directory

logger = logging.getLogger(__name__)

_RETRY_DELAYS_SECONDS = (1, 3)  # A failed download is retried once after each of these delays.
_TIMEOUT_SECONDS = 30  # An attempt fails if no data arrives for this long.
_RETRYABLE_STATUS_CODES = (408, 429, 500, 502, 503, 504)
_PROXY_AUTHENTICATION_STATUS_CODE = 407
_DOWNLOAD_CHUNK_BYTES = 1 << 16


class _DownloadError(Exception):
    """The failure of one download attempt."""

    def __init__(self, reason: str, *, is_retryable: bool) -> None:
        super().__init__(reason)
        self.is_retryable = is_retryable


@cache
def load_catalog() -> dict[str, dict[str, str]]:
    """Return the rows of downloads.tsv by dataset name."""
    text = resources.files(__package__).joinpath("downloads.tsv").read_text("utf-8")
    return {row["name"]: row for row in csv.DictReader(text.splitlines(), delimiter="\t")}


def list_dataset_names(kind: str) -> list[str]:
    return [name for name, entry in load_catalog().items() if entry["kind"] == kind]


def resolve_dataset_path(name: str | Path, kind: str) -> Path:
    """Return the cached file of the dataset `name`, and download it first if necessary.

    `name` is returned as a path if it exists locally, or if it names no dataset of this `kind`.
    """
    entry = load_catalog().get(name) if isinstance(name, str) else None
    if entry is None or entry["kind"] != kind or Path(name).exists():
        return Path(name)
    url = entry["url"]
    path = get_cache_directory() / "data" / (entry["name"] + Path(url).suffix)
    with wrap_file_errors(f"cache {name} in {path.parent} (WORDVANE_CACHE sets the directory)"):
        if path.exists() and _has_checksum(path, entry["hash"]):
            return path
        path.parent.mkdir(parents=True, exist_ok=True)
    # Network access is announced even if progress is not displayed.
    logger.warning("Downloading %s from %s", name, url)
    remaining_delays = list(_RETRY_DELAYS_SECONDS)
    while True:
        try:
            with track_step(f"downloading {name}"):
                _download_file(url, path, entry["hash"])
            return path
        except _DownloadError as error:
            if not (error.is_retryable and remaining_delays):
                raise FileError(
                    f"Cannot download {name} from {url}: {error}. "
                    "Try again later, or download the file yourself and pass its path."
                ) from None
            logger.warning("  %s; trying again", error)
            time.sleep(remaining_delays.pop(0))


def _has_checksum(path: Path, checksum: str) -> bool:
    """Return whether the file matches `checksum`, which has the form "algorithm:hex digest"."""
    algorithm, expected_digest = checksum.split(":")
    with open(path, "rb") as file:
        return hashlib.file_digest(file, algorithm).hexdigest() == expected_digest


def _download_file(url: str, path: Path, checksum: str) -> None:
    """Download `url`, and store it at `path` only if it matches `checksum`."""
    with replace_atomically(path) as temporary_path:
        with open(temporary_path, "wb") as file:
            content_type = _fetch_url(url, file)
        if _has_checksum(temporary_path, checksum):
            return
        if content_type.startswith("text/html"):
            reason = "the response was a web page, such as a network's sign-in page"
            raise _DownloadError(reason, is_retryable=False)
        reason = f"the {temporary_path.stat().st_size:,} bytes received have the wrong checksum"
        raise _DownloadError(reason, is_retryable=True)


def _fetch_url(url: str, file: IO[bytes]) -> str:
    """Write the response body for `url` to `file`, and return its content type."""
    import requests
    from urllib3.exceptions import LocationValueError

    try:
        with requests.get(url, stream=True, timeout=_TIMEOUT_SECONDS) as response:
            if not response.ok:
                status = response.status_code
                responder = "proxy" if status == _PROXY_AUTHENTICATION_STATUS_CODE else "server"
                raise _DownloadError(
                    f"the {responder} answered {status} {response.reason!r:.60}",
                    is_retryable=status in _RETRYABLE_STATUS_CODES,
                )
            content_length = response.headers.get("Content-Length", "")
            total_bytes = int(content_length) if content_length.isdecimal() else 0
            for chunk in response.iter_content(_DOWNLOAD_CHUNK_BYTES):
                file.write(chunk)
                if total_bytes:
                    # `raw.tell()` counts bytes before HTTP decompression, as Content-Length does.
                    received_bytes = response.raw.tell()
                    detail = f"{received_bytes / 1e6:.1f} of {total_bytes / 1e6:.1f} MB"
                    report_progress(received_bytes / total_bytes, detail)
            return response.headers.get("Content-Type", "")
    except (requests.RequestException, LocationValueError) as error:
        raise _make_download_error(error, url) from error


def _make_download_error(error: Exception, url: str) -> _DownloadError:
    """Translate an exception of the requests library into a reason that a user can act on."""
    from requests import exceptions, utils

    root_cause: BaseException = error
    while earlier_error := root_cause.__cause__ or root_cause.__context__:
        root_cause = earlier_error
    detail = f"{getattr(root_cause, 'strerror', None) or root_cause!s:.200}"
    if isinstance(error, ValueError) and utils.get_environ_proxies(url):
        # The detail is omitted, because the proxy's address may contain a password.
        reason = "the proxy's address is not a valid http:// URL (see HTTPS_PROXY)"
        return _DownloadError(reason, is_retryable=False)
    if isinstance(error, exceptions.SSLError):
        reason = (
            f"the TLS connection failed ({detail!r}; if a proxy inspects your traffic, "
            "set REQUESTS_CA_BUNDLE to its certificate)"
        )
        return _DownloadError(reason, is_retryable=False)
    if isinstance(error, exceptions.ProxyError):
        reason = f"the proxy failed ({detail!r}; see HTTPS_PROXY)"
    elif isinstance(root_cause, TimeoutError):
        reason = f"no data arrived for {_TIMEOUT_SECONDS} seconds"
    elif isinstance(error, exceptions.ChunkedEncodingError):
        reason = "the connection was closed before the end of the file"
    else:
        reason = f"the connection failed ({detail!r})"
    return _DownloadError(reason, is_retryable=True)
