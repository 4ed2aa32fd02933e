"""Has a compaction know the secrets of its whole history, and keep them out of the model's text."""

from collections.abc import Sequence

from langchain_core.messages import BaseMessage

from contextsage._util.steps import Steps, offload
from contextsage.analysis.analyzer import FoldedPassages
from contextsage.analysis.facts.secrecy import KnownSecrets
from contextsage.analysis.passages import read_passages
from contextsage.formats.marks import mark_of
from contextsage.pipeline.summarize import Narrative


def learn_secrets(
    secrets: KnownSecrets,
    history: Sequence[BaseMessage],
    positions: Sequence[int],
    folded: FoldedPassages,
) -> None:
    """Reads the messages that stay too, since any of them may label a secret.

    `folded` has the passages of the messages at `positions`, which have been read already.
    """
    if secrets.has_learned:
        return
    read = dict(zip(positions, folded.passages, strict=True))
    others = [at for at in range(len(history)) if at not in read]
    read.update(zip(others, read_passages(history[at] for at in others), strict=True))
    every = [read[at] for at in range(len(history))]
    marks = (mark_of(message) for message, its in zip(history, every, strict=True) if its.echo)
    seals = [seal for mark in marks if mark for seal in mark.secrets]
    secrets.learn(every, seals, folded.outline_of)


def mask_narrative(narrative: Narrative, secrets: KnownSecrets) -> Narrative:
    """Masks the model's text, and the one that it may write when it is asked to revise."""
    masked = narrative._replace(text=secrets.hide_in_new(narrative.text))
    if (revise := narrative.revise) is None:
        return masked

    def revise_masked(request: str) -> Steps[str]:
        return (yield from offload(secrets.hide_in_new, (yield from revise(request))))

    return masked._replace(revise=revise_masked)
