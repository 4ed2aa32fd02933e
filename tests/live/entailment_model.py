"""Names the model that `make test-models` uses. As a script, it downloads that model."""

from contextsage.pipeline.checkers.backends.entailment import load_entailment_model

MODEL = "cross-encoder/nli-deberta-v3-xsmall"

if __name__ == "__main__":
    load_entailment_model(MODEL)
