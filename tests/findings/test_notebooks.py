"""What a notebook shows: views of the objects, and progress."""

from html.parser import HTMLParser

import numpy as np
import pandas as pd
import pytest
from fields import fields, hide
from IPython.core.interactiveshell import InteractiveShell

import corrkernel as ck
from corrkernel._base import notebook
from corrkernel._base.progress import listening, report

NAME = "<script>alert(1)</script>"


class Page(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.tags, self.text = set(), ""
        self.feed(html)

    def handle_starttag(self, tag, attrs):
        self.tags.add(tag)

    def handle_data(self, data):
        self.text += f"{data} "


def test_views_hold_the_figures_and_names_stay_text():
    table = pd.DataFrame(hide(fields(60, (3,)), 0.2), columns=[NAME, "b", "c"])
    result = ck.fill(table, targets=[NAME, "b"], kernel="correlation")
    validation = result.model.validation
    rmse, expected = f"{validation.rmse[NAME]:.4g}", f"{validation.expected_rmse[NAME]:.4g}"
    for shown, figure in (
        (result, f"{table[NAME].isna().sum()}"),
        (result.model, expected),
        (validation, rmse),
    ):
        page = Page(shown._repr_html_())
        assert "script" not in page.tags and NAME in page.text and figure in page.text.split()


def test_the_rows_of_a_series_are_not_shown_as_sites():
    series = pd.Series(hide(fields(20, (1,)), 0.2)[:, 0])
    assert "site: 20" not in ck.fill(series, kernel="correlation")._repr_html_()


def test_an_archive_too_small_to_validate_says_so():
    model = ck.fit(np.array([[0.0, 1], [1, 3]]), kernel="correlation", gamma=0.1)
    assert "Signals learned from" in model._repr_html_()
    assert "untested" in ck.Validation([])._repr_html_()
    with pytest.raises(ValueError, match="too small"):
        ck.Validation([]).plot()


def test_progress_shows_in_a_kernel_alone_and_goes_with_the_cell(monkeypatch, tmp_path):
    monkeypatch.setenv("IPYTHONDIR", str(tmp_path))
    monkeypatch.setattr(notebook, "_PATIENCE", 0.0)
    monkeypatch.setattr(notebook, "_REFRESH", 0.0)
    shell, shown = InteractiveShell.instance(), []
    monkeypatch.setattr(
        shell.display_pub, "publish", lambda data, **more: shown.append((data["text/html"], more))
    )
    try:
        report("In a terminal", 1, 2)
        shell.kernel = object()
        with listening(lambda *_: None):
            report("Heard elsewhere", 1, 2)
        assert not shown
        report(NAME, 1, 3)
        report("Filling", 2, 3)
        shell.events.trigger("post_run_cell", None)
    finally:
        shell.restore_sys_module_state()
        InteractiveShell.clear_instance()
    (first, opened), (second, updated), (last, _) = shown
    assert Page(first).tags == {"progress"} and NAME in Page(first).text
    assert 'value="2" max="3"' in second and last == ""
    assert updated["update"] and updated["transient"] == opened["transient"]
