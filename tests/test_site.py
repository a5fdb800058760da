"""The site and its slides, built with warnings as errors and read from disk in a browser."""

import contextlib
import io
import re
import subprocess
import sys
from pathlib import Path
from urllib.parse import urldefrag, urljoin

import jupytext
import nbformat
import pytest
from matplotlib.image import imread
from playwright.sync_api import expect

from tests import lab

pytestmark = pytest.mark.slow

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
PHONE = {"viewport": {"width": 390, "height": 844}, "is_mobile": True, "has_touch": True}
PHONE_ON_ITS_SIDE = PHONE | {"viewport": {"width": 844, "height": 390}}
# With every answer open, slides that are wider than the screen or have small text.
CRAMPED = """() => [...document.querySelectorAll('section')].flatMap((slide, place) => {
    show(place, 0);
    slide.querySelectorAll('details').forEach(fold => fold.open = true);
    const box = slide.querySelector('.screens');
    const sizes = [...box.querySelectorAll('*')].map(x => parseFloat(getComputedStyle(x).fontSize));
    const isWide = box.scrollWidth > box.clientWidth || slide.scrollWidth > innerWidth;
    return isWide || Math.min(...sizes) < 12 ? [place + 1] : [];
})"""
# Text whose contrast with all that is painted behind it is under 3 to 1.
FAINT = """() => {
    const pixel = new OffscreenCanvas(1, 1).getContext('2d', {willReadFrequently: true});
    const paint = colour => {
        pixel.fillStyle = colour;
        pixel.fillRect(0, 0, 1, 1);
    };
    const luminance = () => {
        const [r, g, b] = [...pixel.getImageData(0, 0, 1, 1).data].map(x => (x / 255) ** 2.2);
        return 0.05 + 0.2126 * r + 0.7152 * g + 0.0722 * b;
    };
    const paintBehind = element => {
        element.parentElement ? paintBehind(element.parentElement) : paint('white');
        paint(getComputedStyle(element).backgroundColor);
    };
    const hasText = x => [...x.childNodes].some(node => node instanceof Text && node.data.trim());
    return [...document.querySelectorAll(':is(article, section, footer) *')].filter(element => {
        if (!hasText(element)) return false;
        paintBehind(element);
        const behind = luminance();
        paint(getComputedStyle(element).color);
        return Math.max(behind / luminance(), luminance() / behind) < 3;
    }).map(element => element.textContent);
}"""
WITH_A_FIGURE = ["notebooks/solutions/01-strided-gemm.html", "slides/01-strided-gemm.html"]


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    folder = tmp_path_factory.mktemp("site")
    command = [sys.executable, "-m", "sphinx", "-qW", "-c", "site", ".", folder]
    build = subprocess.run(command, cwd=ROOT, capture_output=True, text=True)
    assert build.returncode == 0, build.stderr
    return folder


@pytest.fixture(scope="module")
def browser():
    with lab.browser() as browser:
        yield browser


@pytest.fixture
def visit(site, browser):
    """Opens a page. The test fails if any page asks for something outside the site, or throws."""
    faults, pages = [], contextlib.ExitStack()

    def requested(request):
        if not request.url.startswith((site.as_uri(), "data:")):
            faults.append(request.url)

    def go(name, **device):
        projector = {"viewport": {"width": 1280, "height": 720}, "offline": True}
        page = pages.enter_context(lab.new_page(browser, **projector | device))
        page.set_default_timeout(20_000)
        page.on("request", requested)
        page.on("pageerror", lambda error: faults.append(error))
        page.goto(f"{site.as_uri()}/{name}")
        return page

    with pages:
        yield go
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
    assert page.locator(".text_html img").count() == 0  # that form darkens only in JupyterLab
    assert page.locator("details.answer .cell_input").count() >= sum(
        map(is_exercise, source_cells(lesson))
    )

    folded = page.inner_text("article")
    page.eval_on_selector_all("details.answer > summary", "all => all.forEach(s => s.click())")
    opened = page.inner_text("article")
    has_answers = lesson != "14-your-own-review"  # a template
    assert ("Why." in opened) == has_answers and "Why." not in folded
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


def go_to(page, selector):
    """Bring the first such thing into view, on whichever slide it is."""
    target = page.locator(selector).first
    target.evaluate(
        """target => {
            if (!target.closest('.screens')) return target.scrollIntoView({behavior: 'instant'});
            const slide = slides.indexOf(target.closest('section'));
            show(slide, 0);
            show(slide, Math.floor(target.getBoundingClientRect().left / box().clientWidth));
        }"""
    )
    return target


def test_a_key_opens_the_answers(visit):
    page = visit("slides/06-real-model.html")
    answer = go_to(page, "details:has-text('Compare your answers')").locator("li").first
    expect(answer).to_be_hidden()
    page.keyboard.press("a")
    expect(answer).to_be_in_viewport()


@pytest.mark.parametrize("device", [PHONE, PHONE_ON_ITS_SIDE], ids=["upright", "on its side"])
def test_on_a_phone_every_slide_fits_and_the_buttons_suit_a_finger(visit, device):
    page = visit(f"slides/{LESSONS[0]}.html", **device)
    for button in page.get_by_role("button").all():
        assert min(button.bounding_box()[side] for side in ("width", "height")) >= 44
        expect(button).to_be_in_viewport(ratio=1)
    page.get_by_label("Forward").tap()
    assert page.url.endswith("#2.1")
    for lesson in LESSONS:
        page.goto(urljoin(page.url, f"{lesson}.html"))
        assert page.evaluate(CRAMPED) == [], lesson


def test_on_a_phone_no_page_is_wider_than_the_screen(visit, site):
    page = visit("README.html", **PHONE)
    for file in [*site.glob("docs/*.html"), *site.glob("notebooks/solutions/*.html")]:
        page.goto(file.as_uri())
        page.eval_on_selector_all("details", "all => all.forEach(fold => fold.open = true)")
        assert page.evaluate("document.documentElement.scrollWidth") == 390, file.name


def test_a_link_to_a_slide_survives_a_resize_while_it_loads(visit):
    page = visit("slides/01-strided-gemm.html#7", **PHONE)
    resize = "() => dispatchEvent(new Event('resize'))"
    page.add_init_script(f"addEventListener('DOMContentLoaded', {resize})")
    page.reload()
    assert page.url.endswith("#7.1")


def drag(page, x, y, by_x, by_y):
    """A finger, so that the browser itself decides what scrolls."""
    send = page.context.new_cdp_session(page).send
    for step in range(6):
        point = {"x": x + by_x * step / 5, "y": y + by_y * step / 5}
        kind = "touchMove" if step else "touchStart"
        send("Input.dispatchTouchEvent", {"type": kind, "touchPoints": [point]})
    send("Input.dispatchTouchEvent", {"type": "touchEnd", "touchPoints": []})


def test_a_swipe_turns_the_slide_and_scrolling_does_not(visit):
    page = visit("slides/01-strided-gemm.html#2", **PHONE_ON_ITS_SIDE)
    for by_x, by_y, slide in (-150, 10, 3), (150, -10, 2), (-60, -150, 2), (-20, 0, 2), (150, 0, 1):
        drag(page, 400, 250, by_x, by_y)
        expect(page.locator("output")).to_have_text(re.compile(f"^{slide} /"))


@pytest.mark.parametrize("name", WITH_A_FIGURE)
def test_a_tap_enlarges_a_figure_to_its_own_size(visit, name):
    page = visit(name, **PHONE)
    figure, enlarged = go_to(page, ":is(article, section) img"), page.locator("dialog img")
    place = page.url
    figure.tap()
    assert enlarged.bounding_box()["width"] == figure.evaluate("img => img.naturalWidth") > 390
    drag(page, 300, 420, -200, 0)
    page.wait_for_function("document.querySelector('dialog').scrollLeft > 100")
    page.get_by_label("Close").click()
    expect(enlarged).to_have_count(0)

    figure.press("Enter")
    expect(enlarged).to_be_visible()
    page.keyboard.press("End")
    page.keyboard.press("Escape")
    expect(enlarged).to_have_count(0)
    assert page.url == place


def is_dark(thing):
    return imread(io.BytesIO(thing.screenshot()))[..., :3].mean() < 0.3


@pytest.mark.parametrize("name", WITH_A_FIGURE)
@pytest.mark.parametrize("theme", ["light", "dark"])
def test_pages_and_figures_follow_the_theme(visit, name, theme):
    page = visit(name, color_scheme=theme)
    assert is_dark(go_to(page, ":is(article, section) img")) == is_dark(page) == (theme == "dark")
    for lesson in LESSONS:
        page.goto(urljoin(page.url, f"{lesson}.html"))
        assert page.evaluate(FAINT) == [], lesson


def test_a_chosen_theme_outranks_the_systems_and_carries_to_the_site(visit):
    page = visit("slides/01-strided-gemm.html", color_scheme="light")
    page.keyboard.press("t")
    page.reload()
    assert is_dark(page)
    page.locator("footer a").click()
    assert is_dark(go_to(page, "article img"))
