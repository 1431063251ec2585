"""``corrkernel info``."""

from dataclasses import replace
from pathlib import Path

import corrkernel as ck
from corrkernel._cli import options
from corrkernel._cli.console import print_facts, progress_bars, say
from corrkernel._cli.encode import code_facts


def info(
    inputs: options.Inputs,
    var: options.Var = None,
    helper: options.Helper = None,
    site: options.Site = None,
    time: options.Time = None,
    dim: options.Dim = None,
    keep: options.Keep = None,
    mask: options.Mask = None,
    coords: options.Coords = None,
    missing: options.Missing = None,
    gaps: options.Gaps = None,
    decimal: options.Decimal = None,
    date_order: options.DateOrder = None,
) -> None:
    """Explain a data, model or code file.

    For data, it shows how the other commands would read them with the same flags.
    """
    from corrkernel._cli.inputs import given, opened
    from corrkernel._io.container import container_kind
    from corrkernel._io.source import SeveralVariablesError
    from corrkernel._io.survey import survey
    from corrkernel._io.variables import MultiSource

    kind = len(inputs) == 1 and Path(inputs[0]).is_file() and container_kind(inputs[0])
    if kind == "code":
        print_facts([("Format", "corrkernel code"), *code_facts(ck.load_code(inputs[0]))])
        return
    if kind:
        from corrkernel._api.model import parts_of
        from corrkernel._run.coder import Coder

        model = ck.load(inputs[0])
        grid = parts_of(model).grid
        print_facts(
            [
                ("Format", "corrkernel model"),
                ("Variable", "unnamed" if grid.name is None else str(grid.name)),
                ("Units", grid.units or "not stated"),
                ("Sites", f"{grid.size:,} {grid.summary()}"),
                ("Model", Coder(parts_of(model)).fingerprint[:12]),
            ]
        )
        say(f"\n{model!r}\n\n{model.validation}")
        return

    reading = given(dim=dim, missing=missing, decimal=decimal, date_order=date_order)
    reading |= given(helpers=helper, site=site, time=time, keep=keep)

    def explain(names: list[str] | None) -> None:
        with progress_bars(), opened(inputs, var=names, mask=mask, gaps=gaps, **reading) as data:
            sites, parts = data.site_arguments(mask, coords), [data]
            if isinstance(data.source, MultiSource):
                parts = [replace(data, source=part) for part in data.source.parts.values()]
            facts = [
                part.source.facts() + survey(part.source, part.read, **sites) for part in parts
            ]
        for number, own in enumerate(facts):
            if number:
                say()
            print_facts(own)

    try:
        explain(var)
    except SeveralVariablesError as several:
        say(f"Other commands need --var to choose among {', '.join(several.names)}.")
        for name in several.names:
            say()
            explain([name])
