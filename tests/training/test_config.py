import tomllib
from pathlib import Path

import pytest

from graphcast_lite import GraphCastError
from graphcast_lite.training.config.parsing import _keys, format_config, read_config
from graphcast_lite.training.config.settings import Config, Stage
from graphcast_lite.training.config.stages import scale, total_updates, update_settings

ROOT = Path(__file__).parents[2]


@pytest.mark.parametrize("source", sorted(ROOT.glob("data/configs/*.toml")))
def test_shipped_configs_read_and_write_back(source):
    config = read_config(source)
    assert read_config(tomllib.loads(format_config(config))).model_dump() == config.model_dump()


def test_every_setting_is_documented():
    page = (ROOT / "docs/training.md").read_text()
    keys = [*_keys(Config), *Stage.model_fields]
    tables = {key.split(".")[0] for key in keys if "." in key}
    ours = [key for key in keys if key not in tables and not key.startswith("model.")]
    assert [key for key in ours if f"`{key}`" not in page] == []


@pytest.mark.parametrize(
    ("wrong", "right"),
    [
        ("update=3", "updates"),
        ("model.latent=8", "model.latent_size"),
        ("latent_size=8", "model.latent_size"),
        ("optimiser.clip=1", "optimizer"),
        ("learning_rate=1", "stages.0.learning_rate"),
        ("stages.1.warm_up=1", "stages.1.warmup"),
        ("data.level=500", "data.levels"),
    ],
)
def test_a_misspelt_key_names_the_nearest(wrong, right):
    with pytest.raises(GraphCastError, match=rf"Did you mean {right}\?"):
        read_config(None, wrong)


def test_overrides_as_a_shell_delivers_them():
    texts = "data.variables=t2m,Z data.levels=500 data.end=2020-01-02T06 validation.lead=1d"
    texts += " data.add=[sst] data.start=2020 name=2024 stages.1.steps=3 loss_weights.msl=2"
    config = read_config("laptop", [*texts.split(), "augment.rotate=true"])
    assert config.data.variables == ("2m_temperature", "geopotential")
    assert (config.data.levels, config.data.add) == ((500,), ("sea_surface_temperature",))
    assert (config.data.start, config.data.end) == ("2020-01-01T00:00", "2020-01-02T06:00")
    assert (config.validation.lead, config.stages[1].steps, config.name) == ("24h", 3, "2024")
    assert config.loss_weights == {"mean_sea_level_pressure": 2}
    assert config.augment.rotate


def test_a_stage_can_be_changed_without_a_config():
    config = read_config(None, {"stages.0.learning_rate": 0.5})
    assert [stage.learning_rate == 0.5 for stage in config.stages] == [True, False]


@pytest.mark.parametrize(
    ("override", "message"),
    [
        ("updates", "key=value"),
        ("updates=-1", "updates = -1"),
        ("batch_size=many", "batch_size = 'many'"),
        ("stages.7.steps=2", "Stages count from 0"),
        ("stages=[{steps=2}]", "stages.0.updates is missing"),
        ("stages={updates=2}", r"\[\[stages\]\]"),
        ("data.end=01/02/2020", "data.end: Cannot read the time"),
        ("validation.lead=3", "validation.lead: Cannot read"),
        ("optimizer.clip=nan", "optimizer.clip"),
        ("data.grid=fine", "data.grid = 'fine'.*'data'"),
        ("stages.0.loss=rmse", "stages.0.loss: choose mse, mae, huber, spectral, crps"),
        ("members=1", "members = 1"),
        ("checkpoint_every=soon", "checkpoint_every"),
        (["data.start=2021", "data.end=2020"], "data.end is before data.start"),
    ],
)
def test_bad_values(override, message):
    with pytest.raises(GraphCastError, match=message):
        read_config(None, override)


def test_files_as_people_save_them(tmp_path):
    path, text = tmp_path / "a.toml", "seed = 4\r\n[data]\r\nend = 2020-01-02\r\n"
    path.write_bytes(text.encode("utf-8-sig"))
    assert (read_config(path).seed, read_config(path).data.end) == (4, "2020-01-02T00:00")
    for content, message in ((text.encode("utf-16"), "UTF-8"), (b"seed: 4", "TOML.*line 1")):
        path.write_bytes(content)
        with pytest.raises(GraphCastError, match=message):
            read_config(path)
    with pytest.raises(GraphCastError, match=r"presets .*laptop"):
        read_config("labtop")


@pytest.mark.parametrize("preset", ["paper", "paper-small"])
def test_the_papers_curriculum(preset):
    stages = read_config(preset).stages
    expected = {0: (1, 1e-6), 999: (1, 1e-3), 150_500: (1, 5e-4), 299_999: (1, 0)}
    expected |= {300_999: (2, 3e-7), 301_000: (3, 3e-7), 310_999: (12, 3e-7)}
    for update, values in expected.items():
        assert update_settings(stages, update)[1:] == pytest.approx(values, abs=1e-12)


@pytest.mark.parametrize("updates", [0, 1, 7, 311, 10**6])
def test_scaling_keeps_proportions_and_hits_the_total(updates):
    stages = scale(read_config("paper").stages, updates)
    assert total_updates(stages) == updates
    assert stages[1].updates == pytest.approx(updates * 11 / 311, abs=1)
    assert stages[0].warmup == pytest.approx(updates / 311, abs=1)
