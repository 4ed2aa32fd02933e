"""The record of an extraction: which of its values come from where, and which from nowhere."""

import re
from collections.abc import Iterable, Iterator, Sequence
from enum import Enum
from types import NoneType
from typing import Any, Literal, get_args, get_origin

from langchain_core.messages import BaseMessage, HumanMessage
from pydantic import BaseModel

from contextsage.analysis.facts.secrets import mask_secrets
from contextsage.analysis.passages import Finding
from contextsage.fingerprints import normalize
from contextsage.marks import is_derived, is_recalled
from contextsage.messages import render
from contextsage.records import (
    CompactionKind,
    Disposition,
    FactKind,
    RecoveryStatus,
    ValidationStatus,
)
from contextsage.summary.drafts import Draft
from contextsage.summary.pipeline import Job, Material, Pipeline
from contextsage.summary.validation import presence

_LONGEST_VALUE = 500


def extraction_draft(pipeline: Pipeline, job: Job, material: Material, found: BaseModel) -> Draft:
    """Its message, which nobody is given, has the values of `found`, one on each line."""
    values = list(dict.fromkeys(_values(found)))
    text, analysis = "\n".join(values), material.analysis
    dispositions = list(presence(analysis, text))
    inventions = pipeline.inventions(job, analysis, text, (0, len(text)))

    known = {finding.key for finding in analysis.findings}
    unknown = {key: value for value in values if (key := normalize(value)) and key not in known}
    plain = list(_plain_findings(unknown.items(), job.history))
    analysis.findings.extend(plain)
    dispositions += [Disposition.SUMMARIZED] * len(plain)

    mark = job.mark(
        CompactionKind.EXTRACTION,
        material.positions,
        # The schema decides what is kept, so no fact is required.
        validation_status=ValidationStatus.SKIPPED,
        recovery_status=RecoveryStatus.NONE_APPLICABLE,
        skipped=sorted(analysis.skipped),
    )
    return Draft(
        job.history,
        job.ordinals,
        material.positions,
        HumanMessage(text, id=mark.summary_id),
        mark,
        analysis,
        dispositions,
        inventions,
        shown=material.positions,
    )


def _values(value: Any) -> Iterator[str]:
    """What the model chose freely: no field names, defaults, booleans or enumerated words."""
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
    """Whether the type holds nothing but literals, as `list[Literal["a", "b"]] | None` does."""
    if get_origin(annotation) is Literal:
        return True
    parts = [part for part in get_args(annotation) if part not in (NoneType, ...)]
    return bool(parts) and all(map(_is_choice, parts))


def _plain_findings(
    values: Iterable[tuple[str, str]], history: Sequence[BaseMessage]
) -> Iterator[Finding]:
    """The values that have no identifier's shape, such as names, where a message spells them."""
    originals = [
        (index, text := render(message), mask_secrets(text).lower())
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
            yield Finding(key, value, FactKind.VALUE, False, False, mentions)
