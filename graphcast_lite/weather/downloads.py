"""Whole remote files, kept in the cache. A file enters it only once it is known to be whole."""

import base64
import logging
import re
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any
from urllib.parse import unquote, urlsplit

import pooch
import requests
from urllib3.util import Retry

from graphcast_lite.errors import GraphCastError
from graphcast_lite.progress import progress
from graphcast_lite.weather import remote
from graphcast_lite.weather.atomic import disk_errors, sync
from graphcast_lite.weather.cache import cache_folder, digest

pooch.get_logger().setLevel(logging.WARNING)  # It would print addresses with their passwords.
_BAR_BYTES = 2**23
_AS_STORED = {"Accept-Encoding": "identity"}  # Sizes and hashes are of the stored bytes.


def download(url: str) -> Path:
    """A local copy of a user's remote file, fetched again only if the server's has changed."""
    headers = _headers(url)
    folder = cache_folder() / "downloads" / digest(url)
    name = re.sub(r"[^\w.+-]|^\.", "_", unquote(urlsplit(url).path.rpartition("/")[2]))[-100:]
    path, label = folder / (name or "download"), folder / ".version"
    # Without one of these, a cut connection looks like the end of the file.
    has_end = "Content-Length" in headers or "Transfer-Encoding" in headers
    version = headers.get("ETag", headers.get("Last-Modified", "")) if has_end else ""
    if not (version and path.exists() and label.exists() and label.read_text() == version):
        label.unlink(missing_ok=True)
        path.unlink(missing_ok=True)
        _retrieve(url, path, headers, lambda _: True)
        label.write_text(version)
    return path


def download_once(url: str, path: Path, check: Callable[[Path], bool]) -> Path:
    """Keep an object that never changes at `path`. Once it is there, no server is asked.

    Args:
        check: Whether a downloaded file is whole. If not, it is fetched again.
    """
    if not path.exists():
        _retrieve(url, path, _headers(url), check)
    return path


def _headers(url: str) -> Mapping[str, str]:
    """Of a GET whose body is not read: a signed address is not valid for HEAD."""
    busy = (408, 429, 500, 502, 503, 504)
    retry = Retry(
        remote.RETRIES,
        backoff_factor=remote.FIRST_PAUSE,
        status_forcelist=busy,
        raise_on_status=False,
        respect_retry_after_header=False,
    )
    with remote.explained(url), requests.Session() as session:
        for scheme in ("http://", "https://"):
            session.mount(scheme, requests.adapters.HTTPAdapter(max_retries=retry))
        with session.get(remote.https_url(url), stream=True, **_options()) as reply:
            reply.raise_for_status()
            return reply.headers


def _retrieve(
    url: str, path: Path, headers: Mapping[str, str], check: Callable[[Path], bool]
) -> None:
    def downloader(address: str, scratch: str, _: pooch.Pooch) -> None:
        size = int(headers.get("Content-Length", 0))
        shown = {"disable": size < _BAR_BYTES, "delay": 0}  # pooch's reset defeats a delay.
        with progress(
            None, desc=path.name[:30], total=size, unit="B", unit_scale=True, **shown
        ) as bar:
            get = pooch.HTTPDownloader(progressbar=bar, chunk_size=2**20, **_options())
            get(address, scratch, None)
        if not check(Path(scratch)):
            raise remote.Damaged(url)  # a ValueError, after which pooch tries again
        sync(Path(scratch))

    md5 = re.search(r"md5=([^,\s]+)", headers.get("x-goog-hash", ""))
    known = md5 and "Content-Encoding" not in headers and f"md5:{base64.b64decode(md5[1]).hex()}"
    cache = pooch.Pooch(
        path.parent,
        "",
        {path.name: known or None},
        {path.name: remote.https_url(url)},
        retry_if_failed=remote.RETRIES,
    )
    try:
        with disk_errors(path), remote.explained(url):
            cache.fetch(path.name, downloader=downloader)
    except GraphCastError:
        raise
    except ValueError:  # pooch's, for a wrong checksum
        raise remote.Damaged(url) from None


def _options() -> dict[str, Any]:
    return {"headers": _AS_STORED, "timeout": (remote.CONNECT_SECONDS, remote.SILENCE_SECONDS)}
