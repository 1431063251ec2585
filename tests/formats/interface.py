"""The public interface of the corrkernel that is imported, as plain data.

Running this file with commit 636cb1c on the path printed `released_interface.json`.
"""

import dataclasses
import dis
import enum
import importlib
import inspect
import json
import typing

import typer

MODULES = "corrkernel", "corrkernel.estimators", "corrkernel.methods"


def arguments(function):
    """Each argument as [name, kind], with its default after those if it has one."""
    return [
        [one.name, one.kind.name] + [repr(one.default)] * (one.default is not one.empty)
        for one in inspect.signature(function).parameters.values()
        if one.name not in ("self", "cls") and not one.name.startswith("_")
    ]


def members(kind):
    """The public methods of a class with their arguments, and its other attributes with None."""
    ours = [base for base in kind.__mro__ if base.__module__.startswith("corrkernel")]
    names = {name for base in ours for name in (*vars(base), *inspect.get_annotations(base))}
    found = {}
    for name in sorted(names):
        if not name.startswith("_") or name in ("__len__", "__iter__", "__getitem__"):
            member = getattr(kind, name, None)
            found[name] = arguments(member) if callable(member) else None
    # Users make the estimators themselves, but get the other classes from functions.
    if kind.__module__ == "corrkernel.estimators":
        found["__init__"] = arguments(kind.__init__)
    elif not dataclasses.is_dataclass(kind):  # attributes may be set in __init__ alone
        found |= dict.fromkeys(_assigned(kind) - set(found))
    return found


def _assigned(kind):
    code = getattr(kind.__init__, "__code__", None)
    steps = dis.get_instructions(code) if code else ()
    return {s.argval for s in steps if s.opname == "STORE_ATTR" and not s.argval.startswith("_")}


def names():
    """Every public name, with its arguments, or None if it cannot be called."""
    found = {}
    for module in map(importlib.import_module, MODULES):
        for name in module.__all__:
            thing, path = getattr(module, name), f"{module.__name__}.{name}"
            found[path] = None if inspect.isclass(thing) else arguments(thing)
            if inspect.isclass(thing):
                found |= {f"{path}.{key}": value for key, value in sorted(members(thing).items())}
    return found


def commands():
    """Every command's positional arguments in order, and each of its flags by every spelling."""
    from corrkernel._cli import app

    root, found = typer.main.get_command(app), {}
    for name, command in {"": root, **root.commands}.items():
        hints = typing.get_type_hints(command.callback)
        positional = [one for one in command.params if one.param_type_name == "argument"]
        for place, one in enumerate(positional):
            found[f"{name} argument {place}"] = _described(one, hints[one.name])
        for one in command.params:
            for flag in (*one.opts, *one.secondary_opts) * (one not in positional):
                found[f"{name} {flag}".strip()] = _described(one, hints[one.name])
        for flag in root.context_settings["help_option_names"]:
            found[f"{name} {flag}".strip()] = {}
    return found


def _described(parameter, hint):
    options = [kind for kind in (hint, *typing.get_args(hint)) if isinstance(kind, enum.EnumType)]
    default = getattr(parameter.default, "value", parameter.default)
    return {
        "required": parameter.required,
        "values": 0 if getattr(parameter, "is_flag", False) else parameter.nargs,
        "repeats": parameter.multiple,
        "default": None if parameter.required else str(default),
        "choices": [choice.value for kind in options for choice in kind],
    }


if __name__ == "__main__":
    parts = []
    for title, entries in ("names", names()), ("commands", commands()):
        lines = (f"{json.dumps(key)}: {json.dumps(value)}" for key, value in entries.items())
        parts.append(f'"{title}": {{\n' + ",\n".join(lines) + "\n}")
    print("{" + ",\n".join(parts) + "}")
