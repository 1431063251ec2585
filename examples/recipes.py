"""Run the Python of the manual's recipes, as it stands in docs/recipes, and keep their pictures.

With --data it reads the real files from that folder. Without, it makes small stand-ins for them.
"""

import argparse
import contextlib
import re
import shutil
import tempfile
from pathlib import Path

import matplotlib
from stand_ins import STAND_INS

RECIPES = Path(__file__).parent.parent / "docs" / "recipes"
_DOTS_PER_INCH = 80


def run(name: str, work: Path, data: Path | None = None) -> dict[str, object]:
    """Run one recipe in the folder `work`, and return the variables that it made."""
    text, variables = (RECIPES / f"{name}.md").read_text("utf-8"), {}
    for file, make in STAND_INS.items():
        if file in text:
            shutil.copy(data / file, work) if data else make(work / file)
    matplotlib.use("agg")
    with contextlib.chdir(work), matplotlib.rc_context({"savefig.dpi": _DOTS_PER_INCH}):
        for block in re.findall(r"```python\n(.*?)```", text, re.DOTALL):
            exec(compile(block, f"{name}.md", "exec"), variables)
    return variables


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", help="run only these recipes")
    parser.add_argument("--data", type=Path, help="the folder of the real files")
    parser.add_argument("--pictures", type=Path, default=Path(), help="where the pictures go")
    arguments = parser.parse_args()
    for name in arguments.names or sorted(page.stem for page in RECIPES.glob("*.md")):
        print(f"\n{name}")
        with tempfile.TemporaryDirectory() as work:
            run(name, Path(work), arguments.data)
            shutil.copy(Path(work, f"{name}.png"), arguments.pictures)
