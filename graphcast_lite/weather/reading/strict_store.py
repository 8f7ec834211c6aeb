"""A Zarr store in which an absent chunk is an error."""

from collections.abc import AsyncIterator, Collection, Iterable

from zarr.abc.store import ByteRequest, Store
from zarr.core.buffer import Buffer, BufferPrototype

from graphcast_lite.errors import GraphCastError


class StrictStore(Store):
    """Reads from `store`, and raises if one of the `arrays` lacks a chunk.

    It is not a WrapperStore, whose shortcuts go past `get`.
    """

    supports_writes = supports_deletes = False
    supports_listing = True

    def __init__(self, store: Store, arrays: Collection[str], origin: str) -> None:
        super().__init__(read_only=True)
        self.store, self.arrays, self.origin = store, arrays, origin

    def __eq__(self, other: object) -> bool:
        return self is other

    async def get(
        self, key: str, prototype: BufferPrototype, byte_range: ByteRequest | None = None
    ) -> Buffer | None:
        content = await self.store.get(key, prototype, byte_range)
        array, _, chunk = key.partition("/")
        if content is None and array in self.arrays and chunk[-1:].isdigit():
            raise GraphCastError(
                f"Cannot read {self.origin}: the chunk {key} is absent, and would read as a "
                "constant. Copy the store again. If that chunk really is constant, write the store "
                "with write_empty_chunks=True."
            )
        return content

    async def get_partial_values(
        self, prototype: BufferPrototype, key_ranges: Iterable[tuple[str, ByteRequest | None]]
    ) -> list[Buffer | None]:
        return [await self.get(key, prototype, part) for key, part in key_ranges]

    async def exists(self, key: str) -> bool:
        return await self.store.exists(key)

    async def set(self, key: str, value: Buffer) -> None:
        self._check_writable()

    async def delete(self, key: str) -> None:
        self._check_writable()

    def list_dir(self, prefix: str = "") -> AsyncIterator[str]:
        return self.store.list_dir(prefix)

    def list_prefix(self, prefix: str = "") -> AsyncIterator[str]:
        return self.store.list_prefix(prefix)

    list = list_prefix
