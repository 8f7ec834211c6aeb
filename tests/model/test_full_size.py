"""The official sizes, with random weights."""

from dataclasses import replace
from types import SimpleNamespace

import jax
import numpy as np
import pytest

import graphcast_lite as gl
from graphcast_lite.benchmarking.sizes import SIZES, random_model, random_weather
from graphcast_lite.byte_sizes import parse_size
from graphcast_lite.model.formats.deepmind import export_weights
from graphcast_lite.model.step import Forcings, Stepper
from graphcast_lite.network import Architecture
from graphcast_lite.runtime.memory import choose_schedule

GPU = SimpleNamespace(platform="gpu")
NODES = 721 * 1440


@pytest.fixture(scope="module")
def full():
    return random_model(SIZES["full"])


@pytest.mark.slow
@pytest.mark.parametrize(("platform", "memory"), [("cuda", "6GB"), ("tpu", "32GB")])
def test_the_full_step_lowers(full, platform, memory):
    weights = export_weights(full.params, full.architecture).values()
    assert (len(full.task.inputs) + 3, sum(w.size for w in weights)) == (474, 36_348_131)
    schedule = choose_schedule(full.stepper().job(NODES), GPU, memory)
    stepper, static_inputs = full.stepper(schedule), full.static_inputs(schedule)
    frame = jax.ShapeDtypeStruct((227, 721, 1440), np.float32)
    embedded = jax.eval_shape(stepper.embed, full.params, static_inputs)
    forcings = Forcings(np.zeros((3, 5), np.float32), {})
    exported = jax.export.export(jax.jit(stepper.step), platforms=[platform])(
        full.params, static_inputs, [frame, frame], forcings, None, embedded
    )
    assert exported.platforms == (platform,)
    assert exported.out_avals[0].shape == frame.shape
    assert len(exported.mlir_module_serialized) < 2**20  # no graph or weights are compiled in


@pytest.mark.slow
def test_the_one_degree_model_runs():
    model = random_model(SIZES["small"])
    weather = random_weather(model)
    change = model.forecast(weather, "6h").temperature.values[0, 0] - weather.temperature.values[-1]
    assert change.shape == (13, 181, 360)
    assert 0.01 < change.std() < 1


@pytest.fixture(scope="module")
def stepper(parity_model):
    levels = {"levels": SIZES["full"].levels}
    task = type(parity_model.task)(**parity_model.task.model_dump() | levels)
    return Stepper(task, Architecture())


def test_less_memory_gives_a_leaner_schedule(stepper):
    roomy, tight = (choose_schedule(stepper.job(NODES), GPU, size) for size in ("80GB", "4.5GB"))
    assert (roomy.chunk_rows, roomy.keep_link_terms) == (None, True)
    assert (tight.chunk_rows is None, tight.keep_link_terms) == (False, False)
    assert choose_schedule(stepper.job(NODES, steps=1), GPU, "17GB").recompute_layers
    roomy, tight = (choose_schedule(stepper.job(NODES, 12), GPU, size) for size in ("80GB", "37GB"))
    assert (roomy.recompute_steps, roomy.offload_steps, tight.offload_steps) == (True, False, True)


def test_an_ensemble_trains_on_one_card_at_full_size(stepper):
    job = replace(stepper.job(NODES, steps=4), members=2)
    assert choose_schedule(job, GPU, "60GB").recompute_steps  # the members then take turns


@pytest.mark.parametrize(("gigabytes", "keeps"), [(12, False), (24, True)])
def test_a_cpu_leaves_room_for_input_and_output(stepper, monkeypatch, gigabytes, keeps):
    monkeypatch.setattr("graphcast_lite.runtime.devices.main_memory", lambda: gigabytes * 2**30)
    assert choose_schedule(stepper.job(NODES), jax.devices("cpu")[0]).keep_link_terms == keeps


def test_what_cannot_fit_is_refused_with_the_size_needed(stepper):
    with pytest.raises(
        gl.GraphCastError, match=r"needs 4\.\d GiB of GPU memory, and the limit is 4\.0"
    ):
        choose_schedule(stepper.job(NODES), GPU, "4GB")


@pytest.mark.parametrize(
    ("text", "size"), [("8GB", 2**33), ("0.5 gib", 2**29), ("512M", 2**29), (1e3, 1000)]
)
def test_sizes(text, size):
    assert parse_size(text) == size
