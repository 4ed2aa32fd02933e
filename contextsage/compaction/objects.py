"""From whatever a model answered to an instance of the caller's schema."""

import json
from collections.abc import Mapping
from typing import Any, TypeVar

from langchain_core.messages import AIMessage, BaseMessage
from langchain_core.utils.json import parse_json_markdown
from pydantic import BaseModel, ValidationError

from contextsage.errors import ModelError

Schema = TypeVar("Schema", bound=BaseModel)

_NAMED_FAULTS = 5


def validated(answer: Any, schema: type[Schema]) -> Schema:
    """`answer` as a `schema`. It may also be the error that parsing it raised elsewhere."""
    if isinstance(answer, schema):
        return answer
    if isinstance(answer, Exception):
        raise _invalid(answer, schema) from answer
    if isinstance(answer, AIMessage) and answer.tool_calls:
        answer = answer.tool_calls[0]["args"]
    elif isinstance(answer, BaseMessage):
        answer = str(answer.text)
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
        raise _invalid(error, schema) from error


def _invalid(error: Exception, schema: type[BaseModel]) -> ModelError:
    """Names the schema's fields and the kinds of fault. All else in `error` may be content."""
    cause = error if isinstance(error, ValidationError) else error.__cause__
    if not isinstance(cause, ValidationError):
        return ModelError(f"the model's answer is no valid {schema.__name__}: it is not JSON")
    declared = {
        known: name
        for name, field in schema.model_fields.items()
        for known in (name, field.alias or name)
    }
    faults = dict.fromkeys(
        f"{declared.get(str(next(iter(fault['loc']), '')), 'the object')} ({fault['type']})"
        for fault in cause.errors()
    )
    named = ", ".join(list(faults)[:_NAMED_FAULTS])
    return ModelError(f"the model's answer is no valid {schema.__name__}: {named}")
