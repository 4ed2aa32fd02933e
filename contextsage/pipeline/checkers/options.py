"""The forms in which a caller chooses a checker."""

from dataclasses import KW_ONLY, dataclass

from contextsage._util.arguments import check_count
from contextsage._util.local_models import choose_local_model
from contextsage.errors import ConfigurationError
from contextsage.pipeline.chat_models import ChatModel, find_chat_model, load_chat_model
from contextsage.pipeline.checkers.backends.function import FunctionBackend
from contextsage.pipeline.checkers.backends.judge import JudgeBackend
from contextsage.pipeline.checkers.backends.local import DEFAULT_LOCAL_MODEL, LocalBackend
from contextsage.pipeline.checkers.protocol import Backend, CheckFn


@dataclass(frozen=True)
class Checker:
    """A checker for prose, with settings other than the default ones."""

    using: str | ChatModel | CheckFn
    """This is "local", "local:" and a name or a folder, a chat model or its name, or a function."""
    _: KW_ONLY
    timeout: float = 120
    """These are the seconds for one summary, the loading of a local model included."""
    max_sentences: int = 200
    threshold: float | None = None
    """A contradiction needs this confidence. By default it rises with the summary's length."""

    def __post_init__(self) -> None:
        check_count("max_sentences", self.max_sentences)
        if not (_is_number(self.timeout) and self.timeout > 0):
            raise ConfigurationError(f"timeout must be a number above 0, not {self.timeout!r}")
        threshold = self.threshold
        if not (threshold is None or (_is_number(threshold) and 0 <= threshold <= 1)):
            raise ConfigurationError(f"threshold must be a number from 0 to 1, not {threshold!r}")


CheckerLike = Checker | str | ChatModel | CheckFn
"""This is whatever `checker=` takes."""


def make_backend(settings: Checker) -> Backend:
    """Makes the backend that the settings name, without loading a local model."""
    using = settings.using
    if name := choose_local_model("checker", using, DEFAULT_LOCAL_MODEL):
        return LocalBackend(name)
    if isinstance(using, str) or find_chat_model(using):
        return JudgeBackend(load_chat_model(using, "checker"))
    if not callable(using):
        raise ConfigurationError(
            'checker must be "local", a chat model or its name, a function or a Checker, '
            f"not {type(using).__name__}"
        )
    return FunctionBackend(using, settings.timeout)


def _is_number(value: object) -> bool:
    return isinstance(value, int | float) and not isinstance(value, bool)
