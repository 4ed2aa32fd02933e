"""The checks of the promises notice what would break one, and allow what would not."""

from enum import StrEnum
from typing import Annotated

import pytest
import typer
from pydantic import create_model

from tests.releases.conftest import extract
from tests.releases.interface import describe_command, describe_objects, find_breaks
from tests.releases.losses import find_losses
from tests.releases.programs import run_blocks
from tests.releases.worker import Worker, WorkerError


def compare(old, new):
    return find_breaks(describe_objects({"x": old}), describe_objects({"x": new}))


@pytest.mark.parametrize(
    ("new", "breaks"),
    [
        (lambda a, b=1, *, c=2: 0, []),
        (lambda a=0, b=1, c=2, *, d=3: 0, []),
        (lambda a, b=1: 0, ["x: c is gone"]),
        (lambda a, b=1, *, c=2, d: 0, ["x: d is new and required"]),
        (lambda a, b, *, c=2: 0, ["x: b has become required"]),
        (lambda a, d=0, b=1, *, c=2: 0, ["x: b has lost its position"]),
        (lambda a, *, b=1, c=2: 0, ["x: b has lost its position"]),
        (lambda a, /, b=1, *, c=2: 0, ["x: a is gone", "x: a is new and required"]),
        (lambda a, renamed=1, *, c=2: 0, ["x: b is gone"]),
    ],
)
def test_a_signature_may_only_accept_more(new, breaks):
    assert compare(lambda a, b=1, *, c=2: 0, new) == breaks


def test_a_removed_name_is_noticed_and_an_added_one_is_allowed():
    old, new = describe_objects({"a": 1, "b": 2}), describe_objects({"a": 1, "c": 3})
    assert find_breaks(old, new) == ["b is gone"]


def test_changes_to_the_members_and_bases_of_a_class_are_noticed():
    class OldError(ValueError):
        def close(self): ...
        def read(self): ...
        def size(self): ...
        def write(self): ...
        def _private(self): ...

    class NewError(Exception):
        async def read(self): ...
        def write(self, text): ...
        @property
        def size(self): ...

    assert set(compare(OldError, NewError)) >= {
        "x(ValueError) is gone",
        "x.close is gone",
        "x.read: async was False and is True",
        "x.size: callable was True and is False",
        "x.write: text is new and required",
    }
    assert "_private" not in str(compare(OldError, NewError))


def test_a_model_may_only_gain_optional_fields():
    old = create_model("Result", a=(int, ...))
    assert compare(old, create_model("Result", a=(int, ...), b=(int, 0))) == []
    assert set(compare(old, create_model("Result", b=(int, ...)))) == {
        "x.a is gone",
        "x: a is gone",
        "x: b is new and required",
    }


def test_an_enum_may_only_gain_members():
    old = StrEnum("Status", {"A": "a", "B": "b"})
    assert compare(old, StrEnum("Status", {"A": "a", "B": "b", "C": "c"})) == []
    assert set(compare(old, StrEnum("Status", {"A": "other"}))) == {
        "x.A: value was 'a' and is 'other'",
        "x.B is gone",
    }


def describe_subcommands(**functions):
    group = typer.Typer()
    for name, function in functions.items():
        group.command(name)(function)
    app = typer.Typer(add_completion=False)
    app.add_typer(group, name="db")
    return describe_command("x", typer.main.get_command(app))


Yes = Annotated[bool, typer.Option("--yes", "-y")]


def released(words: list[str], yes: Yes = False): ...
def extended(renamed: list[str], yes: Yes = False, limit: int = 0): ...
def without_flag(words: list[str]): ...
def without_short_form(words: list[str], yes: Annotated[bool, typer.Option("--yes")] = False): ...
def with_value(words: list[str], yes: Annotated[str, typer.Option("--yes", "-y")] = ""): ...
def without_argument(yes: Yes = False): ...
def with_one_word(words: str, yes: Yes = False): ...
def with_required(words: list[str], key: Annotated[str, typer.Option()], yes: Yes = False): ...


@pytest.mark.parametrize(
    ("new", "breaks"),
    [
        (extended, []),
        (without_flag, ["--yes is gone"]),
        (without_short_form, ["--yes has lost -y"]),
        (with_value, ["--yes has changed whether it takes a value"]),
        (without_argument, ["words is gone"]),
        (with_one_word, ["words no longer takes several values"]),
        (with_required, ["--key is new and required"]),
    ],
)
def test_a_command_may_only_accept_more(new, breaks):
    found = find_breaks(describe_subcommands(run=released), describe_subcommands(run=new))
    assert found == [f"x db run: {one}" for one in breaks]


def test_a_renamed_subcommand_is_noticed():
    old, new = describe_subcommands(run=released), describe_subcommands(start=released)
    assert find_breaks(old, new) == ["x db run is gone"]


@pytest.mark.parametrize(
    ("new", "losses"),
    [
        ({"rows": [{"id": 1, "added": 2}], "added": 3}, []),
        ({"rows": [{"id": 2}]}, ["/rows/0/id was 1 and is 2"]),
        ({"rows": [{}]}, ["/rows/0/id is gone"]),
        ({"rows": []}, ["/rows had 1 items and has 0"]),
        ({"rows": [{"id": 1}, {"id": 1}]}, ["/rows had 1 items and has 2"]),
        ({"rows": None}, ["/rows was [{'id': 1}] and is None"]),
    ],
)
def test_stored_data_may_only_gain_fields(new, losses):
    assert find_losses({"rows": [{"id": 1}]}, new) == losses


def test_a_worker_reports_a_failed_program_and_refuses_another_copy_of_the_package(tmp_path):
    with Worker(tmp_path) as worker:
        with pytest.raises(WorkerError, match="ZeroDivisionError"):
            worker(run_blocks, "page", ["1 / 0"])
        with pytest.raises(AssertionError):
            worker(run_blocks, "page", ["import contextsage"])


@pytest.mark.parametrize(
    ("ci", "outcome"), [("", pytest.skip.Exception), ("true", pytest.fail.Exception)]
)
def test_a_missing_release_is_skipped_except_in_ci(tmp_path, monkeypatch, ci, outcome):
    monkeypatch.setenv("CI", ci)
    # An uncaught skip would skip this test, not fail it.
    with pytest.raises((pytest.skip.Exception, pytest.fail.Exception), match="shallow") as raised:
        extract("0" * 40, tmp_path)
    assert raised.type is outcome
