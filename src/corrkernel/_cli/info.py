"""``corrkernel info``."""

from dataclasses import replace
from pathlib import Path

import corrkernel as ck
from corrkernel._cli import options
from corrkernel._cli.console import print_facts, progress_bars, say
from corrkernel._cli.encode import code_facts
from corrkernel._cli.flag_groups import Reading


def info(
    inputs: options.Inputs,
    *,
    reading: Reading,
    helper: options.Helper = None,
) -> None:
    """Explain a data, model or code file.

    For data, it shows how the other commands would read them with the same flags.
    """
    from corrkernel._cli.inputs import opened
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
        grid, catalogue = parts_of(model).grid, parts_of(model).catalogue
        targets = catalogue.names[: catalogue.targets]
        print_facts(
            [
                ("Format", "corrkernel model"),
                ("Variable", "unnamed" if grid.name is None else ", ".join(map(str, targets))),
                ("Units", grid.units or "not stated"),
                ("Sites", f"{grid.size:,} {grid.summary()}" if grid.dims else "one place"),
                ("Model", Coder(parts_of(model)).fingerprint[:12]),
            ]
        )
        say(f"\n{model!r}\n\n{model.validation}")
        return

    def explain(names: list[str] | None) -> None:
        with progress_bars(), opened(inputs, replace(reading, var=names), helper) as data:
            sites, parts = data.site_arguments(), [data]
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
        explain(reading.var)
    except SeveralVariablesError as several:
        say(f"Other commands need --var to choose among {', '.join(several.names)}.")
        for name in several.names:
            say()
            explain([name])
