import itertools
import pickle

import numpy as np
import pytest
import xarray as xr
from hypothesis import given, settings
from hypothesis import strategies as st

from graphcast_lite.errors import GraphCastError
from graphcast_lite.weather import lazy, open_weather
from tests.weather.made_weather import save, times, weather

DATA = weather("t", "msl")


def packing(array):
    low, high = float(array.min()), float(array.max())
    scale, offset = (high - low) / 65000, (high + low) / 2
    return {"dtype": "int16", "scale_factor": scale, "add_offset": offset, "_FillValue": -32767}


def test_files_split_every_way_read_as_one(tmp_path):
    for i in range(3):
        save(DATA[["msl"]].isel(time=i), tmp_path / f"surface{i}.nc")
        for level in (0, 1):
            save(DATA[["t"]].isel(time=[i], level=level), tmp_path / f"t{2 - i}{level}.nc")
    whole = open_weather(DATA)
    for inputs in (tmp_path, f"{tmp_path}/*.nc", tmp_path.glob("*"), [tmp_path, tmp_path, DATA]):
        xr.testing.assert_equal(open_weather(inputs), whole)


def test_packed_files_survive_merging_and_saving(tmp_path):
    data = DATA[["t"]] + xr.DataArray([0, 0, 60], dims="time")
    for name, part in (("a", data.isel(time=[0, 1])), ("b", data.isel(time=[1, 2]))):
        encoding = {"t": packing(part.t)}
        save(part, tmp_path / f"{name}.nc", format="NETCDF3_64BIT", encoding=encoding)
    saved = xr.load_dataset(save(open_weather(tmp_path), tmp_path / "both.nc"))
    np.testing.assert_allclose(saved.temperature, data.t, atol=1e-3)


def test_final_era5_wins_and_preliminary_fills():
    final, preliminary = DATA.where(DATA.time < DATA.time[2]), DATA.where(DATA.time > DATA.time[0])
    both = xr.concat([preliminary + 5, final], "expver").assign_coords(expver=[5, 1])
    files = [(preliminary + 5).assign_coords(expver="0005"), final.assign_coords(expver="0001")]
    for inputs in (both.transpose("time", ...), files):
        read = open_weather(inputs)
        assert "expver" not in read.variables
        np.testing.assert_allclose(read.temperature, DATA.t + xr.DataArray([0, 0, 5], dims="time"))


def test_static_fields_collapse_and_the_two_z_are_told_apart():
    ground = weather("z", level=[500]).isel(level=0, time=0, drop=True) - 34_000
    surface = ground.assign(lsm=ground.z * 0 + 1).expand_dims(time=times(2, first="1979-01-01"))
    read = open_weather([surface, weather("z")])
    xr.testing.assert_equal(read.geopotential_at_surface, ground.z)
    np.testing.assert_array_equal(read.geopotential, weather("z").z)
    assert read.land_sea_mask.dims == ("latitude", "longitude")
    np.testing.assert_array_equal(read.time, times())


def test_a_changing_z_without_a_level_is_not_taken_for_the_ground():
    data = weather("z", time=times(40)).isel(level=0, drop=True)
    read = open_weather(data)
    assert list(read) == ["z"]
    np.testing.assert_array_equal(read.z, data.z)


def test_no_variable_gains_values():
    read = open_weather([weather("t", level=[500], time=times(2)), weather("w", level=[550])])
    np.testing.assert_array_equal(read.temperature[..., 0, 0].notnull(), [[1, 0], [1, 0], [0, 0]])
    np.testing.assert_array_equal(read.vertical_velocity[..., 0, 0].notnull(), [[0, 1]] * 3)


def test_files_that_disagree_are_named(tmp_path):
    save(DATA, tmp_path / "era5.nc")
    save(DATA + 3, tmp_path / "gfs.nc")
    with pytest.raises(GraphCastError, match=r"era5.nc and .*gfs.nc hold different .* 2022-01-01"):
        open_weather(tmp_path).load()


def test_instants_beat_means():
    means = DATA + 3
    means.t.attrs = means.msl.attrs = {"cell_methods": "area: time: mean"}
    xr.testing.assert_identical(
        open_weather([means, DATA]).temperature, open_weather(DATA).temperature
    )


def test_members_from_an_axis_or_from_files():
    members = [(DATA[["t"]] + number).assign_coords(number=number) for number in (4, 2)]
    for inputs in (members, [xr.concat(members, "number")]):
        read = open_weather([*inputs, DATA[["msl"]]])
        assert read.temperature.dims[0] == "number"
        assert "number" not in read.mean_sea_level_pressure.dims
        np.testing.assert_array_equal(read.temperature.sel(number=4), DATA.t + 4)


def test_a_finer_file_is_brought_to_the_main_grid():
    fine = weather("msl", latitude=np.arange(-90, 91, 10.0), longitude=np.arange(0, 360, 10.0))
    xr.testing.assert_equal(open_weather([fine, DATA[["t"]]]), open_weather(DATA))


def test_a_coarse_forecast_merges_with_the_fine_data_that_started_it():
    fine = {"latitude": np.arange(-90, 91, 10.0), "longitude": np.arange(0, 360, 10.0)}
    read = open_weather([weather("t", "msl", "x", time=times(1), **fine), DATA.isel(time=[1, 2])])
    xr.testing.assert_equal(read.temperature, DATA.t)


def test_different_regions_are_not_merged():
    with pytest.raises(GraphCastError, match="grids that cannot be merged"):
        open_weather([DATA.isel(latitude=[0, 1]), DATA.isel(latitude=[4, 5])])


def test_the_result_behaves_like_any_dataset(tmp_path):
    read = open_weather(save(DATA, tmp_path / "a.nc"))
    xr.testing.assert_identical(open_weather(read), read)
    for twin in (pickle.loads(pickle.dumps(read)), read.chunk(time=1), read.copy(deep=True)):
        xr.testing.assert_equal(open_weather(twin), open_weather(DATA))
    later = read.assign_coords(time=times(first="2023-01-01"))
    np.testing.assert_array_equal(open_weather(later).temperature.sel(time="2023"), DATA.t)
    read["temperature"][0] = 200
    assert open_weather(read).temperature[0].max() == 200
    read.close()
    save(DATA + 1, tmp_path / "a.nc")


def test_reading_never_shares_memory_with_the_users_data():
    data = DATA.copy(deep=True)
    open_weather(data).temperature.values[:] = 0
    xr.testing.assert_identical(data, DATA)


def positions(size):
    index = st.integers(-size, size - 1)
    return (
        index
        | st.lists(index, min_size=1, max_size=4)
        | st.slices(size).filter(lambda part: range(size)[part] or (part.step or 1) > 0)
    )


@pytest.fixture(scope="module")
def chunked(tmp_path_factory):
    data = weather("t", time=times(7), level=[400, 500, 600])
    stored = data.isel(level=[2, 0, 1], latitude=slice(None, None, -1)).roll(
        longitude=5, roll_coords=True
    )
    folder = tmp_path_factory.mktemp("chunked")
    save(stored.isel(time=slice(2)), folder / "a.nc")
    save(
        stored.isel(time=slice(2, 7)), folder / "b.nc", encoding={"t": {"chunksizes": (3, 1, 7, 6)}}
    )
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(lazy, "_BATCH_POINTS", 2 * 84)
        return data.t, open_weather(folder).temperature


@settings(derandomize=True, deadline=None, max_examples=40, database=None)
@given(st.tuples(positions(7), positions(3), positions(7), positions(12)))
def test_any_selection_equals_that_of_the_array(chunked, key):
    expected, read = chunked
    np.testing.assert_array_equal(read.variable[key].values, expected.variable[key].values)


def test_a_difference_at_one_point_is_refused_in_any_order(tmp_path):
    other = DATA.copy(deep=True)
    other.t[1, 0, 3, 4] += 0.01
    packed = save(DATA, tmp_path / "packed.nc", encoding={"t": packing(DATA.t)})
    for inputs in itertools.permutations([packed, DATA, other]):
        with pytest.raises(GraphCastError, match="values of temperature at 2022-01-01T06"):
            open_weather(inputs).load()


def test_the_finest_packing_wins_in_any_order(tmp_path):
    def packed(name, step):
        encoding = {"dtype": "int16", "scale_factor": step, "add_offset": 250, "_FillValue": -1000}
        return save(DATA, tmp_path / name, encoding={"t": encoding})

    files = packed("a.nc", 0.5), packed("b.nc", 0.01), packed("c.nc", 0.1)
    for inputs in itertools.permutations(files):
        xr.testing.assert_equal(open_weather(inputs), open_weather(files[1]))


def test_static_fields_must_agree_too():
    mask = xr.zeros_like(DATA.msl).rename("lsm")
    for inputs in itertools.permutations([mask, mask, mask[0].drop_vars("time") + 1]):
        with pytest.raises(GraphCastError, match="different values of land_sea_mask"):
            open_weather(inputs).load()
    for inputs in itertools.permutations([mask[:1], mask[1:] + 1]):
        assert open_weather(inputs).land_sea_mask.max() == 0


def test_a_control_without_a_number_is_member_0():
    members = [(DATA[["t"]] + number).assign_coords(number=number) for number in (1, 2)]
    read = open_weather([*members, DATA[["t"]]]).temperature
    np.testing.assert_allclose((read - DATA.t).mean(DATA.t.dims), [0, 1, 2], atol=1e-4)
