"""The reference pages name all that there is, and nothing that is not."""

import re
import sqlite3
import tomllib

import pytest
import typer
from pydantic import BaseModel

import flids
from benchmarks.harness.programs import make_site
from edge_servers import examples
from edge_servers.detection.features import VERSION
from edge_servers.labels import hindsight, history, notebook
from flids.cli import app
from flids.cli.experiment_options import OPTIONS
from flids_core.site.settings import EdgeSettings, Settings
from ryu_apps.store import MIGRATIONS, Store
from tests.pages import ROOT, blocks, page, section


def commands(command, name="flids"):
    if not hasattr(command, "commands"):
        yield name, command
    for word, below in getattr(command, "commands", {}).items():
        yield from commands(below, f"{name} {word}")


COMMANDS = dict(commands(typer.main.get_command(app)))
SYNOPSES = re.findall(r"`(flids [a-z-]+(?: [a-z]+)?)([^`]*)`(?=[^|\n]*\|)", page("commands.md"))
TABLES = {
    name: field.annotation
    for name, field in Settings.model_fields.items()
    if isinstance(field.default, BaseModel)
} | {"edges.NAME": EdgeSettings}
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
READERS_FILES = {
    "xmas.py",
    "small.py",
    "campus.py",
    "momentum.py",
    "my_cnn.py",
    "second_chance.py",
    "strategy.py",
}
"""Python files that the docs have the reader write, or that a site holds."""


def test_every_command_is_listed_and_no_other():
    assert {name for name, _ in SYNOPSES} == COMMANDS.keys()


@pytest.mark.parametrize("name", COMMANDS)
def test_every_option_is_listed_with_its_default(name):
    text = " ".join(rest for listed, rest in SYNOPSES if listed == name)
    options = {
        one.opts[0]: one.default
        for one in COMMANDS[name].params
        if one.param_type_name == "option" and not one.hidden and one.opts != ["--json"]
    }
    if name == "flids compare":
        shared = {"--label", "--ignore", *("--" + one.replace("_", "-") for one in OPTIONS)}
        assert shared <= options.keys() & {one.opts[0] for one in COMMANDS["flids evaluate"].params}
        options = {option: options[option] for option in options.keys() - shared}
    assert set(re.findall(r"--[a-z-]+", text)) == options.keys()
    for option, default in options.items():
        assert default is None or default is False or f"{option} {default}]" in text


def test_every_public_name_is_listed():
    assert set(re.findall(r"`(\w+)`", section("commands.md", "Python"))) == {
        "flids",
        *flids.__all__,
    }


@pytest.mark.parametrize("table", TABLES)
def test_every_setting_is_listed_with_its_default(table):
    rows = re.findall(r"^\| `(\w+)` \| (.*?) \|", section("settings.md", f"`[{table}]`"), re.M)
    fields = TABLES[table].model_fields
    assert dict(rows).keys() == fields.keys()
    required = {key: 1 for key, field in fields.items() if field.is_required()}
    assert {key for key, default in rows if default == "Required"} == required.keys()
    stated = "\n".join(f"{key} = {text.strip('`')}" for key, text in rows if text.startswith("`"))
    assert tomllib.loads(stated) | required == TABLES[table](**required).model_dump(
        mode="json", exclude_none=True
    )


def test_the_example_of_settings_is_valid():
    [example] = blocks(page("settings.md"), "toml")
    assert Settings.model_validate(tomllib.loads(example)).edges["basement"].datapath_id == 42


def test_every_file_and_table_of_a_site_is_listed_with_its_version(tmp_path):
    site, text = make_site(tmp_path), page("formats.md")
    Store(site.controller.store_file, 1).close()
    names = {path.name for path in tmp_path.rglob("*") if path.is_file()}
    tables = sqlite3.connect(site.controller.store_file).execute(
        "SELECT name FROM sqlite_schema WHERE type = 'table'"
    )
    for name in (*names, *(name for (name,) in tables)):
        assert f"`{name}`" in text
    assert f"`PRAGMA user_version` {len(MIGRATIONS)} " in text
    for name, module in {
        "examples": examples,
        "history": history,
        "labels": notebook,
        "hindsight": hindsight,
    }.items():
        assert f"`{name}-v{module.FORMAT}-features-v{VERSION}." in text


def test_every_promise_of_the_threat_model_names_tests_that_exist():
    code = "".join(path.read_text() for path in ROOT.glob("tests/**/test_*.py"))
    rows = re.findall(r"^\| (?!Promise).*", section("threat-model.md", "What flids promises"), re.M)
    assert rows
    for row in rows:
        names = re.findall(r"`(test_\w+)`", row)
        assert names, row
        assert [name for name in names if f"def {name}(" not in code] == []


@pytest.mark.parametrize("path", PAGES, ids=lambda p: p.name)
def test_every_link_leads_somewhere(path):
    for target, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", path.read_text()):
        linked = path.parent / target if target else path
        assert linked.exists(), target
        headings = re.findall(r"^#+ (.*)", linked.read_text(), re.M) if anchor else []
        anchors = [re.sub(r"[^\w -]", "", one.lower()).replace(" ", "-") for one in headings]
        assert not anchor or anchor in anchors, f"{target}#{anchor}"


@pytest.fixture(scope="module")
def source():
    """Every file and folder of the source, as ``/folder/name``."""
    packages = ("flids", "flids_core", "ryu_apps", "edge_servers", "models", "topologies")
    others = ("tests", "benchmarks", "docs", "docker", "systemd", "requirements", "bootstrap")
    found = [path for name in (*packages, *others) for path in (ROOT / name).glob("**/*")]
    return {f"/{path.relative_to(ROOT)}" for one in found for path in (one, one.parent)}


@pytest.mark.parametrize("path", PAGES, ids=lambda p: p.name)
def test_every_source_path_exists(path, source):
    text = path.read_text()
    named = set(re.findall(r"(?<![\w/.$-])(?:[\w-]+/)+[\w.@-]*(?<!\.)", text))
    named |= set(re.findall(r"`(\w+\.py)`", text))
    tops = {name.split("/")[1] for name in source}
    # A reader's own files, such as the site's folders, start elsewhere and are not Python.
    ours = {name for name in named if name.split("/")[0] in tops or name.endswith(".py")}
    assert [
        name
        for name in sorted(ours - READERS_FILES)
        if not any(known.endswith(f"/{name.rstrip('/')}") for known in source)
    ] == []
