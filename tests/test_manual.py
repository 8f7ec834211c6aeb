"""The manual is true: its examples run, its links lead somewhere, and its reference is complete."""

import inspect
import re
import shlex
import shutil
import tomllib
from functools import cache
from importlib import import_module
from pathlib import Path
from urllib.parse import unquote, urlsplit

import numpy as np
import pandas as pd
import pytest
import typer
from markdown_it import MarkdownIt

import graphcast_lite as gl
from graphcast_lite.cli.app import app
from tests import standins

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
FOLDERS = (".", "benchmarks", "data", "docs", "meshes", "notebooks", "tests/fixtures")
MARKDOWN = sorted(path for folder in FOLDERS for path in (ROOT / folder).glob("*.md"))
REFERENCE = (ROOT / "docs/reference.md").read_text(encoding="utf-8")

# Every example runs, but for the command lines that hold one of these.
SKIPPED = (
    "pip install",
    "python benchmarks/",
    "graphcast-lite benchmark",  # takes minutes, and has its own tests
    "pytest -m slow",
    "srun ",
    "--resolution 1.5",  # three years of ERA5
    "era5_msl.zarr",  # real files, which are not ours to distribute
    "inspect ifs.grib",  # shows the output for a real file
)


def each(paths):
    return pytest.mark.parametrize("page", paths, ids=lambda path: str(path.relative_to(ROOT)))


def tokens(page):
    return MarkdownIt().enable("table").parse(page.read_text(encoding="utf-8"))


def blocks(page):
    return [token for token in tokens(page) if token.type in ("fence", "code_block")]


def command_lines(block):
    lines = block.content.replace("\\\n", " ").splitlines()
    if block.info == "console":
        lines = [line.removeprefix("$ ") for line in lines if line.startswith("$ ")]
    return [line for line in lines if not any(part in line for part in SKIPPED)]


def shell_words(line):
    """Split as a shell does it, with globs expanded in the current folder."""
    return [
        match
        for word in shlex.split(line, comments=True)
        for match in ("*" in word and sorted(map(str, Path().glob(word)))) or [word]
    ]


@pytest.fixture(scope="module")
def belongings(tmp_path_factory, parity):
    """The files that the manual takes its reader to have, with the servers standing in."""
    served, folder = tmp_path_factory.mktemp("served"), tmp_path_factory.mktemp("belongings")
    times = pd.date_range("2021-12-31", periods=64, freq="6h")
    weather = standins.parity_weather().isel(time=np.arange(len(times)) % 6)
    weather = weather.assign_coords(time=times)
    standins.save_as_cds_downloads(folder / "downloads", weather)
    sea = weather["2m_temperature"].where(weather.land_sea_mask < 0.5).clip(272, 305)
    weather[["geopotential_at_surface"]].assign(sst=sea).to_netcdf(folder / "downloads/more.nc")
    shutil.copy(parity / "era5.npz", folder / "checkpoint.npz")
    shutil.copytree(parity / "stats", folder / "stats")
    sites = "name,latitude,longitude\nOslo,59.91,10.75\nBergen,60.39,5.32\nTromsø,69.65,18.96\n"
    (folder / "sites.csv").write_text(sites, "utf-8")

    standins.publish_all(served)
    with standins.stand_in(served), pytest.MonkeyPatch.context() as patch:
        patch.setenv("GRAPHCAST_LITE_CACHE", str(tmp_path_factory.mktemp("cache")))
        yield folder


@pytest.fixture
def brief_training(monkeypatch):
    """As if `--set updates=2` followed every `train`."""
    train = gl.train

    def briefly(*arguments, set=None, **options):
        shorter = set | {"updates": 2} if isinstance(set, dict) else [*(set or ()), "updates=2"]
        return train(*arguments, set=shorter, **options)

    monkeypatch.setattr("graphcast_lite.training.train", briefly)


@pytest.mark.slow
@pytest.mark.filterwarnings("error::UserWarning", "error::FutureWarning", "error::RuntimeWarning")
@each([page for page in PAGES if any(block.info != "text" for block in blocks(page))])
def test_the_examples_run_in_order(
    page, belongings, brief_training, command, tmp_path, monkeypatch
):
    from graphcast_lite.training.config.parsing import read_config

    monkeypatch.chdir(shutil.copytree(belongings, tmp_path / "home"))
    names = {}
    for block in blocks(page):
        if block.info == "python":
            assert "://" not in block.content, "an example may not reach the network"
            padded = "\n" * (block.map[0] + 1) + block.content  # so a traceback shows the page
            exec(compile(padded, page, "exec"), names)
        elif block.info == "toml":
            read_config(tomllib.loads(block.content))
        elif block.info in ("sh", "console"):
            for line in command_lines(block):
                if words := shell_words(line):
                    assert words[0] == "graphcast-lite" and "://" not in line, f"skip {line}?"
                    status, printed = command(*words[1:])
                    assert status == 0, f"{line}\n{printed}"


@each(PAGES)
def test_every_block_names_its_language(page):
    """Or its examples would go untested."""
    known = ("sh", "console", "python", "toml", "text")
    assert not [block.content for block in blocks(page) if block.info not in known]


@cache
def anchors(page):
    """As GitHub makes them from the headings."""
    parsed = tokens(page)
    titles = [parsed[i + 1].content for i, t in enumerate(parsed) if t.type == "heading_open"]
    return {re.sub(r"[^\w\- ]", "", title.lower()).replace(" ", "-") for title in titles}


def leads_somewhere(page, link):
    address = urlsplit(unquote(link))
    if address.scheme:
        return True
    target = page.parent / address.path if address.path else page
    return target.exists() and (not address.fragment or address.fragment in anchors(target))


@each(MARKDOWN)
def test_relative_links_and_anchors_resolve(page):
    inline = [child for token in tokens(page) for child in token.children or ()]
    links = filter(None, (child.attrGet("href") or child.attrGet("src") for child in inline))
    assert not [link for link in links if not leads_somewhere(page, link)]


def test_the_reference_has_every_command_with_its_options():
    usages = dict(re.findall(r"^graphcast-lite (\w+)(.*(?:\n    .*)*)", REFERENCE, re.MULTILINE))
    commands = typer.main.get_command(app).commands
    assert usages.keys() == commands.keys()
    for name, program in commands.items():
        options = {min(p.opts, key=len) for p in program.params if p.opts[0].startswith("-")}
        assert set(re.findall(r"(?<=[ \[])--?[a-z][a-z-]*", usages[name])) == options, name
        assert not [word for word in (name, *options) if f"`{word}`" not in REFERENCE]


@pytest.mark.parametrize("package", ["", ".plots", ".network", ".verification"])
def test_the_reference_has_every_public_name(package):
    names = import_module(f"graphcast_lite{package}").__all__
    assert not [name for name in names if not re.search(rf"[`.]{name}[`(]", REFERENCE)]


def test_the_reference_has_every_keyword():
    methods = [getattr(gl.Model, name) for name in ("forecast", "rollout", "save", "export")]
    for function in filter(inspect.isfunction, [*(getattr(gl, n) for n in gl.__all__), *methods]):
        stated = re.search(rf"`{function.__name__}\((.*?)\)`", REFERENCE)[1]
        parameters = [name for name in inspect.signature(function).parameters if name != "self"]
        assert re.findall(r"\w+", stated) == parameters


def test_the_reference_has_every_environment_variable():
    from graphcast_lite.weather.remote import SERVERS

    source = "".join(path.read_text("utf-8") for path in ROOT.glob("graphcast_lite/**/*.py"))
    names = set(re.findall(r'environ(?:\.get\(|\[)"(\w+)"', source))
    names |= {f"GRAPHCAST_LITE_{server}_URL" for server in SERVERS}
    assert "GRAPHCAST_LITE_CACHE" in names
    assert not [name for name in names if f"`{name}`" not in REFERENCE]
