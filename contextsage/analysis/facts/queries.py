"""Finds the facts that a question may be about."""

import re

from contextsage.analysis.scan.tokens import Shape, find_tokens, shape_of
from contextsage.analysis.text.secrets import find_secrets
from contextsage.analysis.text.sentences import split_sentences
from contextsage.formats.fingerprints import normalize

_QUOTED = re.compile(r"""(?<!\w)(["'`])([^"'`\n]{1,80})\1""")


def query_keys(text: str) -> list[str]:
    """Gives the normalized text itself, then its sentences and the values that it holds."""
    shaped = [(token, shape_of(token)) for token, _ in find_tokens(text, 0, len(text))]
    values = [token for token, shape in shaped if shape and shape > Shape.SMALL]
    texts = [
        text,
        *split_sentences(text),
        *(text[secret.start : secret.end] for secret in find_secrets(text)),
        *(match[2] for match in _QUOTED.finditer(text)),
        # Beside a real value, a small number is a count or a day and would only add noise.
        *(values or (token for token, shape in shaped if shape)),
    ]
    return list(dict.fromkeys(filter(None, map(normalize, texts))))
