"""What an output records of how it was made."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from importlib.metadata import version
from typing import Any, Self


@dataclass(frozen=True)
class Provenance:
    """The making of a result. It holds no time of day, so that a rerun writes the same file."""

    call: str  # the command, or the call in Python
    inputs: Sequence[str]
    settings: Mapping[str, Any]  # every argument, with arrays described and not copied
    model: str
    validation: Mapping[str, Any]

    def of_command(self, call: str, inputs: Sequence[object], flags: Mapping[str, Any]) -> Self:
        """The same result, as a command made it from files."""
        files = [str(path) for path in inputs if path is not None]
        return replace(self, call=call, inputs=files, settings={**self.settings, **flags})

    def attributes(self, earlier: Mapping[Any, Any]) -> dict[str, str]:
        """Global attributes. The `history` among the `earlier` ones gains a line."""
        release = version("corrkernel")
        lines = str(earlier.get("history", "")).rstrip(), f"corrkernel {release}: {self.call}"
        attributes = {
            "history": "\n".join(filter(None, lines)),
            "corrkernel_version": release,
            "corrkernel_inputs": json.dumps(list(self.inputs)),
            "corrkernel_settings": json.dumps(self.settings, default=str),
            "corrkernel_model": self.model,
            "corrkernel_validation": json.dumps(self.validation),
        }
        # A file's name may hold bytes that are no text.
        return {k: v.encode("utf-8", "backslashreplace").decode() for k, v in attributes.items()}
