"""Keeps what the slow calls of a compaction gave when it was rehearsed ahead of time.

Only their answers are kept. The analysis, the masking of secrets, the rules and the working state
depend on the whole history, so the real run makes them anew.
"""

from collections.abc import Callable
from functools import partial

from contextsage._util.steps import Steps
from contextsage.pipeline.checkers import ProseReport
from contextsage.pipeline.meter import ModelMeter
from contextsage.pipeline.summarize import Narrative


class HeadStart:
    """Is filled by one rehearsal, and then stands in for the model and the checker.

    Attributes:
        reports: What the checker made of each text that it was given.
        seconds: How long the rehearsal took.
        tokens: The size of the summary message that it made.
    """

    def __init__(self) -> None:
        self.reports: dict[str, ProseReport] = {}
        self.seconds, self.tokens = 0.0, 0
        self._narrative: Narrative | None = None
        self._revision: str | None = None
        self._meter = ModelMeter()

    @property
    def characters(self) -> int:
        """It holds about this much text."""
        flags = (flag for report in self.reports.values() for flag in report.flags)
        texts = [self._narrative.text if self._narrative else "", self._revision or ""]
        return sum(map(len, [*texts, *self.reports, *(one.text + one.reason for one in flags)]))

    def write(self, ask: Callable[[], Steps[Narrative]], meter: ModelMeter) -> Steps[Narrative]:
        """Gives the model's text, unmasked. Only the rehearsal asks, or has the text revised."""
        if self._narrative is not None:
            meter.copy_from(self._meter)
            can_revise = self._revision is not None
            return self._narrative._replace(revise=self._repeat_revision if can_revise else None)
        narrative = yield from ask()
        # The way to revise holds the whole prompt, which is too much to keep.
        self._narrative, self._meter = narrative._replace(revise=None), meter
        revise = narrative.revise and partial(self._keep_revision, narrative.revise)
        return narrative._replace(revise=revise)

    def _keep_revision(self, revise: Callable[[str], Steps[str]], request: str) -> Steps[str]:
        self._revision = yield from revise(request)
        return self._revision

    def _repeat_revision(self, _: str) -> Steps[str]:
        yield from ()
        return self._revision or ""
