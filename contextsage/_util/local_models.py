"""Loads and runs classifiers of text on this machine. PyTorch is imported only to load one."""

import atexit
import threading
from importlib import import_module
from importlib.util import find_spec

from contextsage.errors import ConfigurationError, ModelError

_MOST_TOKENS = 512
_EXIT_WAIT_SECONDS = 5

_models: dict[str, "Classifier"] = {}
_loading = threading.Lock()
# A tokenizer cannot serve two threads at once, and PyTorch uses every core by itself.
_running = threading.Lock()


def choose_local_model(role: str, option: object, default: str) -> str | None:
    """Returns the model that "local" or "local:NAME" asks for, and None for any other option."""
    if not isinstance(option, str) or option.partition(":")[0] != "local":
        return None
    if not (name := default if option == "local" else option.partition(":")[2]):
        raise ConfigurationError(f'{role} "local:" needs the name or the folder of a model')
    if missing := [one for one in ("torch", "transformers") if not find_spec(one)]:
        raise ConfigurationError(
            f"a local {role} needs {' and '.join(missing)}: "
            "install ContextSage with its `models` extra"
        )
    return name


def load_classifier(name: str) -> "Classifier":
    """Gives the process's one instance of the model with that name or folder."""
    if name not in _models:
        with _loading:
            if name not in _models:
                _models[name] = Classifier(name)
    return _models[name]


class Classifier:
    """Holds a sequence classifier of `transformers`, which reads two texts together."""

    def __init__(self, name: str) -> None:
        try:
            self._torch, transformers = import_module("torch"), import_module("transformers")
            # Without the processor's own instructions for it, bfloat16 is slower than float32.
            is_fast = getattr(self._torch.cpu, "_is_avx512_bf16_supported", bool)()
            self._tokenizer = transformers.AutoTokenizer.from_pretrained(
                name, trust_remote_code=False
            )
            self._model = transformers.AutoModelForSequenceClassification.from_pretrained(
                name, dtype="bfloat16" if is_fast else "float32", trust_remote_code=False
            )
        except Exception as error:  # the hub, the tokenizer and PyTorch each have their own
            raise ModelError(f"the model {name!r} cannot be loaded: {error}") from error
        self.labels = [str(label) for _, label in sorted(self._model.config.id2label.items())]

    def classify(self, first: str, second: str) -> list[float]:
        """Gives each label's logit. On a CPU a batch is no faster, because of its padding."""
        texts = (text.encode("utf-8", "replace").decode() for text in (first, second))
        with _running, self._torch.inference_mode():
            tokens = self._tokenizer(
                *texts,
                truncation=True,
                max_length=min(self._tokenizer.model_max_length, _MOST_TOKENS),
                return_tensors="pt",
            )
            logits: list[float] = self._model(**tokens).logits[0].float().tolist()
        return logits


@atexit.register
def _wait_for_model() -> None:
    """A thread that is inside PyTorch when Python ends would abort the process."""
    _running.acquire(timeout=_EXIT_WAIT_SECONDS)
