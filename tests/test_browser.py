"""Each lesson in a real JupyterLab. KERNEL_REVIEW_NEEDS_BROWSER turns the skip into a failure."""

import os
import re

import pytest
from playwright.sync_api import expect

from companion.commands.start import FIRST_LESSON
from companion.resources import NOTEBOOKS
from tests import lab

LESSONS = sorted(path.name for path in NOTEBOOKS.glob("*.ipynb"))
EXAM = "07-review-exam.ipynb"  # it teaches nothing new, so it has nothing to explore


@pytest.fixture(scope="module")
def opened(tmp_path_factory):
    if not lab.CHROMIUM:
        required = os.environ.get("KERNEL_REVIEW_NEEDS_BROWSER")
        (pytest.fail if required else pytest.skip)("chromium is not on the PATH")
    with lab.started(tmp_path_factory.mktemp("lab")) as link, lab.browser_page() as page:
        page.goto("{}/?token={}".format(*link))
        lab.await_notebook(page, FIRST_LESSON)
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
    assert outputs.filter(has_text="Not attempted.").count() >= 5
    expect(outputs.filter(has_text="Not yet.")).to_have_count(0)

    explorers = page.locator(".widget-vbox:has(img)")
    assert explorers.count() >= 2 or lesson == EXAM
    for explorer in explorers.all():
        picture = explorer.locator("img")
        before = picture.get_attribute("src")
        explorer.locator(".noUi-handle").first.press("ArrowLeft")
        explorer.locator(".noUi-handle").last.press("ArrowRight")
        expect(picture).not_to_have_attribute("src", before, timeout=30_000)
        expect(picture).to_be_visible()
