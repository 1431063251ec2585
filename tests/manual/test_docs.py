"""The manual's code runs, its commands parse, and its links lead somewhere."""

import re
import shlex
from pathlib import Path

import matplotlib
import pytest
import typer
import xarray as xr
from fields import fields, hide

import corrkernel as ck
from corrkernel._cli import app

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]
TEXTS = {page: page.read_text("utf-8") for page in PAGES}
each_page = pytest.mark.parametrize("page", PAGES, ids=[page.name for page in PAGES])


@pytest.mark.parametrize(
    "page",
    [p for p in PAGES if "```python" in TEXTS[p] and p.parent.name != "recipes"],
    ids=lambda p: p.name,
)
def test_code_blocks_run_in_order(page, tmp_path, monkeypatch):
    matplotlib.use("agg")
    monkeypatch.chdir(tmp_path)
    # The README starts from a user's own file.
    xr.DataArray(hide(fields(12, (8, 9)), 0.3), name="sst").to_netcdf("sst.nc")
    namespace = {}
    for block in re.findall(r"```python\n(.*?)```", TEXTS[page], re.DOTALL):
        exec(compile(block, page.name, "exec"), namespace)


def test_commands_parse_and_every_flag_is_documented():
    commands, manual = typer.main.get_command(app).commands, "\n".join(TEXTS.values())
    lines = re.findall(r"^corrkernel (.*)", "".join(manual.split("```")[1::2]), re.MULTILINE)
    assert len(lines) > 15
    for name, *words in (shlex.split(line, comments=True) for line in lines):
        commands[name].make_context(name, words)
    flags = {max(o.opts, key=len) for command in commands.values() for o in command.params}
    assert [f for f in flags if f[0] == "-" and not re.search(rf"{f}\b", manual)] == []


def test_every_public_name_is_in_the_reference():
    members = [m for kind in (ck.Model, ck.Reconstruction) for m in dir(kind) if m[0] != "_"]
    reference = TEXTS[ROOT / "docs" / "api.md"]
    assert [
        name for name in (*ck.__all__, *members) if not re.search(rf"\b{name}\b", reference)
    ] == []


@each_page
def test_links_lead_to_files_and_headings(page):
    for target, heading in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", TEXTS[page]):
        path = (page.parent / target).resolve() if target else page
        assert path.exists(), target
        if heading:
            titles = re.findall(r"^#+ (.*)", path.read_text("utf-8"), re.MULTILINE)
            assert heading in [re.sub(r"[^\w -]", "", t.lower()).replace(" ", "-") for t in titles]
