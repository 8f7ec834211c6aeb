"""Plain HTTPS that outlasts passing faults. Public buckets are read this way too: no account."""

import base64
import functools
import hashlib
import os
import re
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import TYPE_CHECKING, TypeVar
from urllib.parse import unquote, urlsplit

import requests

from graphcast_lite.errors import GraphCastError
from graphcast_lite.progress import progress
from graphcast_lite.weather.cache import cache_folder
from graphcast_lite.weather.writing.paths import atomic_write

if TYPE_CHECKING:
    from zarr.abc.store import Store

T = TypeVar("T")

PAUSES = (0.5, 1, 2, 4, 8)  # seconds between tries
TIMEOUT = (10, 60)  # seconds to connect, and of silence once connected
CONNECTIONS = 8

SERVERS = {
    "WEIGHTS": "https://storage.googleapis.com/dm_graphcast/graphcast",
    "ERA5": "https://storage.googleapis.com",
    "IFS": "https://storage.googleapis.com/ecmwf-open-data",
    "GFS": "https://noaa-gfs-bdp-pds.s3.amazonaws.com",
}


class NotFound(GraphCastError):
    """The server answered, and does not have it."""


class PassingFault(Exception):
    """Worth another try: a busy server, or bytes that arrived damaged."""


def base_url(server: str) -> str:
    """The address of one of `SERVERS`, or of the mirror in GRAPHCAST_LITE_<server>_URL."""
    return (os.environ.get(f"GRAPHCAST_LITE_{server}_URL") or SERVERS[server]).rstrip("/")


def https_url(url: str) -> str:
    """Where a gs:// or s3:// object is served to the public. Other addresses are unchanged."""
    url = re.sub(r"^gs://", "https://storage.googleapis.com/", url)
    return re.sub(r"^s3://([^/]+)", r"https://\1.s3.amazonaws.com", url)


def shown(url: str) -> str:
    """An address for messages: passwords and signed queries are left out."""
    return unquote(re.sub(r"(?<=//)[^/]*@|\?.*", "", url))


def fetch(
    url: str, part: slice | None = None, check: Callable[[bytes], bool] | None = None
) -> bytes:
    """An object, or a slice of its bytes. What `check` rejects counts as damaged on the way."""

    def read(response: requests.Response) -> bytes:
        content = b"".join(_verified_chunks(response))
        if part and response.status_code == 200:  # A simple mirror ignores Range.
            content = content[part]
        if check and not check(content):
            raise PassingFault("what arrived is damaged")
        return content

    return _get(url, read, {"Range": _byte_range(part)} if part else {})


def download(url: str) -> Path:
    """A local copy of a user's remote file, fetched again only if the server's has changed."""
    folder = cache_folder() / "downloads" / digest(url)
    name = re.sub(r"[^\w.+-]|^\.", "_", unquote(urlsplit(url).path.rpartition("/")[2]))[-100:]
    path, label = folder / (name or "download"), folder / ".version"

    def read(response: requests.Response) -> Path:
        version = response.headers.get("ETag") or response.headers.get("Last-Modified") or ""
        if not (version and path.exists() and label.exists() and label.read_text() == version):
            _save(response, path, None)
            label.write_text(version)
        return path

    return _get(url, read, {})


def download_once(url: str, path: Path, check: Callable[[Path], bool]) -> Path:
    """Keep an object that never changes at `path`. Once it is there, no server is asked."""
    if not path.exists():
        _get(url, lambda response: _save(response, path, check), {})
    return path


def remote_store(url: str) -> "Store":
    """A Zarr store on a server, for `xr.open_zarr(..., consolidated=True)`."""
    from graphcast_lite.weather.remote_zarr import RemoteStore  # zarr is slow to import

    return RemoteStore(url)


def digest(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()[:16]


@functools.cache
def _session(process: int) -> requests.Session:
    """One for each process: a forked one must not share its parent's connections."""
    session = requests.Session()
    session.headers["Accept-Encoding"] = "identity"  # Sizes and hashes are of the stored bytes.
    return session


def _get(url: str, read: Callable[[requests.Response], T], headers: dict[str, str]) -> T:
    """Ask, and read the answer, until both succeed or the tries run out."""
    for pause in (0, *PAUSES):
        time.sleep(pause)
        try:
            session = _session(os.getpid())
            with session.get(
                https_url(url), headers=headers, stream=True, timeout=TIMEOUT
            ) as reply:
                _check_status(reply, url)
                return read(reply)
        except PassingFault as fault:
            cause = str(fault)
        except requests.exceptions.SSLError:
            cause = "no secure connection (behind a proxy, set REQUESTS_CA_BUNDLE)"
        except (requests.ConnectionError, requests.Timeout):
            cause = "the server cannot be reached"
        except requests.exceptions.ChunkedEncodingError:
            cause = "the connection was cut"
        except requests.RequestException as error:  # Its own text would show the whole address.
            raise GraphCastError(
                f"Cannot fetch {shown(url)} ({type(error).__name__}). "
                "Give an http, https, gs or s3 address."
            ) from None
    raise GraphCastError(
        f"Cannot fetch {shown(url)}: {cause}, after {len(PAUSES) + 1} tries.\n"
        "Check the connection and run the command again; finished downloads are kept."
    )


def _check_status(response: requests.Response, url: str) -> None:
    status = response.status_code
    if status >= 400:
        cause = f"the server answered {status} {response.reason}"
        if status in (408, 429) or status >= 500:
            raise PassingFault(cause)
        if status in (404, 410, 416):  # 416: the file ends before the part that was asked for
            raise NotFound(f"There is no {shown(url)}: {cause}. Check the address.")
        raise GraphCastError(f"Cannot fetch {shown(url)}: {cause}. Only public data can be read.")


def _verified_chunks(response: requests.Response) -> Iterator[bytes]:
    """The body, held to the hash that the server states. `requests` holds it to the size."""
    stated = re.search(r"md5=([^,\s]+)", response.headers.get("x-goog-hash", ""))
    if response.status_code != 200 or "Content-Encoding" in response.headers:
        stated = None  # It describes the whole object as stored.
    md5 = hashlib.md5(usedforsecurity=False)
    for chunk in response.iter_content(2**20):
        if stated:
            md5.update(chunk)
        yield chunk
    if stated and base64.b64encode(md5.digest()).decode() != stated[1]:
        raise PassingFault("what arrived does not match the server's checksum")


def _save(response: requests.Response, path: Path, check: Callable[[Path], bool] | None) -> None:
    size = int(response.headers.get("Content-Length", 0)) or None
    bar = progress(desc=path.name[:30], total=size, unit="B", unit_scale=True)
    with atomic_write(path) as scratch, bar:
        with scratch.open("wb") as file:
            for chunk in _verified_chunks(response):
                bar.update(file.write(chunk))
        if check and not check(scratch):
            raise PassingFault("what arrived is damaged")


def _byte_range(part: slice) -> str:
    if part.start < 0:
        return f"bytes={part.start}"
    return f"bytes={part.start}-{'' if part.stop is None else part.stop - 1}"
