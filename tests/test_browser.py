"""Each lesson in a real JupyterLab."""

import contextlib
import re

import nbformat
import pytest
from nbformat.v4 import new_code_cell, new_notebook
from playwright.sync_api import expect

from companion.commands.start import FIRST_LESSON
from companion.resources import NOTEBOOKS
from tests import lab

pytestmark = pytest.mark.slow

LESSONS = sorted(path.name for path in NOTEBOOKS.glob("*.ipynb"))
# These teach nothing new, so they have nothing to explore.
NO_WIDGETS = "07-review-exam.ipynb", "13-second-exam.ipynb", "14-your-own-review.ipynb"
KERNEL = {"kernelspec": {"name": "python3", "display_name": "Python 3"}}


@pytest.fixture(scope="module")
def browser():
    with lab.browser() as browser:
        yield browser


@contextlib.contextmanager
def lab_page(browser, folder):
    with lab.started(folder) as link, lab.new_page(browser) as page:
        page.goto("{}/?token={}".format(*link))
        lab.await_notebook(page, FIRST_LESSON)
        yield page


def test_after_a_restart_a_saved_widget_shows_its_picture(browser, tmp_path):
    cell = new_code_cell("from companion.course import start_here; start_here.explore_threads()")
    (tmp_path / "lessons").mkdir()
    nbformat.write(new_notebook(cells=[cell], metadata=KERNEL), tmp_path / "lessons" / FIRST_LESSON)
    with lab_page(browser, tmp_path) as page:
        lab.run_all_cells(page, FIRST_LESSON)
        page.evaluate("async () => { await jupyterapp.shell.currentWidget.context.save() }")
        expect(page.locator(".noUi-handle").first).to_be_visible(timeout=30_000)
    with lab_page(browser, tmp_path) as page:
        expect(page.locator(".jp-OutputArea-output img")).to_be_visible(timeout=30_000)
        expect(page.locator(".jp-OutputArea")).not_to_contain_text("model not found")


@pytest.fixture(scope="module")
def opened(browser, tmp_path_factory):
    with lab_page(browser, tmp_path_factory.mktemp("lab")) as page:
        yield page


@pytest.fixture
def page(opened):
    yield opened
    opened.evaluate(
        """async () => {
            const panel = jupyterapp.shell.currentWidget;
            await panel.sessionContext.shutdown();
            panel.dispose();
        }"""
    )


@pytest.mark.parametrize("lesson", LESSONS)
def test_run_all_then_move_a_control(lesson, page):
    page.evaluate(
        "async path => { await jupyterapp.commands.execute('docmanager:open', {path}) }", lesson
    )
    lab.run_all_cells(page, lesson)

    expect(page.locator("[data-mime-type='application/vnd.jupyter.stderr']")).to_have_count(0)
    expect(page.locator(".jp-CodeCell .jp-InputPrompt").last).to_have_text(re.compile(r"\d"))
    outputs = page.locator(".jp-OutputArea-output")
    assert outputs.filter(has_text="Not attempted.").count() >= 5 or lesson == NO_WIDGETS[-1]
    expect(outputs.filter(has_text="Not yet.")).to_have_count(0)

    explorers = page.locator(".widget-vbox:has(img)")
    if lesson not in NO_WIDGETS:
        expect(explorers.nth(1)).to_be_attached(timeout=30_000)
    for explorer in explorers.all():
        picture = explorer.locator("img")
        before = picture.get_attribute("src")
        # One move only: a second could undo the first before the new picture is seen.
        if (sliders := explorer.locator(".noUi-handle")).count():
            now, least = (sliders.first.get_attribute(f"aria-value{end}") for end in ("now", "min"))
            sliders.first.press("ArrowRight" if now == least else "ArrowLeft")
        else:
            explorer.locator("select").last.select_option(index=1)
        expect(picture).not_to_have_attribute("src", before, timeout=30_000)
        expect(picture).to_be_visible()
