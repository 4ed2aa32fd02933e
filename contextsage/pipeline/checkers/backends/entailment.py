"""Reads a local classifier's answer as entailment (NLI)."""

import math
from typing import NamedTuple

from contextsage._util.local_models import load_classifier
from contextsage.errors import ModelError


class Entailment(NamedTuple):
    """The probabilities that a premise implies a hypothesis, and that it rules it out."""

    support: float
    contradiction: float


class EntailmentModel:
    """A classifier that has labels for entailment and contradiction. A process loads it once."""

    def __init__(self, name: str) -> None:
        self._classifier = load_classifier(name)
        labels = {label.lower()[:6]: at for at, label in enumerate(self._classifier.labels)}
        if not labels.keys() >= {"entail", "contra"}:
            raise ModelError(f"the model {name!r} has no labels for entailment and contradiction")
        self._columns = labels["entail"], labels["contra"]

    def score(self, premise: str, hypothesis: str) -> Entailment:
        """Scores one pair."""
        logits = self._classifier.classify(premise, hypothesis)
        odds = [math.exp(one - max(logits)) for one in logits]
        return Entailment(*(odds[at] / sum(odds) for at in self._columns))
