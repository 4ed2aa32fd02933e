"""Describes the public interface as JSON values, and finds what a later one has broken.

A description maps each name to an entry. An entry's `parameters` say how it can be called, and its
other keys must stay as they are.
"""

import enum
import importlib
import inspect
from unittest import mock

from pydantic import BaseModel
from typer.core import TyperGroup

from tests.releases.programs import run_command

PUBLIC_SPECIAL_METHODS = {"__call__", "__enter__", "__exit__", "__aenter__", "__aexit__"}


def describe_modules(modules):
    """Describes what the modules with these names export."""
    exports = {}
    for module in map(importlib.import_module, modules):
        exports |= {f"{module.__name__}.{name}": getattr(module, name) for name in module.__all__}
    return describe_objects(exports)


def describe_objects(exports):
    """Describes named functions, constants and classes, with the members of the classes."""
    entries = {}
    for name, value in exports.items():
        entries[name] = _describe_value(value)
        if inspect.isclass(value):
            entries |= {f"{name}.{key}": entry for key, entry in _describe_members(value)}
            entries |= {f"{name}({base})": {} for base in _name_public_bases(value, exports)}
    return entries


def _describe_value(value):
    if isinstance(value, enum.Enum):
        return {"value": value.value}
    if not callable(value):
        return {"callable": False}
    entry = {"callable": True, "async": inspect.iscoroutinefunction(value)}
    try:
        parameters = inspect.signature(value).parameters.values()
    except ValueError:  # some built-ins have no signature
        return entry
    return entry | {"parameters": [_describe_parameter(*one) for one in enumerate(parameters)]}


def _describe_parameter(position, parameter):
    stars = {parameter.VAR_POSITIONAL: "*", parameter.VAR_KEYWORD: "**"}.get(parameter.kind)
    # A caller never writes `self`, nor the name of a parameter that is only positional.
    unnamed = parameter.kind == parameter.POSITIONAL_ONLY or parameter.name == "self"
    return {
        "label": parameter.name,
        "names": [] if unnamed else [stars or parameter.name],
        "position": position if parameter.kind < parameter.KEYWORD_ONLY else None,
        "required": not stars and parameter.default is parameter.empty,
    }


def _describe_members(cls):
    for name in {*dir(cls), *getattr(cls, "__members__", ())}:
        if not name.startswith("_") or name in PUBLIC_SPECIAL_METHODS:
            yield name, _describe_value(getattr(cls, name, None))
    if issubclass(cls, BaseModel):
        yield from ((name, {"callable": False}) for name in cls.model_fields)


def _name_public_bases(cls, exports):
    """Yields the bases that a program can name in `except` or `isinstance`."""
    for base in cls.__mro__[1:]:
        if base.__module__.partition(".")[0] != cls.__module__.partition(".")[0]:
            yield base.__name__
        yield from (name for name, value in exports.items() if value is base)


def describe_commands():
    """Describes the `contextsage` command and all its subcommands."""
    # Catching the command as it starts needs no knowledge of the module that builds it.
    with mock.patch.object(TyperGroup, "main", autospec=True, return_value=0) as main:
        run_command("--help")
    return describe_command("contextsage", main.call_args.args[0])


def describe_command(name, command, parent=None):
    """Describes a command of Typer's and those below it."""
    context = command.context_class(command, parent=parent, **command.context_settings)
    parameters = command.get_params(context)
    positional = [one for one in parameters if one.param_type_name == "argument"]
    entries = {name: {"parameters": [_describe_option(one, positional) for one in parameters]}}
    for word, subcommand in getattr(command, "commands", {}).items():
        entries |= describe_command(f"{name} {word}", subcommand, context)
    return entries


def _describe_option(parameter, positional):
    position = positional.index(parameter) if parameter in positional else None
    flags = [*parameter.opts, *parameter.secondary_opts] if position is None else []
    variables = [parameter.envvar] if isinstance(parameter.envvar, str) else parameter.envvar or []
    return {
        "label": flags[0] if flags else parameter.name,
        "names": [*flags, *variables],
        "position": position,
        "required": parameter.required,
        "switch": getattr(parameter, "is_flag", False),
        "repeats": parameter.multiple or parameter.nargs == -1,
    }


def find_breaks(old, new):
    """Lists each way in which a program written for the old description fails with the new one."""
    breaks = []
    for name, entry in old.items():
        if name not in new:
            breaks.append(f"{name} is gone")
            continue
        for key, before in entry.items():
            after = new[name].get(key)
            if key == "parameters":
                breaks += [f"{name}: {one}" for one in _compare_parameters(before, after or [])]
            elif after != before:
                breaks.append(f"{name}: {key} was {before!r} and is {after!r}")
    return breaks


def _compare_parameters(old, new):
    added = list(new)
    for before in old:
        after = next((one for one in added if _is_same_parameter(before, one)), None)
        if after is None:
            yield f"{before['label']} is gone"
        else:
            added.remove(after)
            yield from (f"{before['label']} {one}" for one in _compare_parameter(before, after))
    yield from (f"{one['label']} is new and required" for one in added if one["required"])


def _is_same_parameter(before, after):
    if before["names"]:
        return not set(before["names"]).isdisjoint(after["names"])
    return before["position"] == after["position"]


def _compare_parameter(before, after):
    yield from (f"has lost {name}" for name in before["names"] if name not in after["names"])
    if before["position"] not in (None, after["position"]):
        yield "has lost its position"
    if after["required"] and not before["required"]:
        yield "has become required"
    if before.get("switch") != after.get("switch"):
        yield "has changed whether it takes a value"
    if before.get("repeats") and not after["repeats"]:
        yield "no longer takes several values"
