"""Fills the caller's schema from a conversation."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Generic, TypeVar, Unpack

from langchain_core.exceptions import OutputParserException
from langchain_core.messages import BaseMessage
from langchain_core.utils.json import parse_json_markdown
from pydantic import BaseModel, ValidationError

from contextsage._util.steps import Steps, arun, offload, run
from contextsage.analysis.folding.quoted import fold_passage
from contextsage.analysis.types import Folded
from contextsage.compaction.engine import Engine, Options
from contextsage.compaction.extraction.record import draft_extraction, list_values
from contextsage.compaction.extraction.runnables import RunnableGenerator
from contextsage.errors import ConfigurationError, ModelError
from contextsage.formats.messages import content_text
from contextsage.formats.openai import Messages, read_messages
from contextsage.pipeline.drafts import Draft, Review
from contextsage.pipeline.model import (
    ATTEMPTS,
    GenerateObjectFn,
    ModelCaller,
    invoke_quietly,
    retry,
)
from contextsage.pipeline.prepare import PreparedInput, prepare_message
from contextsage.pipeline.prompts import EXTRACTION_INSTRUCTIONS, write_chat
from contextsage.pipeline.replies import read_reply
from contextsage.pipeline.summarize import Narrative
from contextsage.telemetry import compaction_span

Schema = TypeVar("Schema", bound=BaseModel)

_NAMED_FAULTS = 5


def extract_key_facts(
    messages: Messages,
    schema: type[Schema],
    model: Any = None,
    generate: GenerateObjectFn | None = None,
    **options: Unpack[Options],
) -> Schema:
    """Fills in an instance of the pydantic `schema` from `messages`.

    Args:
        messages: LangChain messages or role/content dicts.
        schema: A pydantic model class.
        model: A chat model with structured output, or its name. With `generate`, anything.
        generate: Your own function to call instead of the model; see `generate_object_from`.
        options: With `provenance_store` and `thread_id` the values can be traced, and identifiers
            that no message holds are recorded as unsourced. The rest as for `summarize_messages`.

    Raises:
        ModelError: The model failed, or its answer does not fit the schema.
    """
    return run(_extract(messages, schema, model, generate, options))


async def aextract_key_facts(
    messages: Messages,
    schema: type[Schema],
    model: Any = None,
    generate: GenerateObjectFn | None = None,
    **options: Unpack[Options],
) -> Schema:
    """This is the async twin of `extract_key_facts`."""
    return await arun(_extract(messages, schema, model, generate, options))


def _extract(
    messages: Messages,
    schema: type[Schema],
    model: Any,
    generate: GenerateObjectFn | None,
    options: Options,
) -> Steps[Schema]:
    history, engine = read_messages(messages, "messages"), Engine(options)
    if not history:
        raise ConfigurationError("messages is empty, so there is nothing to extract from")
    if not (isinstance(schema, type) and issubclass(schema, BaseModel)):
        raise ConfigurationError("schema must be a pydantic model class")
    if unused := sorted(options.keys() & {"checker", "on_finding"}):
        raise ConfigurationError(f"{unused[0]} is for summaries, and an extraction has no prose")
    caller = yield from offload(ModelCaller.from_generate, model, generate, schema)
    # A runnable brings its own retries, and running an agent again would repeat its tools' effects.
    attempts = 1 if isinstance(generate, RunnableGenerator) else ATTEMPTS
    compactor = _ExtractionCompactor(range(len(history)), schema, caller, attempts, engine)
    with compaction_span("extract_key_facts"):
        yield from engine.run(history, compactor, lambda made: engine.count(content_text(made)))
    return compactor.extracted


@dataclass
class _ExtractionCompactor(Generic[Schema]):
    """Makes a message, which nobody is given, with one extracted value on each line."""

    positions: Sequence[int]
    schema: type[Schema]
    caller: ModelCaller
    attempts: int
    engine: Engine
    extracted: Schema = field(init=False)

    def write(self, prepared: PreparedInput) -> Steps[Narrative | None]:
        prompt = yield from offload(self._write_prompt, prepared)
        caller = self.caller.with_meter(prepared.meter, EXTRACTION_INSTRUCTIONS)

        def attempt() -> Steps[Any]:
            try:
                return (yield from invoke_quietly(caller.runnable, prompt, caller.meter))
            except (OutputParserException, ValidationError) as error:
                return error  # the call worked, so this is not for a retry to mend

        self.extracted = _validate((yield from retry(attempt, self.attempts)), self.schema)
        return Narrative("\n".join(list_values(self.extracted)), frozenset(self.positions))

    def compose(self, prepared: PreparedInput, narrative: Narrative, review: Review) -> Draft:
        return draft_extraction(prepared, narrative, review, list_values(self.extracted))

    def _write_prompt(self, prepared: PreparedInput) -> list[BaseMessage]:
        """Folds only what would not fit otherwise: the schema may ask for every row of a table."""
        folder = self.engine.pipeline.analyzer.folder
        whole = [
            prepare_message(
                source, fold_passage(passage, lambda text: Folded(text, ())).text, folder
            )
            for source, passage in zip(
                prepared.sources, prepared.analysis.state.passages, strict=True
            )
        ]
        fits = self.engine.counter(whole) <= self.caller.budget.available
        return write_chat(EXTRACTION_INSTRUCTIONS, whole if fits else prepared.folded)


def _validate(answer: Any, schema: type[Schema]) -> Schema:
    """Makes a `schema` of `answer`. It may also be the error that parsing it raised elsewhere."""
    if isinstance(answer, schema):
        return answer
    if isinstance(answer, Exception):
        raise _describe_fault(answer, schema) from answer
    if isinstance(answer, BaseMessage | str):
        calls, text = getattr(answer, "tool_calls", None), read_reply(answer)
        answer = calls[0]["args"] if calls else text
    elif isinstance(answer, BaseModel):
        answer = answer.model_dump(by_alias=True)
    try:
        if isinstance(answer, str):
            # The default parser would complete a reply that was cut off, and so lose facts unseen.
            answer = parse_json_markdown(answer, parser=json.loads)
            return schema.model_validate_json(json.dumps(answer))
        if answer is None:
            raise ModelError(f"the model gave no {schema.__name__}")
        return schema.model_validate(dict(answer) if isinstance(answer, Mapping) else answer)
    except ValueError as error:
        raise _describe_fault(error, schema) from error


def _describe_fault(error: Exception, schema: type[BaseModel]) -> ModelError:
    """Names the schema's fields and the kinds of fault. All else in `error` may be content."""
    cause = error if isinstance(error, ValidationError) else error.__cause__
    if not isinstance(cause, ValidationError):
        return ModelError(f"the model's answer is no valid {schema.__name__}: it is not JSON")
    declared = {
        known: name
        for name, its in schema.model_fields.items()
        for known in (name, its.alias or name)
    }
    faults = dict.fromkeys(
        f"{declared.get(str(next(iter(fault['loc']), '')), 'the object')} ({fault['type']})"
        for fault in cause.errors()
    )
    named = ", ".join(list(faults)[:_NAMED_FAULTS])
    return ModelError(f"the model's answer is no valid {schema.__name__}: {named}")
