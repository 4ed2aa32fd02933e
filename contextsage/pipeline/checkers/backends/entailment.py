"""Loads and runs an entailment (NLI) model. PyTorch is imported only when one is loaded."""

import atexit
import threading
from importlib import import_module
from typing import NamedTuple

from contextsage.errors import ModelError

_MOST_TOKENS = 512
_EXIT_WAIT_SECONDS = 5

_models: dict[str, "EntailmentModel"] = {}
_loading = threading.Lock()
# A tokenizer cannot serve two threads at once, and PyTorch uses every core by itself.
_running = threading.Lock()


class Entailment(NamedTuple):
    """The probabilities that a premise implies a hypothesis, and that it rules it out."""

    support: float
    contradiction: float


def load_entailment_model(name: str) -> "EntailmentModel":
    """Gives the process's one instance of the model with that name or folder."""
    if name not in _models:
        with _loading:
            if name not in _models:
                _models[name] = EntailmentModel(name)
    return _models[name]


class EntailmentModel:
    """A sequence classifier of `transformers` that has labels for entailment and contradiction."""

    def __init__(self, name: str) -> None:
        try:
            self._torch, transformers = import_module("torch"), import_module("transformers")
            # Without the processor's own instructions for it, bfloat16 is slower than float32.
            is_fast = getattr(self._torch.cpu, "_is_avx512_bf16_supported", bool)()
            self._tokenizer = transformers.AutoTokenizer.from_pretrained(
                name, trust_remote_code=False
            )
            self._classifier = transformers.AutoModelForSequenceClassification.from_pretrained(
                name, dtype="bfloat16" if is_fast else "float32", trust_remote_code=False
            )
        except Exception as error:  # the hub, the tokenizer and PyTorch each have their own
            raise ModelError(f"the model {name!r} cannot be loaded: {error}") from error
        labels = {
            str(label).lower()[:6]: at for at, label in self._classifier.config.id2label.items()
        }
        if not labels.keys() >= {"entail", "contra"}:
            raise ModelError(f"the model {name!r} has no labels for entailment and contradiction")
        self._columns = labels["entail"], labels["contra"]

    def score(self, premise: str, hypothesis: str) -> Entailment:
        """Scores one pair. On a CPU a batch is no faster, because of its padding."""
        texts = (text.encode("utf-8", "replace").decode() for text in (premise, hypothesis))
        with _running, self._torch.inference_mode():
            tokens = self._tokenizer(
                *texts,
                truncation=True,
                max_length=min(self._tokenizer.model_max_length, _MOST_TOKENS),
                return_tensors="pt",
            )
            shares = self._classifier(**tokens).logits[0].float().softmax(-1).tolist()
        return Entailment(*(shares[at] for at in self._columns))


@atexit.register
def _wait_for_model() -> None:
    """A thread that is inside PyTorch when Python ends would abort the process."""
    _running.acquire(timeout=_EXIT_WAIT_SECONDS)
