import jax
import numpy as np
import pytest

from graphcast_lite import geometry
from graphcast_lite.model.graph_cache import laid_out_graph
from graphcast_lite.network import Architecture, Schedule
from tests.model import tiny


def graph(schedule=Schedule(32), precision="bfloat16", shift=0, **settings):  # noqa: B008
    latitude, longitude = tiny.GRID
    architecture = Architecture(mesh_size=1, **settings)
    arguments = architecture, schedule, precision, tuple(latitude), tuple(longitude + shift)
    return laid_out_graph.__wrapped__(*arguments)


def assert_same(ours, expected):
    assert jax.tree.structure(ours) == jax.tree.structure(expected)
    jax.tree.map(lambda *pair: np.testing.assert_array_equal(*pair, strict=True), ours, expected)


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.setenv("GRAPHCAST_LITE_CACHE", str(tmp_path))
    return tmp_path / "graphs"


@pytest.mark.parametrize("schedule", [Schedule(32), Schedule(gradient=False, cpu=True)])
def test_the_second_process_reads_the_same_graph(folder, monkeypatch, schedule):
    built = graph(schedule)
    monkeypatch.setattr(geometry, "build_graph", lambda *_: pytest.fail("built it again"))
    assert_same(graph(schedule), built)


def test_each_setting_that_changes_the_graph_has_its_own_file(folder):
    changes = [{}, {"shift": 1e-9}, {"precision": "float32"}, {"schedule": Schedule()}]
    changes += [{"mesh_levels": (1,)}, {"radius_query_fraction_edge_length": 0.7}]
    for change in [*changes, {"latent_size": 8}]:
        graph(**change)
    assert len(list(folder.iterdir())) == len(changes)


@pytest.mark.parametrize(
    "damage", [lambda b: b"", lambda b: b[: len(b) // 2], lambda b: b[:300] + b"damage" + b[306:]]
)
def test_a_damaged_file_is_made_again(folder, damage):
    built = graph()
    (file,) = folder.iterdir()
    file.write_bytes(damage(file.read_bytes()))
    assert_same(graph(), built)


def test_a_cache_that_cannot_be_written_is_done_without(folder):
    folder.write_text("not a folder")
    assert len(graph().grid_nodes) == 7 * 12
