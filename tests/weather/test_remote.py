import base64
import pickle
import socket

import numpy as np
import pytest
import xarray as xr

from graphcast_lite.errors import GraphCastError
from graphcast_lite.weather import remote
from graphcast_lite.weather.downloads import download
from graphcast_lite.weather.remote_zarr import RemoteStore
from tests.standins import retry_at_once, stand_in

pytestmark = pytest.mark.filterwarnings("ignore:Consolidated metadata")
CONTENT = bytes(range(256)) * 40
DATA = xr.Dataset({"a": (("x", "y"), np.arange(12.0).reshape(4, 3))})
READERS = [
    lambda url: download(url).read_bytes(),
    lambda url: remote.fetch(url, check=CONTENT.__eq__),
]


@pytest.fixture
def server(tmp_path, monkeypatch):
    retry_at_once(monkeypatch)
    monkeypatch.setenv("GRAPHCAST_LITE_CACHE", str(tmp_path / "cache"))
    (tmp_path / "a b.nc").write_bytes(CONTENT)
    with stand_in(tmp_path) as server:
        yield server


def test_public_buckets_become_https(server, monkeypatch):
    monkeypatch.setattr(remote, "S3", server.url)
    assert remote.https_url("gs://b/x.zarr") == "https://storage.googleapis.com/b/x.zarr"
    assert remote.https_url("s3://b/x/y") == "https://b.s3.amazonaws.com/x/y"
    assert remote.https_url("s3://a.b/x/y") == "https://s3.eu-north-1.amazonaws.com/a.b/x/y"
    with pytest.raises(GraphCastError, match="Give an http, https, gs or s3 address"):
        remote.https_url("ftp://b/x")


@pytest.mark.parametrize("read", READERS)
@pytest.mark.parametrize("fault", [503, 429, "cut", "corrupt"])
def test_a_passing_fault_is_outlasted(server, read, fault):
    server.faults["a b"] = [fault, fault]
    assert read(f"{server.url}/a%20b.nc") == CONTENT


@pytest.mark.parametrize("read", READERS)
@pytest.mark.parametrize(
    ("fault", "message"),
    [
        (404, "There is no"),
        (403, "Only public"),
        (503, "503"),
        ("cut", "was cut"),
        ("corrupt", "damaged"),
    ],
)
def test_a_lasting_fault_is_named_and_leaves_no_file_and_no_secret(
    server, capfd, read, fault, message
):
    server.faults["a b"] = [fault] * 9
    with pytest.raises(GraphCastError, match=message) as stop:
        read(server.url.replace("//", "//me:secret@") + "/a b.nc?token=secret")
    assert "secret" not in f"{stop.value}{capfd.readouterr()}"
    assert len(server.log) in ([1] if fault in (403, 404) else [3, 4])
    assert not [path for path in (server.folder / "cache").rglob("*") if path.is_file()]
    path, headers = server.last_request
    assert path.endswith("?token=secret")
    assert base64.b64decode(headers["Authorization"].split()[1]) == b"me:secret"


@pytest.mark.parametrize("read", READERS)
def test_a_server_that_stays_silent(monkeypatch, read):
    retry_at_once(monkeypatch, 0)
    monkeypatch.setattr(remote, "SILENCE_SECONDS", 0.05)
    with (
        socket.create_server(("127.0.0.1", 0)) as silent,
        pytest.raises(GraphCastError, match="reached"),
    ):
        read(f"http://127.0.0.1:{silent.getsockname()[1]}/a.nc")


def test_a_copy_is_reused_until_the_file_changes(server):
    url = f"{server.url}/a b.nc"
    first = download(url).stat().st_mtime_ns
    assert download(url).stat().st_mtime_ns == first
    (server.folder / "a b.nc").write_bytes(b"today's")
    assert download(url).read_bytes() == b"today's"


def test_a_copy_that_may_be_cut_is_not_reused(server):
    server.lengths = server.checksums = False
    server.faults["a b"] = ["cut"] * 2
    assert download(f"{server.url}/a b.nc").read_bytes() != CONTENT
    assert download(f"{server.url}/a b.nc").read_bytes() == CONTENT


@pytest.mark.parametrize("part", [slice(0, 7), slice(300, None)])
def test_parts_of_a_file(server, part):
    assert remote.fetch(f"{server.url}/a b.nc", part) == CONTENT[part]
    server.ranges = False
    with pytest.raises(GraphCastError, match="does not send parts"):
        remote.fetch(f"{server.url}/a b.nc", part)


def opened(server):
    return xr.open_zarr(RemoteStore(f"{server.url}/a.zarr"), chunks=None)


@pytest.mark.parametrize(("version", "layout"), [(2, {}), (3, {"shards": (2, 3)})])
def test_a_remote_store_never_turns_a_fault_into_nan(server, version, layout):
    encoding = {"a": {"chunks": (1, 3), **layout}}
    DATA.to_zarr(server.folder / "a.zarr", zarr_format=version, encoding=encoding)
    lazy = pickle.loads(pickle.dumps(opened(server)))
    server.faults["a.zarr/a/"] = [503, "cut"]
    xr.testing.assert_equal(lazy.isel(x=3), DATA.isel(x=3))
    server.faults["a.zarr/a/"] = [503] * 3
    with pytest.raises(GraphCastError, match="503"):
        lazy.isel(x=1).load()


def test_403_means_absent_only_while_the_store_can_be_read(server):
    data, server.absent = DATA.where(DATA.x != 1), 403
    data.to_zarr(server.folder / "a.zarr", zarr_format=2, encoding={"a": {"chunks": (1, 3)}})
    assert not (server.folder / "a.zarr/a/1.0").exists()
    lazy = opened(server)
    xr.testing.assert_equal(lazy.isel(x=[0, 1]), data.isel(x=[0, 1]))
    server.faults["a.zarr"] = [403] * 9
    with pytest.raises(GraphCastError, match="refused"):
        lazy.isel(x=2).load()
