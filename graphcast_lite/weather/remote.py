"""Reading from web servers and public buckets, over plain HTTPS: no credentials are looked for."""

import base64
import os
import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import timedelta
from functools import lru_cache
from pathlib import Path
from typing import Any
from urllib.parse import unquote, urlsplit

from obstore import exceptions
from obstore.store import HTTPStore

from graphcast_lite.errors import GraphCastError

RETRIES = 5
FIRST_PAUSE = 0.5  # seconds; later ones are longer
CONNECT_SECONDS, SILENCE_SECONDS = 10, 60
CONNECTIONS = 8

SERVERS = {
    "WEIGHTS": "https://storage.googleapis.com/dm_graphcast/graphcast",
    "ERA5": "https://storage.googleapis.com",
    "IFS": "https://storage.googleapis.com/ecmwf-open-data",
    "GFS": "https://noaa-gfs-bdp-pds.s3.amazonaws.com",
}
S3 = "https://s3.amazonaws.com"


class NotFound(GraphCastError):
    """The server answered, and does not have it."""


class Forbidden(GraphCastError):
    """The server answered 401 or 403. A bucket that may not be listed says so of absent keys."""


class Damaged(GraphCastError):
    """What arrived failed its check, at every try."""

    def __init__(self, url: str) -> None:
        super().__init__(*failure(url, "what arrived is damaged").args)


def base_url(server: str) -> str:
    """The address of one of `SERVERS`, or of the mirror in GRAPHCAST_LITE_<server>_URL."""
    return (os.environ.get(f"GRAPHCAST_LITE_{server}_URL") or SERVERS[server]).rstrip("/")


def https_url(url: str) -> str:
    """Where a gs:// or s3:// object is served to the public. Web addresses are unchanged."""
    scheme, _, rest = url.partition("://")
    match scheme.lower():
        case "http" | "https":
            return url
        case "gs" | "gcs":
            return f"https://storage.googleapis.com/{rest}"
        case "s3":
            bucket, _, key = rest.partition("/")
            if "." not in bucket:
                return f"https://{bucket}.s3.amazonaws.com/{key}"
            # Amazon's certificate does not cover a host name with more dots.
            return f"https://s3.{_s3_region(bucket)}.amazonaws.com/{bucket}/{key}"
    raise GraphCastError(f"Cannot fetch {shown(url)}. Give an http, https, gs or s3 address.")


@lru_cache
def _s3_region(bucket: str) -> str:
    """Amazon names a bucket's region in every answer, even in a refusal."""
    import requests  # slow to import

    with explained(f"s3://{bucket}"):
        reply = requests.head(f"{S3}/{bucket}", timeout=(CONNECT_SECONDS, SILENCE_SECONDS))
    return reply.headers.get("x-amz-bucket-region", "us-east-1")


def shown(url: str) -> str:
    """An address for messages: passwords and signed queries are left out."""
    return unquote(re.sub(r"(?<=//)[^/]*@|\?.*", "", url))


def fetch(
    url: str, part: slice | None = None, check: Callable[[bytes], bool] | None = None
) -> bytes:
    """Read a remote object into memory.

    Args:
        url: An http, https, gs or s3 address.
        part: The bytes to read, if not all. It has a start, and may lack a stop.
        check: Whether the bytes are whole. If not, they are fetched again.
    """
    server, path = locate(url)
    options: Any = {}
    if part:
        options["range"] = (part.start, part.stop) if part.stop else {"offset": part.start}
    for _ in range(1 + RETRIES):
        with explained(url):
            content = bytes(server.get(path, options=options).bytes())
        if not check or check(content):
            return content
    raise Damaged(url)


def locate(url: str) -> tuple[HTTPStore, str]:
    """A client for the server of `url`, and the path on it."""
    parts = urlsplit(https_url(url))
    root = parts._replace(path="", fragment="").geturl()
    return _client(root, RETRIES, os.getpid()), unquote(parts.path).strip("/")


@lru_cache(maxsize=16)
def _client(root: str, retries: int, process: int) -> HTTPStore:
    """One for each process: a forked one must not share its parent's connections."""
    options: Any = {
        "allow_http": True,
        "connect_timeout": timedelta(seconds=CONNECT_SECONDS),
        "read_timeout": timedelta(seconds=SILENCE_SECONDS),
        "timeout": timedelta(days=1),  # A large chunk on a slow line is no fault.
    }
    login, _, _ = urlsplit(root).netloc.rpartition("@")
    if login:
        token = base64.b64encode(unquote(login).encode()).decode()
        options["default_headers"] = {"Authorization": f"Basic {token}"}
    if (bundle := Path(os.environ.get("REQUESTS_CA_BUNDLE", ""))).is_file():
        options["root_certificate"] = bundle.read_bytes()
    retry: Any = {
        "max_retries": retries,
        "retry_timeout": timedelta(days=1),
        "backoff": {"init_backoff": timedelta(seconds=FIRST_PAUSE), "base": 3},
    }
    return HTTPStore(root.replace(f"{login}@", "", 1), client_options=options, retry_config=retry)


@contextmanager
def explained(url: str) -> Iterator[None]:
    """Put obstore's and requests' errors in our words. Theirs show the whole address."""
    try:
        yield
    except FileNotFoundError:
        raise refusal(url, 404) from None
    except (exceptions.PermissionDeniedError, exceptions.UnauthenticatedError):
        raise refusal(url, 403) from None
    except exceptions.NotSupportedError:
        raise GraphCastError(
            f"Cannot fetch {shown(url)}: the server does not send parts of files. Download it."
        ) from None
    except (exceptions.BaseError, OSError) as error:
        if isinstance(error, OSError) and error.errno:  # the local disk's
            raise
        if status := re.search(r"(?:status code: |^)([45]\d\d) ", str(error)):
            raise refusal(url, int(status[1])) from None
        if re.search("certificate|SSL", str(error), re.IGNORECASE):
            cause = "no secure connection (behind a proxy, set REQUESTS_CA_BUNDLE)"
        elif "MissingContentLength" in str(error):
            cause = "the server does not state its size, so it must be downloaded first"
        else:
            cause = "the server cannot be reached, or the connection was cut"
        raise failure(url, cause) from None


def refusal(url: str, status: int) -> GraphCastError:
    """The error for an HTTP status."""
    cause = f"the server answered {status}"
    if status in (404, 410, 416):  # 416: the file ends before the part that was asked for
        return NotFound(f"There is no {shown(url)}: {cause}. Check the address.")
    if status in (401, 403):
        return Forbidden(
            f"Cannot fetch {shown(url)}: the server refused. Check the address. "
            "Only public data, or a signed address, can be read."
        )
    return failure(url, cause)


def failure(url: str, cause: str) -> GraphCastError:
    """The error for a fault that several tries did not get past."""
    return GraphCastError(
        f"Cannot fetch {shown(url)}: {cause}.\n"
        "Check the connection and run the command again; finished downloads are kept."
    )
