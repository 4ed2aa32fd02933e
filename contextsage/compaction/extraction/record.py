"""The record of an extraction: which of its values come from where, and which from nowhere."""

import re
from collections.abc import Iterable, Iterator, Sequence
from enum import Enum
from types import NoneType
from typing import Any, Literal, get_args, get_origin

from langchain_core.messages import BaseMessage, HumanMessage
from pydantic import BaseModel

from contextsage.analysis.facts.index import IndexedFact
from contextsage.analysis.facts.secrecy import KnownSecrets
from contextsage.analysis.types import Dispositions
from contextsage.formats.fingerprints import normalize
from contextsage.formats.marks import is_derived, is_recalled
from contextsage.formats.messages import render
from contextsage.pipeline.drafts import Draft, Review
from contextsage.pipeline.prepare import PreparedInput
from contextsage.pipeline.summarize import Narrative
from contextsage.records import (
    CompactionKind,
    Disposition,
    FactKind,
    RecoveryStatus,
    ValidationStatus,
)

_LONGEST_VALUE = 500


def list_values(extracted: BaseModel) -> list[str]:
    """Lists each value that the model chose freely, once."""
    return list(dict.fromkeys(_values(extracted)))


def draft_extraction(
    prepared: PreparedInput,
    narrative: Narrative,
    review: Review,
    values: Sequence[str],
) -> Draft:
    """Makes the draft, in which each of `values` that a message spells is a fact."""
    analysis = prepared.analysis
    fates = analysis.state.find_dispositions(narrative.text, "").by_key
    known = analysis.list_keys()
    unknown = {key: value for value in values if (key := normalize(value)) and key not in known}
    plain = list(_find_plain_values(unknown.items(), prepared.sources, analysis.secrets))
    analysis.facts.extend(plain)
    dispositions = Dispositions({**fates, **{one.key: Disposition.SUMMARIZED for one in plain}})
    mark = prepared.make_mark(
        CompactionKind.EXTRACTION,
        # The schema decides what is kept, so no fact is required.
        validation_status=ValidationStatus.SKIPPED,
        recovery_status=RecoveryStatus.NONE_APPLICABLE,
    )
    message = HumanMessage(narrative.text, id=mark.summary_id)
    return Draft(prepared, message, mark, dispositions, review, narrative.shown)


def _values(value: Any) -> Iterator[str]:
    """Passes over field names, defaults, booleans or enumerated words."""
    if isinstance(value, BaseModel):
        fields = type(value).model_fields
        for name, item in value:
            field = fields.get(name)
            if name in value.model_fields_set and not (field and _is_choice(field.annotation)):
                yield from _values(item)
    elif isinstance(value, dict):
        yield from _values(list(value.items()))
    elif isinstance(value, list | tuple | set | frozenset):
        for item in value:
            yield from _values(item)
    elif not isinstance(value, bool | Enum | None):
        yield str(value)


def _is_choice(annotation: Any) -> bool:
    """Tells whether the type holds only literals, as `list[Literal["a", "b"]] | None` does."""
    if get_origin(annotation) is Literal:
        return True
    parts = [part for part in get_args(annotation) if part not in (NoneType, ...)]
    return bool(parts) and all(map(_is_choice, parts))


def _find_plain_values(
    values: Iterable[tuple[str, str]], history: Sequence[BaseMessage], secrets: KnownSecrets
) -> Iterator[IndexedFact]:
    """Finds the values without an identifier's shape, such as names, in the messages."""
    originals = [
        (index, text := render(message), secrets.hide(text).lower())
        for index, message in enumerate(history)
        if not (is_derived(message) or is_recalled(message))
    ]
    for key, value in values:
        if len(value) > _LONGEST_VALUE:
            continue
        # Only Latin letters and digits continue a word: Chinese and Japanese have no spaces.
        whole = re.compile(rf"(?<![A-Za-z0-9]){re.escape(value)}(?![A-Za-z0-9])", re.IGNORECASE)
        lowered = value.lower()
        mentions = [
            (index, *match.span())
            # What masking removes may be a password, whose fingerprint could be guessed.
            for index, text, masked in originals
            if lowered in masked and (match := whole.search(text))
        ]
        if mentions:
            yield IndexedFact(key, value, FactKind.VALUE, False, False, mentions)
