"""Declares the options that say where messages are, and opens those places.

A command gets them all through one parameter, annotated `Places` or `ExplicitPlaces`.
"""

from collections.abc import Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext
from dataclasses import dataclass
from functools import wraps
from inspect import Parameter, signature
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, NamedTuple

from typer import Option

from contextsage._util.sqlite_files import DEFAULT_FOLDER
from contextsage.cli.errors import Command, ExitCode
from contextsage.cli.options import CHECKPOINTS_VARIABLE, LOGS_VARIABLE, STORAGE_VARIABLE
from contextsage.cli.output import terminal
from contextsage.errors import ConfigurationError
from contextsage.sources.connect import (
    Access,
    CheckpointDatabase,
    StorageDatabase,
    open_checkpoints,
    open_storage,
)

if TYPE_CHECKING:
    from contextsage.recovery import Recovery
    from contextsage.store import ProvenanceStore

DEMO_CHECKPOINTS = DEFAULT_FOLDER / "demo-checkpoints.db"

_PANEL = "Where the messages are"


class Content(NamedTuple):
    """Holds those of the two databases that were named."""

    checkpoints: CheckpointDatabase | None
    storage: StorageDatabase | None

    def make_recovery(self, store: "ProvenanceStore", **more: Any) -> "Recovery":
        """Returns a `Recovery` on them, with `more` of its arguments."""
        from contextsage.recovery import Recovery

        saver = self.checkpoints.saver if self.checkpoints else None
        return Recovery(store, saver, storage=self.storage.store if self.storage else None, **more)


@contextmanager
def open_content(checkpoints: str | None, storage: str | None, access: Access) -> Iterator[Content]:
    """Opens both before either is used, so that a wrong address changes nothing."""
    with ExitStack() as stack:
        yield Content(
            None
            if checkpoints is None
            else stack.enter_context(open_checkpoints(checkpoints, access)),
            None if storage is None else stack.enter_context(open_storage(storage, access)),
        )


@dataclass(frozen=True)
class Places:
    """Holds the options that say where messages are. The environment gives their defaults."""

    checkpoints: str | None = None
    storage: str | None = None
    logs: list[Path] | None = None
    messages_key: str = "messages"
    summary_key: str = "summary"

    @property
    def are_given(self) -> bool:
        """Says whether any place was named."""
        return self.checkpoints is not None or self.storage is not None or bool(self.logs)

    def describe(self) -> str:
        """Names the places that are read, as in "the checkpoints and the logs"."""
        named = {
            "the checkpoints": self.checkpoints is not None or not self.are_given,
            "the storage": self.storage is not None,
            "the logs": self.logs,
        }
        return " and ".join(name for name, is_read in named.items() if is_read)

    @contextmanager
    def open(self, store: "ProvenanceStore") -> Iterator["Recovery"]:
        """Yields a `Recovery` that only reads. With no place, it has the demo's checkpoints."""
        checkpoints = self.checkpoints
        if not self.are_given:
            if not DEMO_CHECKPOINTS.exists():
                raise ConfigurationError(
                    "the store holds no messages: name your agent's checkpoint database with "
                    f"--checkpoints or {CHECKPOINTS_VARIABLE}, its storage with --storage, "
                    "or a coding agent's logs with --logs"
                )
            checkpoints = str(DEMO_CHECKPOINTS)
        with open_content(checkpoints, self.storage, "read") as content:
            if content.checkpoints and content.checkpoints.is_shallow and self.storage is None:
                terminal.note(
                    f"{content.checkpoints.location} belongs to a shallow checkpointer. It keeps "
                    "only each thread's latest checkpoint, so the messages that were replaced "
                    "are gone."
                )
            yield content.make_recovery(
                store,
                logs=self.logs or None,
                messages_key=self.messages_key,
                summary_key=self.summary_key or None,
            )

    def open_if_given(self, store: "ProvenanceStore") -> AbstractContextManager["Recovery | None"]:
        """Does what `open` does, but yields None if no place was named."""
        return self.open(store) if self.are_given else nullcontext()


class ExplicitPlaces(Places):
    """Ignores the environment, for a result that may be sent to others and needs no content."""


def expand_places(command: Command) -> Command:
    """Shows Typer the options in place of the command's `places` parameter, if it has one."""
    declared = signature(command)
    if "places" not in declared.parameters:
        return command
    kind = declared.parameters["places"].annotation
    added = _declare_options(from_environment=kind is not ExplicitPlaces)

    @wraps(command)
    def run_command(**arguments: Any) -> ExitCode:
        places = kind(**{one.name: arguments.pop(one.name) for one in added})
        return command(places=places, **arguments)

    own = (one for one in declared.parameters.values() if one.name != "places")
    parameters = [*(one.replace(kind=Parameter.KEYWORD_ONLY) for one in own), *added]
    run_command.__signature__ = declared.replace(parameters=parameters)  # type: ignore[attr-defined]
    run_command.__annotations__ = {one.name: one.annotation for one in parameters}
    return run_command


def _declare_options(*, from_environment: bool) -> list[Parameter]:
    def declare(name: str, metavar: str, text: str, variable: str | None = None) -> Parameter:
        flag, envvar = f"--{name.replace('_', '-')}", variable if from_environment else None
        option = Option(flag, metavar=metavar, envvar=envvar, help=text, rich_help_panel=_PANEL)
        annotation = Annotated[Places.__annotations__[name], option]  # type: ignore[valid-type]
        default = getattr(Places, name)
        return Parameter(name, Parameter.KEYWORD_ONLY, default=default, annotation=annotation)

    return [
        declare(
            "checkpoints",
            "URL",
            "The agent's checkpoints: a SQLite path or URL, a PostgreSQL URL, or the http(s) "
            "address of a LangGraph Server, whose key is read from LANGGRAPH_API_KEY.",
            CHECKPOINTS_VARIABLE,
        ),
        declare(
            "storage",
            "URL",
            "The LangGraph store that keeps replaced messages: a SQLite or PostgreSQL database.",
            STORAGE_VARIABLE,
        ),
        declare(
            "logs",
            "PATH",
            "A log of Claude Code, Codex or pi, or a folder of them. It can be repeated.",
            LOGS_VARIABLE,
        ),
        declare("messages_key", "KEY", "The key of the graph's state that holds the messages."),
        declare(
            "summary_key", "KEY", "The key that holds a hand-built node's summary, or '' for none."
        ),
    ]
