"""The manual's pages on the command are true."""

import re
import shlex

import pytest
import typer

from contextsage.cli.app import build_app
from contextsage.cli.errors import ExitCode
from tests.test_docs import ROOT, examples

REFERENCE = (ROOT / "docs" / "cli.md").read_text(encoding="utf-8")
JOBS = [ROOT / "docs" / f"{name}.md" for name in ("trace", "recover", "audit", "search")]
OPTION = re.compile(r"(?<![\w-])--?[a-z][a-z-]*")
SESSION = re.compile(r"^\$ contextsage (.*)\n((?:(?!\$ |```).*\n)*)", re.MULTILINE)
# Generated IDs, times, and token counts.
VARYING = re.compile(r"[\da-f-]{32,36}|[\d-]{10}T[\d:]{8}Z|[\d,]+ -> [\d,]+")


def commands(group=None, prefix=""):
    for name, command in (group or typer.main.get_command(build_app())).commands.items():
        if hasattr(command, "commands"):
            yield from commands(command, f"{name} ")
        else:
            yield f"{prefix}{name}", command


def options_of(command):
    return {name for one in command.params for name in one.opts if name.startswith("-")}


def test_each_command_has_a_synopsis_with_exactly_its_options():
    section = REFERENCE.partition("## Where the messages are")[2].partition("\n## ")[0]
    expanded = REFERENCE.replace("[PLACES]", " ".join(OPTION.findall(section)))
    synopses = dict(re.findall(r"^### (.+)\n\n`contextsage \1(.*)`$", expanded, re.MULTILINE))
    assert {name: {"--db", "--json", *OPTION.findall(rest)} for name, rest in synopses.items()} == {
        name: {option for option in options_of(command) if option.startswith("--")} - {"--label"}
        for name, command in commands()
    }


def test_the_reference_names_every_option_and_no_other():
    real = {option for _, command in commands() for option in options_of(command)}
    assert set(OPTION.findall(REFERENCE)) - {"-m"} == real | {"--help", "--version"}


def test_the_reference_has_every_variable_and_exit_code():
    source = "".join(path.read_text("utf-8") for path in ROOT.glob("contextsage/**/*.py"))
    assert set(re.findall(r"^\| `(CONTEXTSAGE_\w+)`", REFERENCE, re.MULTILINE)) == set(
        re.findall(r'"(CONTEXTSAGE_\w+)"', source)
    )
    assert list(map(int, re.findall(r"^\| (\d+) \|", REFERENCE, re.MULTILINE))) == list(ExitCode)


@pytest.mark.parametrize("page", JOBS, ids=lambda page: page.name)
def test_a_pages_commands_print_what_it_shows(cli, demo, page):
    sessions = SESSION.findall(page.read_text(encoding="utf-8"))
    assert sessions
    for line, shown in sessions:
        result = cli(*shlex.split(line))
        assert result.code == 0
        assert VARYING.sub("*", result.out).split() == VARYING.sub("*", shown).split()


@pytest.mark.parametrize("page", JOBS[:3], ids=lambda page: page.name)
def test_a_pages_code_that_needs_the_demo_prints_what_it_shows(demo, page, capsys):
    [example] = examples(page)
    capsys.readouterr()
    exec(example["code"], {})
    assert capsys.readouterr().out == example["output"]
