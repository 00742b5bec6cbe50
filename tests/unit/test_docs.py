"""The manual names what the product has, and its examples load."""

import ast
import importlib
import re
import shlex
from pathlib import Path

import pytest
from typer.main import get_command

from pausedesk.cli import app
from pausedesk.settings import FILE, Settings, load_settings
from tests.support.calling import OIDC, Api
from tests.support.paths import ROOT

PAGES = {path: path.read_text() for path in (ROOT / "README.md", *sorted(ROOT.glob("docs/*.md")))}


def examples(language):
    return [x for text in PAGES.values() for x in re.findall(rf"```(?:{language})\n(.*?)```", text, re.DOTALL)]


def commands(group, prefix=""):
    for name, command in group.commands.items():
        yield from commands(command, f"{name} ") if hasattr(command, "commands") else [(prefix + name, command)]


def test_every_command_and_option_is_documented():
    manual = PAGES[ROOT / "docs/commands.md"] + PAGES[ROOT / "docs/importing.md"]
    found = dict(commands(get_command(app)))
    options = {name for command in found.values() for option in command.params for name in option.opts}
    assert [name for name in found if f"`{name}" not in manual] == []
    assert {name for name in options if name.startswith("--")} == set(re.findall(r"--[a-z][a-z-]+", manual))


def test_every_setting_is_documented():
    documented = set(re.findall(r"`(\w+)[`.]", PAGES[ROOT / "docs/settings.md"]))
    assert Settings.model_fields.keys() - documented == set()


@pytest.mark.parametrize("example", examples("toml"))
def test_an_example_of_settings_loads(example):
    Path(FILE).write_text(example)
    secrets = {key: OIDC[key] for key in ("client_secret", "cookie_secret")} if "[oidc]" in example else None
    tokens = {"bot_token": "xoxb-generated", "app_token": "xapp-generated"} if "[slack]" in example else None
    assert load_settings(oidc=secrets, slack=tokens).model_fields_set


@pytest.mark.parametrize(
    "line", re.findall(r"^(?:\$ )?(?:\S*/)?pausedesk (.*)", "".join(examples("console|sh")).replace("\\\n", ""), re.M)
)
def test_an_example_of_a_command_has_only_words_and_options_that_it_takes(line):
    words = shlex.split(re.split(r" [|>] ", line)[0], comments=True)
    [(name, command)] = [each for each in commands(get_command(app)) if f"{' '.join(words)} ".startswith(f"{each[0]} ")]
    taken = {option for parameter in command.params for option in (*parameter.opts, *parameter.secondary_opts)}
    assert {word.partition("=")[0] for word in words if word.startswith("--")} <= taken, name


@pytest.mark.parametrize("example", examples("python"))
def test_an_example_in_python_imports_only_names_that_exist(example):
    for node in ast.walk(ast.parse(example)):
        if isinstance(node, ast.ImportFrom) and node.module.startswith("pausedesk"):
            assert {each.name for each in node.names} <= {*importlib.import_module(node.module).__all__}


def test_the_routes_are_those_that_are_documented(desk):
    paths = Api(desk).document["paths"]
    routes = {f"{method.upper()} /api{path}" for path, operations in paths.items() for method in operations}
    assert routes == set(re.findall(r"^\| `((?:GET|POST) /api/v1/[^`?]+)", PAGES[ROOT / "docs/api.md"], re.M))


def test_every_link_leads_somewhere():
    for page, text in (*PAGES.items(), (ROOT / "CHANGELOG.md", (ROOT / "CHANGELOG.md").read_text())):
        for path, anchor in re.findall(r"\]\((?!https:)([^)#]*)#?([^)]*)\)", text):
            assert (target := (page.parent / path).resolve() if path else page).exists(), (page, path)
            if anchor:
                assert f"# {anchor.replace('-', ' ')}\n" in PAGES[target].lower().replace("-", " "), (page, anchor)
