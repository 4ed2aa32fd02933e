"""Records as a W3C PROV document: messages and facts are entities, compactions are activities."""

from collections.abc import Iterable
from typing import TYPE_CHECKING, TextIO
from urllib.parse import quote

from contextsage.errors import ConfigurationError
from contextsage.records import Compaction, Disposition, Source

if TYPE_CHECKING:
    from prov.model import ProvDocument

_ACTIVITY_FIELDS = {
    "thread_id",
    "kind",
    "generation",
    "checkpoint_ns",
    "checkpoint_id",
    "trigger_reason",
    "validation_status",
    "recovery_status",
    "input_tokens",
    "output_tokens",
    "dropped_facts",
    "unsourced_facts",
    "backfilled",
    "superseded",
}


def write_prov(records: Iterable[Compaction], file: TextIO) -> None:
    """Writes one PROV-JSON document, which the library builds in memory."""
    try:
        from prov.model import ProvDocument
    except ImportError as error:
        raise ConfigurationError(
            "the prov format needs the prov library: install ContextSage with its `prov` extra"
        ) from error
    document = ProvDocument()
    document.add_namespace("cs", "urn:contextsage:")
    for record in records:
        _add_facts(document, record, *_add_messages(document, record))
    file.write(f"{document.unified().serialize(format='json')}\n")


def _add_messages(document: "ProvDocument", record: Compaction) -> tuple[str, dict[int, str]]:
    """Returns the names of the new message, and of the sources by their positions."""
    fields = record.model_dump(mode="json", include=_ACTIVITY_FIELDS, exclude_none=True)
    activity = _name("compaction", record.thread_id, record.summary_id)
    attributes = {f"cs:{name}": value for name, value in fields.items()}
    document.activity(activity, endTime=record.created_at, other_attributes=attributes)
    made = _name("message", record.thread_id, record.summary_id, record.summary_digest)
    document.entity(made, {"cs:message_id": record.summary_id})
    document.wasGeneratedBy(made, activity, record.created_at)
    names = {}
    for source in record.sources:
        name = names[source.position] = _source_name(record, source)
        known = {"cs:message_id": source.message_id} if source.message_id else {}
        document.entity(name, {**known, "cs:role": source.role.value})
        document.used(activity, name, other_attributes={"cs:shown": source.shown})
        document.wasDerivedFrom(made, name, activity)
    return made, names


def _add_facts(
    document: "ProvDocument", record: Compaction, made: str, sources: dict[int, str]
) -> None:
    for fact in record.facts:
        if fact.must_keep or fact.disposition is Disposition.UNSOURCED:
            name = _name("fact", record.thread_id, fact.fact_id)
            document.entity(name, {"cs:kind": fact.kind.value})
            fate = {"cs:disposition": fact.disposition.value}
            document.wasInfluencedBy(made, name, other_attributes=fate)
            for mention in fact.mentions:
                span = {"cs:start": mention.start, "cs:end": mention.end}
                document.wasQuotedFrom(name, sources[mention.position], other_attributes=span)


def _source_name(record: Compaction, source: Source) -> str:
    # The digest tells apart two versions of a message that was edited under one ID.
    identity = source.message_id or f"{record.summary_id}#{source.position}"
    return _name("message", record.thread_id, identity, source.digest)


def _name(*parts: str) -> str:
    return "cs:" + "/".join(quote(part, safe="") for part in parts)
