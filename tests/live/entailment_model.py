"""Names the models that `make test-models` uses. As a script, it downloads them."""

from contextsage._util.local_models import load_classifier
from contextsage.search.rerankers import DEFAULT_RERANKER

MODEL = "cross-encoder/nli-deberta-v3-xsmall"

if __name__ == "__main__":
    load_classifier(MODEL)
    load_classifier(DEFAULT_RERANKER)
