"""The HTML reports and the demo, as a browser shows them."""

import shutil
import subprocess
import sys
from contextlib import chdir

import pandas as pd
import pytest
from fields import fields, hide
from playwright.sync_api import sync_playwright
from typer.testing import CliRunner

from corrkernel._cli import app

CHROMIUM = shutil.which("chromium") or shutil.which("chromium-browser")
MARKUP = "<script>document.title='x'</script>"


def run(*words, status=0):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(sys, "argv", ["corrkernel", *words])
        result = CliRunner().invoke(app, words, catch_exceptions=False)
    assert result.exit_code == status, result.output
    return result.output


@pytest.fixture(scope="module")
def visit():
    """Open a page at some width; check that it is whole, fits, and asks for nothing else."""
    if CHROMIUM is None:
        pytest.skip("needs chromium on the PATH")
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=CHROMIUM)

        def visit(path, width=1200):
            page, asked = browser.new_page(viewport={"width": width, "height": 800}), []
            page.on("request", lambda request: asked.append(request.url))
            page.goto(path.as_uri())
            assert [url for url in asked if not url.startswith("data:")] == [path.as_uri()]
            assert page.evaluate("document.documentElement.scrollWidth") <= width
            assert min(page.evaluate("[...document.images].map(i => i.naturalWidth)")) > 400
            assert page.locator("script").count() == 0
            return page

        yield visit


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("reports")
    names = [f"{MARKUP}{letter}" for letter in "abcdef"]
    table = pd.DataFrame(fields(40, (6,)), pd.date_range("2020-01-01", periods=40), names)
    table.to_csv(folder / "archive.csv", index_label="date")
    (30 * table[:3] + 0 * hide(table[:3].to_numpy(), 0.3)).to_csv(
        folder / "odd <b>.csv", index_label="date"
    )
    with chdir(folder):
        run("fit", "archive.csv", "--window", "0", "-o", "model.nc", "--report", "fit.html")
    return folder


def test_the_fit_report_has_the_baselines_the_coverage_and_its_command(folder, visit):
    page = visit(folder / "fit.html", 390)
    assert page.inner_text("pre").startswith("corrkernel fit archive.csv --window 0")
    assert {"corrkernel", "gappy POD", "95% coverage"} < set(page.locator("th").all_inner_texts())


@pytest.mark.filterwarnings("default")
def test_warnings_reach_the_page_and_users_text_stays_text(folder, visit):
    with chdir(folder):
        run("fill", "odd <b>.csv", "--model", "model.nc", "-o", "out.csv", "--report", "fill.html")
        run("place", "--model", "model.nc", "-n", "2", "-o", "plan.csv", "--report", "place.html")
    page = visit(folder / "fill.html")
    assert "unlike the archive" in page.inner_text("aside")
    assert "'odd <b>.csv'" in page.inner_text("pre")
    assert visit(folder / "place.html", 390).inner_text("table").count(MARKUP) == 2


def test_a_report_that_cannot_be_written_stops_the_command_first(folder):
    encode = "encode", "archive.csv", "--model", "model.nc", "--epsilon", "0.5", "-o", "code.nc"
    with chdir(folder):
        assert "archive.html" in run(*encode, "--force", "--report", "archive.csv", status=1)
        assert "--force" in run(*encode, "--report", "fit.html", status=1)
        assert not (folder / "code.nc").exists()
        run(*encode, "--report", "code.html")
    assert "Support points per signal" in (folder / "code.html").read_text("utf-8")


def test_the_demo_does_four_jobs_and_ends_by_naming_its_report(tmp_path, visit):
    output = run("demo", "-o", str(tmp_path))
    assert "synthetic" in output
    assert output.endswith(f"{tmp_path / 'report.html'}\n")
    errors = [float(line.split()[-2]) for line in output.splitlines() if line.startswith("  RMSE")]
    assert errors[0] < 0.8 * min(errors[1:])
    assert (tmp_path / "filled.png").read_bytes().startswith(b"\x89PNG")
    headings = visit(tmp_path / "report.html", 390).locator("h2").all_inner_texts()
    assert [h.split()[1] for h in headings if h[0].isdigit()] == [
        "Fill",
        "Encode",
        "Place",
        "Extract",
    ]


def test_a_missing_extra_is_named_with_its_command(tmp_path):
    code = "import sys; sys.modules['iris_sample_data'] = None\n"
    code += "from corrkernel._cli import main; main()"
    command = [sys.executable, "-c", code, "demo"]
    result = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert result.returncode == 1
    assert 'pip install ".[demo]"' in result.stderr
    assert not any(tmp_path.iterdir())
