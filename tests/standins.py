"""A loopback server that stands in for the four public ones, with their paths and formats.

    with stand_in(folder) as server:   # sets GRAPHCAST_LITE_*_URL meanwhile
        publish_all(folder)

The weather is the parity input, and the "official" weights are the parity checkpoints.
Paths and GRIB keys are spelled out here, not imported, so that they check the package's.
"""

import base64
import hashlib
import json
import os
import shutil
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from types import SimpleNamespace
from unittest.mock import patch
from urllib.parse import unquote, urlsplit

import numpy as np
import pandas as pd
import xarray as xr

PARITY = Path(__file__).parent / "fixtures" / "parity"
GRAVITY = 9.80665
CYCLE = pd.Timedelta(hours=6)
FOLDERS = {
    "WEIGHTS": "dm_graphcast/graphcast",
    "ERA5": "",
    "IFS": "ecmwf-open-data",
    "GFS": "noaa-gfs-bdp-pds",
}


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_GET(self):
        name = unquote(urlsplit(self.path).path)
        self.server.last_request = self.path, self.headers
        path, fault = self.server.folder / name.lstrip("/"), self.server.next_fault(name)
        if isinstance(fault, int) or not path.is_file():
            self.server.log.append((name, 0))
            return self.answer(fault if isinstance(fault, int) else self.server.absent, b"", {})
        body, status = path.read_bytes(), 200
        md5 = hashlib.md5(body).digest()
        headers = {"ETag": f'"{md5.hex()}"'}
        if self.server.checksums:
            headers["x-goog-hash"] = f"crc32c=AAAAAA==, md5={base64.b64encode(md5).decode()}"
        if self.server.ranges and "Range" in self.headers:
            first, last = self.headers["Range"].removeprefix("bytes=").split("-")
            part = (
                slice(int(first), int(last) + 1 if last else None)
                if first
                else slice(-int(last), None)
            )
            start, stop, _ = part.indices(len(body))
            headers["Content-Range"] = f"bytes {start}-{stop - 1}/{len(body)}"
            body, status = body[part], 206 if start < stop else 416
        if fault == "corrupt":
            body = body[: len(body) // 2].ljust(len(body), b"?")
        self.server.log.append((name, len(body)))
        return self.answer(status, body, headers, cut=fault == "cut")

    def do_HEAD(self):
        """As S3 answers a question about a bucket in another region."""
        self.answer(301, b"", {"x-amz-bucket-region": "eu-north-1"})

    def answer(self, status, body, headers, cut=False):
        self.send_response(status)
        length = {"Content-Length": len(body)} if self.server.lengths else {}
        for key, value in (headers | length).items():
            self.send_header(key, value)
        self.end_headers()
        self.wfile.write(body[: len(body) // 2] if cut else body)
        self.close_connection = cut or not self.server.lengths

    def log_message(self, *_):
        pass


class Server(ThreadingHTTPServer):
    request_queue_size = 64

    def __init__(self, folder):
        super().__init__(("127.0.0.1", 0), Handler)
        self.folder, self.url = Path(folder), f"http://127.0.0.1:{self.server_port}"
        self.checksums = self.ranges = self.lengths = True
        self.absent = 404  # the status for a file that is not there
        self.log = []  # (path, bytes sent)
        self.faults = {}  # part of a path -> what its next requests meet: 503, "cut", "corrupt"
        self.lock = threading.Lock()

    def next_fault(self, name):
        with self.lock:
            due = [faults for part, faults in self.faults.items() if part in name and faults]
            return due[0].pop(0) if due else None

    def handle_error(self, *_):
        """A client may hang up once it has seen the headers."""


@contextmanager
def stand_in(folder):
    """Serve `folder`, and point every base address at it."""
    with Server(folder) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        urls = {
            f"GRAPHCAST_LITE_{key}_URL": f"{server.url}/{path}" for key, path in FOLDERS.items()
        }
        try:
            with patch.dict(os.environ, urls):
                yield server
        finally:
            server.shutdown()


def retry_at_once(monkeypatch, retries=2):
    """Few tries, with no pauses between them."""
    monkeypatch.setattr("graphcast_lite.weather.remote.RETRIES", retries)
    monkeypatch.setattr("graphcast_lite.weather.remote.FIRST_PAUSE", 0.001)
    monkeypatch.setattr("pooch.core.time", SimpleNamespace(sleep=lambda _: None))


def parity_weather(last=None):
    """The parity input's six frames, north to south. `last` moves them to end at that time."""
    raw = xr.load_dataset(PARITY / "input.nc", decode_timedelta=False).squeeze("batch", drop=True)
    times = raw.datetime.values if last is None else pd.date_range(end=last, periods=6, freq=CYCLE)
    weather = raw.drop_vars("datetime").assign_coords(time=times).drop_encoding()
    weather = weather.drop_vars([name for name in weather if "progress" in name])
    return weather.rename(lat="latitude", lon="longitude").sortby("latitude", ascending=False)


def latest_run():
    """Runs appear some 8 hours after their start."""
    return (pd.Timestamp.now("UTC").tz_localize(None) - pd.Timedelta(hours=8)).floor(CYCLE)


def publish_all(folder):
    """Weights, ERA5 around New Year 2022, and IFS and GFS runs up to `latest_run`."""
    recent = parity_weather(latest_run()).isel(time=slice(-4, None))
    publish_weights(folder)
    publish_era5(folder, parity_weather())
    publish_ifs(folder, recent)
    publish_gfs(folder, recent)


def publish_weights(folder):
    bucket = folder / FOLDERS["WEIGHTS"]
    shutil.copytree(PARITY / "stats", bucket / "stats")
    (bucket / "params").mkdir()
    both, output = "precipitation input and output", "precipitation output only"
    for checkpoint, *parts in [
        ("era5", "GraphCast", "ERA5 1979-2017", "0.25", 37, "2to6", both),
        ("era5", "GraphCast_small", "ERA5 1979-2015", "1.0", 13, "2to5", both),
        ("operational", "GraphCast_operational", "ERA5-HRES 1979-2021", "0.25", 13, "2to6", output),
    ]:
        name = "{} - {} - resolution {} - pressure levels {} - mesh {} - {}.npz".format(*parts)
        shutil.copy(PARITY / f"{checkpoint}.npz", bucket / "params" / name)


def publish_era5(folder, weather):
    """WeatherBench 2's store, and ARCO's: hourly, padded, static fields along time."""
    name = "1959-2023_01_10-wb13-6h-1440x721_with_derived_variables.zarr"
    weather.chunk(time=1).to_zarr(folder / "weatherbench2/datasets/era5" / name, zarr_format=2)

    first, last = pd.DatetimeIndex(weather.time.values[[0, -1]])
    hours = pd.date_range(first - pd.Timedelta(hours=5), last, freq="h")
    hourly = weather.reindex(time=hours, method="bfill")
    hourly["total_precipitation"] = (hourly.total_precipitation_6hr / 6).assign_attrs(units="m")
    padded = pd.date_range(first.floor("D") - 8 * CYCLE, last + 12 * CYCLE, freq="h")
    arco = hourly.drop_vars("total_precipitation_6hr").reindex(time=padded)
    for name in ("land_sea_mask", "geopotential_at_surface"):
        filled = pd.date_range(first.floor("D"), last, freq="h")
        arco[name] = weather[name].expand_dims(time=filled).reindex(time=padded)
    arco.attrs = {
        "valid_time_start": f"{first:%Y-%m-%d}",
        "valid_time_stop": f"{first:%Y-%m-%d}",
        "valid_time_stop_era5t": f"{last + 4 * CYCLE:%Y-%m-%d}",  # announced ahead of the data
    }
    # The real store has a chunk an hour; a few together are much quicker to make.
    encoding = {name: {"chunks": (6, *field.shape[1:])} for name, field in arco.items()}
    path = folder / "gcp-public-data-arco-era5/ar/full_37-1h-0p25deg-chunk-1.zarr-v3"
    arco.to_zarr(path, zarr_format=2, encoding=encoding)


# Ours: ecCodes' short name, wgrib2's name and its description of the level.
NAMES = {
    "geopotential": ("gh", "HGT", None),
    "temperature": ("t", "TMP", None),
    "specific_humidity": ("q", "SPFH", None),
    "vertical_velocity": ("w", "VVEL", None),
    "u_component_of_wind": ("u", "UGRD", None),
    "v_component_of_wind": ("v", "VGRD", None),
    "2m_temperature": ("2t", "TMP", "2 m above ground"),
    "10m_u_component_of_wind": ("10u", "UGRD", "10 m above ground"),
    "10m_v_component_of_wind": ("10v", "VGRD", "10 m above ground"),
    "mean_sea_level_pressure": ("msl", "PRMSL", "mean sea level"),
    "land_sea_mask": ("lsm", "LAND", "surface"),
}


def _maps(frame):
    """(short name, wgrib2's name, its level, hPa or None, values), and fields nobody needs."""
    for name, (short, wgrib, surface) in NAMES.items():
        field = frame[name] / GRAVITY if short == "gh" else frame[name]
        if surface:
            yield short, wgrib, surface, None, field
        else:
            for level in field.level.values.tolist():
                yield short, wgrib, f"{level} mb", level, field.sel(level=level)
    yield "r", "RH", "500 mb", 500, xr.full_like(frame["2m_temperature"], 50)
    yield "sp", "PRES", "surface", None, frame["mean_sea_level_pressure"] - 500


def _message(field, run, keys):
    import eccodes

    latitude, longitude = field.latitude.values.tolist(), field.longitude.values.tolist()
    message = eccodes.codes_grib_new_from_samples("regular_ll_sfc_grib2")
    for key, value in {
        "tablesVersion": 32,
        "localTablesVersion": 1,
        "dataDate": int(f"{run:%Y%m%d}"),
        "dataTime": 100 * run.hour,
        "Nj": len(latitude),
        "Ni": len(longitude),
        "latitudeOfFirstGridPointInDegrees": latitude[0],
        "latitudeOfLastGridPointInDegrees": latitude[-1],
        "longitudeOfFirstGridPointInDegrees": longitude[0],
        "longitudeOfLastGridPointInDegrees": longitude[-1],
        "jDirectionIncrementInDegrees": latitude[0] - latitude[1],
        "iDirectionIncrementInDegrees": longitude[1] - longitude[0],
        **keys,
        "bitsPerValue": 24,
    }.items():
        eccodes.codes_set(message, key, value)
    values = field.transpose("latitude", "longitude").values
    eccodes.codes_set_values(message, values.astype(float).ravel())
    if keys["centre"] == "ecmf":
        eccodes.codes_set(message, "packingType", "grid_ccsds")
    content = eccodes.codes_get_message(message)
    eccodes.codes_release(message)
    return content


def _level_keys(level):
    return {} if level is None else {"typeOfLevel": "isobaricInhPa", "level": level}


def _total(number, hours, step=6):
    keys = {"productDefinitionTemplateNumber": 8, "parameterCategory": 1, "parameterNumber": number}
    return {**keys, "stepType": "accum", "stepRange": f"{step - hours}-{step}"}


def _store(path, index_path, records):
    """`records`: messages, each with a function from its number, offset and length to its line."""
    offsets = np.cumsum([0, *(len(message) for message, _ in records)]).tolist()
    lines = [line(i + 1, offsets[i], len(message)) for i, (message, line) in enumerate(records)]
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(b"".join(message for message, _ in records))
    index_path.write_text("\n".join(lines) + "\n")


def publish_ifs(folder, weather):
    """For each frame, step 0 of its run and step 6 of the run before. Longitude starts at 180."""

    def record(run, step, short, level, field, keys):
        entry = {"domain": "g", "date": f"{run:%Y%m%d}", "time": f"{run:%H%M}", "step": str(step)}
        entry |= {"levtype": "pl", "levelist": str(level)} if level else {"levtype": "sfc"}
        return _message(field, run, {"centre": "ecmf", **keys}), lambda _, at, size: json.dumps(
            {**entry, "param": short, "_offset": at, "_length": size}
        )

    def store(run, step, records):
        stream = "oper" if run.hour in (0, 12) or run >= pd.Timestamp("2026-05-12") else "scda"
        name = f"{run:%Y%m%d/%H}z/ifs/0p25/{stream}/{run:%Y%m%d%H}0000-{step}h-{stream}-fc.grib2"
        path = folder / FOLDERS["IFS"] / name
        _store(path, path.with_suffix(".index"), records)

    weather = weather.roll(longitude=weather.sizes["longitude"] // 2, roll_coords=True)
    for run in weather.indexes["time"]:
        frame = weather.sel(time=run)
        rain = frame.total_precipitation_6hr
        analysis = [
            record(run, 0, short, level, field, {**_level_keys(level), "shortName": short})
            for short, _, _, level, field in _maps(frame)
        ]
        store(run, 0, [*analysis, record(run, 0, "tp", None, 0 * rain, _total(193, 0, 0))])
        store(run - CYCLE, 6, [record(run - CYCLE, 6, "tp", None, rain, _total(193, 6))])


def publish_gfs(folder, weather, rare_levels=(850,), v17_since=pd.Timestamp.max):
    """As `publish_ifs`. `rare_levels` go in the pgrb2b file, as 125 hPa and others really do."""

    def record(run, description, field, keys):
        message = _message(field, run, {"centre": "kwbc", **keys})
        return message, lambda number, at, _: f"{number}:{at}:d={run:%Y%m%d%H}:{description}:"

    def store(run, kind, step, records):
        atmos = "atmos/" if run >= pd.Timestamp("2021-03-23") else ""
        name = f"gfs.{run:%Y%m%d/%H}/{atmos}gfs.t{run:%H}z.{kind}.0p25.f{step:03d}"
        if run >= v17_since:
            kind = {"pgrb2": "pres_a", "pgrb2b": "pres_b"}[kind]
            name = f"gfs.{run:%Y%m%d/%H}/products/atmos/grib2/0p25/"
            name += f"gfs.t{run:%H}z.{kind}.0p25.f{step:03d}.grib2"
        path = folder / FOLDERS["GFS"] / name
        _store(path, path.with_name(f"{path.name}.idx"), records)

    for run in weather.indexes["time"]:
        frame = weather.sel(time=run)
        files = {"pgrb2": [], "pgrb2b": []}
        for short, wgrib, surface, level, field in _maps(frame):
            keys = {**_level_keys(level), "shortName": short}
            if short == "msl":
                keys = {"typeOfLevel": "meanSea", "parameterCategory": 3, "parameterNumber": 1}
            kind = "pgrb2b" if level in rare_levels else "pgrb2"
            files[kind].append(record(run, f"{wgrib}:{surface}:anl", field, keys))
        for kind, records in files.items():
            store(run, kind, 0, records)
        rain, before = 1000 * frame.total_precipitation_6hr, run - CYCLE
        shorter = record(before, "APCP:surface:3-6 hour acc fcst", rain / 2, _total(8, 3))
        whole = record(before, "APCP:surface:0-6 hour acc fcst", rain, _total(8, 6))
        store(before, "pgrb2", 6, [whole, shorter, whole])


def save_as_cds_downloads(folder, weather):
    """Pressure levels, single levels and hourly precipitation, named as the CDS names them."""
    short = {name: names[0] for name, names in NAMES.items()} | {"geopotential": "z"}
    short |= {
        "2m_temperature": "t2m",
        "10m_u_component_of_wind": "u10",
        "10m_v_component_of_wind": "v10",
    }
    data = weather[list(short)].rename(short).sortby("level", ascending=False)
    data = data.rename(time="valid_time", level="pressure_level")
    hours = pd.date_range(end=weather.time.values[-1], periods=6 * weather.time.size, freq="h")
    rain = weather.total_precipitation_6hr.reindex(time=hours, method="bfill") / 6
    folder.mkdir()
    data[list("ztqwuv")].to_netcdf(folder / "pressure_levels.nc")
    data.drop_dims("pressure_level").to_netcdf(folder / "stepType-instant.nc")
    rain.rename("tp").rename(time="valid_time").to_netcdf(folder / "stepType-accum.nc")
