"""The site and its slides, built with warnings as errors and read from disk in a browser."""

import os
import re
import subprocess
import sys
from pathlib import Path
from urllib.parse import urldefrag, urljoin

import jupytext
import nbformat
import pytest
from playwright.sync_api import expect

from tests import lab

ROOT = Path(__file__).parents[1]
LESSONS = [path.stem for path in sorted((ROOT / "notebooks/src").glob("*.py"))]

# Text and pictures of the current slide that cross the edge of a screen, or are too small.
UNREADABLE = """() => {
    const box = document.querySelector('section:not([hidden]) .screens');
    const frame = box.getBoundingClientRect(), faults = [];
    if (frame.left < 0 || frame.right > innerWidth || frame.bottom > innerHeight) return ['frame'];
    const wanted = (location.hash.split('.')[1] - 1) * frame.width;
    if (Math.abs(box.scrollLeft - wanted) > 2) return ['scroll'];
    const walker = document.createTreeWalker(box), range = document.createRange();
    while (walker.nextNode()) {
        const node = walker.currentNode, parent = node.parentElement;
        const isText = node.nodeType === Node.TEXT_NODE && node.data.trim();
        if (!(isText || node.tagName === 'IMG') || !parent.checkVisibility()) continue;
        if (isText && parseFloat(getComputedStyle(parent).fontSize) < 15) faults.push(node.data);
        range.selectNode(node);
        for (const {left, right, top, bottom} of range.getClientRects()) {
            const screen = x => Math.floor((x - frame.left) / frame.width);
            const cut = right - left > 16 && screen(left + 2) !== screen(right - 14);
            if (cut || top < frame.top - 4 || bottom > frame.bottom + 4)
                faults.push(node.data ?? node.alt);
        }
    }
    return faults;
}"""
# One call for a whole deck, because a round trip for each key is slow.
PRESENT = f"""() => {{
    const faults = {{}};
    while (!(location.hash in faults)) {{
        faults[location.hash] = ({UNREADABLE})();
        dispatchEvent(new KeyboardEvent('keydown', {{key: 'ArrowRight'}}));
    }}
    return faults;
}}"""


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    folder = tmp_path_factory.mktemp("site")
    command = [sys.executable, "-m", "sphinx", "-qW", "-c", "site", ".", folder]
    build = subprocess.run(command, cwd=ROOT, capture_output=True, text=True)
    assert build.returncode == 0, build.stderr
    return folder


@pytest.fixture(scope="module")
def tab():
    if not lab.CHROMIUM:
        required = os.environ.get("KERNEL_REVIEW_NEEDS_BROWSER")
        (pytest.fail if required else pytest.skip)("chromium is not on the PATH")
    with lab.browser_page() as page:
        page.set_viewport_size({"width": 1280, "height": 720})
        page.set_default_timeout(20_000)
        page.context.set_offline(True)
        yield page


@pytest.fixture
def visit(site, tab):
    """Opens a page. The test fails if any page asks for something outside the site, or throws."""
    faults = []

    def requested(request):
        if not request.url.startswith((site.as_uri(), "data:")):
            faults.append(request.url)

    def thrown(error):
        faults.append(error)

    def go(name):
        tab.goto(f"{site.as_uri()}/{name}")
        return tab

    tab.on("request", requested)
    tab.on("pageerror", thrown)
    yield go
    tab.remove_listener("request", requested)
    tab.remove_listener("pageerror", thrown)
    assert not faults


def solved_cells(lesson):
    return nbformat.read(ROOT / f"notebooks/solutions/{lesson}.ipynb", as_version=4).cells


def is_exercise(cell):
    return cell.cell_type == "code" and "SOLUTION" in cell.source


def source_cells(lesson):
    return jupytext.read(ROOT / f"notebooks/src/{lesson}.py").cells


def pictures(cells):
    outputs = [output for cell in cells for output in cell.get("outputs", [])]
    return sum("image/png" in output.get("data", {}) for output in outputs)


def test_every_local_link_leads_somewhere(site):
    pages = {page.as_uri(): page.read_text(encoding="utf-8") for page in site.rglob("*.html")}
    files = {file.as_uri() for file in site.rglob("*")}
    broken = set()
    for address, html in pages.items():
        for link in re.findall(r'(?:href|src)="(?!https?:|data:)([^"?]+)', html):
            target, anchor = urldefrag(urljoin(address, link))
            if target not in files or (anchor and f'id="{anchor}"' not in pages[target]):
                broken.add((address.removeprefix(site.as_uri()), link))
    assert not broken


def test_the_home_page_leads_to_every_doc_and_deck(visit):
    page = visit("index.html")
    page.wait_for_url("**/README.html")
    links = page.eval_on_selector_all("a", "all => all.map(a => a.getAttribute('href'))")
    docs = [f"docs/{path.stem}.html" for path in (ROOT / "docs").glob("*.md")]
    decks = [f"slides/{lesson}.html" for lesson in LESSONS]
    assert {*docs, *decks, "data/review-checklist.html"} <= set(links)


def test_no_page_embeds_anything_remote(site):
    remote = re.compile(r"""(?:\ssrc=|<link[^>]*href=|url\(|@import )["']?(?:https?:)?//""")
    files = [*site.rglob("*.html"), *site.rglob("*.css")]
    assert [file for file in files if remote.search(file.read_text(encoding="utf-8"))] == []


def test_maths_is_drawn(visit):
    page = visit("docs/glossary.html")
    above, below = (part.bounding_box() for part in page.locator("mfrac >> nth=0 >> > *").all())
    assert above["y"] + above["height"] <= below["y"]
    assert not re.search(r"[$\\]", page.inner_text("article"))


def test_search_finds_a_term(visit):
    results = visit("search.html?q=coalesced").locator("ul.search")
    for title in "Glossary", "03 · Launch shapes":
        expect(results).to_contain_text(title, timeout=20_000)


@pytest.mark.parametrize("lesson", LESSONS)
def test_a_lesson_has_its_pictures_and_folds_its_answers(visit, lesson):
    page = visit(f"notebooks/solutions/{lesson}.html")
    drawn = page.eval_on_selector_all(
        ".cell_output img", "all => all.filter(img => img.naturalWidth && img.alt.includes(' '))"
    )
    assert len(drawn) == pictures(solved_cells(lesson))
    assert page.locator("details.answer .cell_input").count() >= sum(
        map(is_exercise, source_cells(lesson))
    )

    folded = page.inner_text("article")
    page.eval_on_selector_all("details.answer > summary", "all => all.forEach(s => s.click())")
    opened = page.inner_text("article")
    assert "Why." in opened and "Why." not in folded
    assert not re.search(r"✎ Noted|verdict\w* = \"", folded)
    assert folded.count("✓ Passed") <= 1  # lesson 00 checks the set-up


@pytest.mark.parametrize("lesson", LESSONS)
def test_a_deck_advances_with_nothing_clipped(visit, lesson):
    page = visit(f"slides/{lesson}.html")
    tagged = [cell for cell in solved_cells(lesson) if "slide" in cell.metadata.get("tags", [])]
    assert page.locator("img").count() == pictures(tagged)
    assert page.locator("details[open]").count() == 0
    assert not re.search(r"Why\.|✓ Passed|✎ Noted|hand_in = True", page.text_content("body"))

    for _ in "folded", "opened":
        page.keyboard.press("Home")
        faults = page.evaluate(PRESENT)
        assert not any(faults.values()), faults
        assert len({place.split(".")[0] for place in faults}) == page.locator("section").count()
        page.eval_on_selector_all("details", "all => all.forEach(fold => fold.open = true)")

    page.keyboard.press("ArrowLeft")
    assert page.evaluate("location.hash") == list(faults)[-2]


def test_a_key_opens_the_answers(visit):
    page = visit("slides/06-real-model.html")
    place = page.eval_on_selector_all(
        "section", "all => all.findIndex(s => s.textContent.includes('Compare your answers'))"
    )
    answer = visit(f"slides/06-real-model.html#{place + 1}").locator("section:visible details li")
    expect(answer.first).to_be_hidden()
    expect(page.locator("section:visible summary")).to_be_visible()
    page.keyboard.press("a")
    expect(answer.first).to_be_in_viewport()
