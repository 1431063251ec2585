"""Every name, argument, command and flag of commit 636cb1c is still there. Additions are free."""

import json
from pathlib import Path

import pytest
from formats import interface

RELEASED = json.loads((Path(__file__).parent / "released_interface.json").read_text())
# The release's `fill(**options)` took the keywords of `fit`, which may now be spelled out.
PASSED_ON = {"corrkernel.fill": "corrkernel.fit"}
POSITIONAL = "POSITIONAL_ONLY", "POSITIONAL_OR_KEYWORD"


def broken_calls(released, current):
    """The arguments at which a call that fitted `released` now fails or means something else."""
    places = {argument[0]: place for place, argument in enumerate(current)}
    takes_any = any(kind == "VAR_KEYWORD" for _, kind, *_ in current)
    broken = []
    for place, (name, kind, *default) in enumerate(released):
        if name not in places:
            broken += [name] * (kind != "KEYWORD_ONLY" or not takes_any)
            continue
        _, new_kind, *new_default = current[places[name]]
        moved = kind in POSITIONAL and places[name] != place
        narrowed = new_kind not in (kind, "POSITIONAL_OR_KEYWORD")
        broken += [name] * bool(moved or narrowed or (default and default != new_default))
    known = {argument[0] for argument in released}
    required = [name for name, kind, *default in current if not default and "VAR" not in kind]
    return broken + [name for name in required if name not in known]


def test_released_names_take_the_released_arguments():
    current, broken = interface.names(), {}
    for name, released in RELEASED["names"].items():
        if name in PASSED_ON:
            released = released[:-1] + RELEASED["names"][PASSED_ON[name]][1:]
        if name not in current or (released is None) != (current[name] is None):
            broken[name] = "missing, or of another kind"
        elif released is not None and (arguments := broken_calls(released, current[name])):
            broken[name] = arguments
    assert not broken


def test_released_commands_take_the_released_flags():
    current = interface.commands()
    for name, released in RELEASED["commands"].items():
        now = current[name]
        if released:
            assert now["required"] <= released["required"], name
            assert now["repeats"] >= released["repeats"], name
            assert now["values"] in (released["values"], -1), name
            assert released["required"] or now["default"] == released["default"], name
            assert not now["choices"] or set(now["choices"]) >= set(released["choices"]), name
    added = current.keys() - RELEASED["commands"].keys()
    released_commands = {name.split()[0] for name in RELEASED["commands"]}
    assert not [n for n in added if n.split()[0] in released_commands and current[n]["required"]]


@pytest.mark.parametrize(
    ("function", "broken"),
    [
        (lambda a, b=1, new=0, *, c=2, newer=0: 0, []),
        (lambda a, b=1, c=2: 0, []),
        (lambda a, new=0, b=1, *, c=2: 0, ["b"]),
        (lambda a, *, b=1, c=2: 0, ["b"]),
        (lambda a, b=1, *, c=3: 0, ["c"]),
        (lambda a, b=1: 0, ["c"]),
        (lambda a, b=1, *, c=2, new: 0, ["new"]),
    ],
)
def test_the_comparison_tells_additions_from_breaks(function, broken):
    released = interface.arguments(lambda a, b=1, *, c=2: 0)
    assert broken_calls(released, interface.arguments(function)) == broken
