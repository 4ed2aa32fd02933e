"""Finds the labels of the run that makes a compaction."""

import inspect
import logging
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from typing import Any, TypeAlias

from langchain_core.runnables import RunnableConfig, ensure_config
from langgraph.runtime import get_runtime

from contextsage.errors import ConfigurationError, StoreError
from contextsage.formats.labels import Labels, LabelValue, check_label_name, read_labels

LabelsLike: TypeAlias = (
    Iterable[str] | Labels | Callable[[RunnableConfig], Mapping[str, LabelValue | None]]
)

logger = logging.getLogger("contextsage")


class Labeller:
    """Reads `labels=`: names of values in the run, fixed values, or a function of its config."""

    def __init__(self, option: LabelsLike | None = None) -> None:
        self._missed: set[str] = set()
        self._find: Callable[[RunnableConfig], object]
        if inspect.iscoroutinefunction(option):
            raise ConfigurationError("labels must be a plain function of the run's config")
        if isinstance(option, Mapping):
            fixed = read_labels(option)
            self._find = lambda _: fixed
        elif callable(option):
            self._find = option
        else:
            self._names, self._find = read_names(option or (), "labels"), self._look_up

    def read(self) -> dict[str, str]:
        """Gives the present run's labels. A record is not stored without them, so this raises."""
        try:
            found = self._find(ensure_config())
        except Exception as error:  # its text may hold content
            raise StoreError(f"the function for labels raised {type(error).__name__}") from error
        if isinstance(found, Mapping):
            found = {name: value for name, value in found.items() if value is not None}
        try:
            return read_labels(found)
        except ConfigurationError as error:
            raise StoreError(f"the record cannot be stored: {error}") from None

    def _look_up(self, config: RunnableConfig) -> dict[str, object]:
        """The context comes first, because a server sets it, and a client often the others."""
        places = [_find_context(), config.get("configurable"), config.get("metadata")]
        found = {}
        for name in self._names:
            values = (_read_field(place, name) for place in places)
            found[name] = next((value for value in values if value is not None), None)
            if found[name] is None and name not in self._missed:
                self._missed.add(name)
                logger.warning("A run has no value for the label %r. This is said once.", name)
        return found


def read_names(names: object, argument: str) -> tuple[str, ...]:
    """Checks a list of the names of labels."""
    if isinstance(names, str | bytes) or not isinstance(names, Iterable):
        kind = type(names).__name__
        raise ConfigurationError(f'{argument} must be names, such as ("tenant",), not {kind}')
    listed = [check_label_name(name) for name in names]
    return tuple(read_labels(dict.fromkeys(listed, "")))


def _find_context() -> Any:
    with suppress(RuntimeError, KeyError):  # no graph is running
        return getattr(get_runtime(), "context", None)
    return None


def _read_field(place: Any, name: str) -> object:
    return place.get(name) if isinstance(place, Mapping) else getattr(place, name, None)
