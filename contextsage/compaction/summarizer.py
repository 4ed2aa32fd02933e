"""One summary within a budget, and the text of a summary message."""

from collections.abc import Iterable, Sequence

from langchain_core.messages import BaseMessage, HumanMessage

from contextsage.compaction.engine import Engine
from contextsage.compaction.generators import Generator
from contextsage.errors import ConfigurationError
from contextsage.messages import SUMMARY_PREFIX
from contextsage.steps import Steps, blocking
from contextsage.summary.asking import DEFAULT_SUMMARY_PROMPT
from contextsage.summary.compose import OPENING
from contextsage.summary.drafts import Draft
from contextsage.summary.pipeline import Allowance
from contextsage.summary.sites import Site
from contextsage.summary.transcript import transcript_text
from contextsage.summary.writer import Writer

_INSTRUCTIONS = DEFAULT_SUMMARY_PROMPT.partition("<messages>")[0].strip()


class Summarizer:
    """Writes summaries of at most `budget` tokens, restated facts included."""

    def __init__(
        self, engine: Engine, generator: Generator, budget: int, focus: Sequence[str] = ()
    ) -> None:
        # Models count words better than tokens, and this many leave room for the facts.
        system = f"{_INSTRUCTIONS}\n\nUse at most {max(budget // 2, 1)} words."
        if focus:
            system += f" Favour these aspects: {'; '.join(focus)}."
        self._writer = Writer(
            lambda messages: generator.text(system, as_prompt(messages)),
            engine.counter,
            generator.room - engine.count(system),
        )
        self._engine = engine
        self._budget = budget

    def draft(
        self,
        history: Sequence[BaseMessage],
        positions: Sequence[int],
        site: Site,
        request_tokens: int = 0,
    ) -> Steps[Draft]:
        """The summary of `history` at `positions`. Raises `ModelError`."""
        pipeline = self._engine.pipeline
        job = yield from self._engine.job(history, site)
        material = yield from blocking(pipeline.prepare, job, positions)
        allowance = Allowance(self._budget, facts=self._budget, request=request_tokens)
        return (yield from pipeline.summarize(job, material, self._writer, allowance))


def as_prompt(messages: list[BaseMessage]) -> str:
    """The messages as a model reads them."""
    return f"<messages>\n{transcript_text(messages)}\n</messages>"


def as_aspects(focus: str | Iterable[str] | None) -> list[str]:
    """The caller's `focus`, checked."""
    if focus is None:
        return []
    aspects = list(focus) if isinstance(focus, Iterable) and not isinstance(focus, str) else [focus]
    if not all(isinstance(aspect, str) for aspect in aspects):
        raise ConfigurationError("focus must be a list of strings")
    return [str(aspect) for aspect in aspects if aspect]


def summary_text(message: BaseMessage) -> str:
    """What a summary message says after its opening line."""
    return str(message.text).removeprefix(SUMMARY_PREFIX).removeprefix("\n\n")


def summary_message(text: str) -> HumanMessage:
    """Bare text as a summary, so that it is never taken for the user's words."""
    content = text if text.startswith(SUMMARY_PREFIX) else OPENING + text
    return HumanMessage(content, additional_kwargs={"lc_source": "summarization"})
