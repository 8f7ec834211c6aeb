"""A read-only Zarr store on a web server. A failed request is an error, never a chunk of NaN."""

from typing import NoReturn

from zarr.abc.store import ByteRequest
from zarr.core.buffer import Buffer, BufferPrototype
from zarr.storage import ObjectStore

from graphcast_lite.errors import GraphCastError
from graphcast_lite.weather.remote import Forbidden, explained, locate, shown

_METADATA = ("zarr.json", ".zmetadata", ".zgroup", ".zattrs", ".zarray")


class RemoteStore(ObjectStore):
    """The store at an http, https, gs or s3 address. It must have consolidated metadata."""

    def __init__(self, url: str) -> None:
        server, self.folder = locate(url)
        super().__init__(server, read_only=True)
        self.url = url
        self.readable: str | None = None  # a key that the server has sent

    def __reduce__(self) -> tuple[type, tuple[str]]:
        return RemoteStore, (self.url,)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, RemoteStore) and other.url == self.url

    def __repr__(self) -> str:
        return shown(self.url)

    __str__ = __repr__

    async def get(
        self, key: str, prototype: BufferPrototype, byte_range: ByteRequest | None = None
    ) -> Buffer | None:
        try:
            content = await self._get(key, prototype, byte_range)
        except Forbidden:
            # S3 says 403 for an absent key, but so does a server whose signature has expired.
            if not key.endswith(_METADATA):
                await self._get(self.readable or key, prototype, None)
            return None
        if content is not None and not self.readable:
            self.readable = key
        return content

    async def _get(
        self, key: str, prototype: BufferPrototype, byte_range: ByteRequest | None
    ) -> Buffer | None:
        with explained(f"{self}/{key}"):
            return await super().get(f"{self.folder}/{key}".lstrip("/"), prototype, byte_range)

    def list_dir(self, prefix: str = "") -> NoReturn:
        raise GraphCastError(
            f"{self} has no consolidated metadata, and a web server cannot list it. "
            "Run zarr.consolidate_metadata on it, or download it."
        )

    list = list_prefix = list_dir
