import shutil

import numpy as np
import pytest

from tfcaption.plots.explanation import Explanation
from tfcaption.plots.report import Sample, choose_samples, render_report, split_caption
from tfcaption.utils.files import check_output_path

IMAGE = np.full((60, 90, 3), 200, np.uint8)
MARKUP = "'\"></script><script>window.ran=1</script><img src=x onerror=window.ran=1>"
CELLS = np.eye(6)[[2, 3]]  # on a grid of 2 × 3: top right, then bottom left
BOXES = np.array([[0, 2 / 3, 0.5, 1], [0.5, 0, 1, 1 / 3]])  # the same two cells
TOP_RIGHT, BOTTOM_LEFT = (0.25, 5 / 6), (0.75, 1 / 6)
EXPLANATIONS = {
    "grid": Explanation(CELLS, (2, 3)),
    "hard": Explanation(CELLS, (2, 3), hard=True),
    "boxes": Explanation(np.eye(3)[1:], boxes=BOXES, sentinel=np.array([0.9, 0.25])),
    "attributes": Explanation(
        np.array([[0.75, 0.25], [0, 1]]), attributes=("dog", MARKUP), input_attention=np.eye(2)
    ),
    "none": Explanation(),
}

CAPTIONS = {
    "ar": ("iPhone Pro هاتف على طاولة.", ("iPhone", "Pro", "هاتف", "على", "طاولة", ".")),
    "punctuation": ('A "5.5" tag, €5.', ("A", '"', "5.5", '"', "tag", ",", "€", "5", ".")),
}


def render_page(**parts):
    empty = {"recipe": {}, "facts": {}, "scores": {}, "intervals": {}, "history": [], "samples": []}
    return render_report(**{"title": "run", **empty, **parts})


@pytest.mark.parametrize(("images", "sizes"), [(100, [8, 8, 8]), (10, [4, 3, 3]), (1, [1, 0, 0])])
def test_sample_groups_are_disjoint(images, sizes):
    groups = choose_samples({index: index / 10 for index in range(images)})
    assert [len(groups[name]) for name in ("best", "worst", "random")] == sizes
    assert len(set().union(*groups.values())) == sum(sizes)
    assert groups["best"][0] == images - 1
    assert groups["worst"] == list(range(sizes[1]))


def test_sample_choice_depends_on_seed_not_order():
    cider = dict.fromkeys([*range(50), "photo.jpg"], 0.0)
    assert choose_samples(cider) == choose_samples(dict(reversed(cider.items())))
    assert choose_samples(cider)["random"] != choose_samples(cider, seed=1)["random"]


def test_empty_report_with_undecodable_title():
    page = render_page(title="caf\udce9")
    assert b"<h1>caf?</h1>" in page.encode()
    assert "<table" not in page


@pytest.fixture(scope="module")
def report_file(tmp_path_factory):
    samples = [
        Sample("best", name, IMAGE, "a dog", ("a", "dog"), ["one dog"], 1.5, explanation)
        for name, explanation in EXPLANATIONS.items()
    ]
    samples += [
        Sample("worst", MARKUP, IMAGE, f"a {MARKUP}", ("a", MARKUP), [MARKUP], 0,
               EXPLANATIONS["grid"]),
        Sample("random", "zh", IMAGE, "iPhone 15手机壳", ("iPhone", "15", "手机壳"), [], 0.5,
               Explanation(np.eye(3), (1, 3))),
        *(Sample("random", name, IMAGE, text, words, [text], 0.5,
                 Explanation(np.eye(len(words)), (1, len(words))))
          for name, (text, words) in CAPTIONS.items()),
    ]  # fmt: skip
    row = {"Bleu_4": 0.2134, "METEOR": None, "signature": MARKUP, "notes": [MARKUP], "images": 1000}
    path = tmp_path_factory.mktemp("report") / "report.html"
    page = render_page(
        title=MARKUP,
        recipe={"stage": {"rate": 0.001}, MARKUP: MARKUP},
        facts={MARKUP: MARKUP},
        scores={"val": row | {"distinct": 0.9}},
        intervals={"val": {"Bleu_4": (0.2, 0.225)}},
        history=[{"epoch": 1, "loss": 3.0, "CIDEr": 0.5}],
        samples=samples,
    )
    path.write_text(page, encoding="utf-8")
    return path


@pytest.fixture(scope="module")
def browser_page():
    playwright = pytest.importorskip("playwright.sync_api")
    chromium = shutil.which("chromium") or pytest.skip("needs `chromium` on the PATH")
    with playwright.sync_playwright() as driver:
        browser = driver.chromium.launch(executable_path=chromium)
        yield browser.new_page(offline=True)
        browser.close()


@pytest.fixture
def page(browser_page, report_file):
    browser_page.mouse.move(0, 0)
    browser_page.goto(report_file.as_uri())
    yield browser_page
    assert not browser_page.page_errors()


def find_card(page, name):
    return page.locator("article").filter(has=page.get_by_alt_text(name, exact=True))


def get_dimmed_corners(card):
    """Return whether the image is dimmed at its top right, and at its bottom left."""
    script = """(canvas, [y, x]) => {
        const [red, , , alpha] = canvas.getContext("2d")
            .getImageData(x * canvas.width, y * canvas.height, 1, 1).data;
        return red < 100 && alpha > 100;
    }"""
    return [card.locator("canvas").evaluate(script, point) for point in (TOP_RIGHT, BOTTOM_LEFT)]


@pytest.mark.parametrize("name", ["grid", "hard", "boxes"])
def test_hover_shows_attention(page, name):
    card = find_card(page, name)
    card.locator(".word").first.hover()
    assert get_dimmed_corners(card) == [False, True]
    card.locator(".word").last.hover()
    assert get_dimmed_corners(card) == [True, False]
    assert ("β 0.25" in card.locator("output").inner_text()) == (name == "boxes")
    page.mouse.move(0, 0)
    assert get_dimmed_corners(card) == [False, False]


def test_keyboard_focus_shows_attention(page):
    page.locator("nav a").last.focus()
    for expected in [False, True], [True, False], [False, False]:
        page.keyboard.press("Tab")
        assert get_dimmed_corners(find_card(page, "grid")) == expected
    assert find_card(page, "hard").locator(".active").all_inner_texts() == ["a"]


def test_focus_shows_attribute_weights(page):
    card = find_card(page, "attributes")
    card.locator(".word").first.focus()
    weights = card.locator(".attributes li").evaluate_all(
        "all => all.map(li => ['--output', '--input'].map(key => +li.style.getPropertyValue(key)))"
    )
    assert weights == [[0.75, 1], [0.25, 0]]


def test_markup_is_escaped(page):
    assert page.evaluate("window.ran") is None
    assert page.locator("script").count() == 1
    assert page.title() == MARKUP
    for part in "figcaption", ".word >> nth=1", ".references":
        assert find_card(page, MARKUP).locator(part).inner_text() == MARKUP


def test_page_is_self_contained(page):
    loaded_images = page.evaluate(
        "[...document.images].map(image => image.src.startsWith('data:') && image.naturalWidth > 0)"
    )
    assert loaded_images == [True] * 10
    assert page.locator("link, script[src], a:not([href^='#'])").count() == 0
    assert page.locator("td").all_inner_texts()[3:5] == ["21.3\n20.0–22.5", "n/a"]
    assert page.locator(".recipe div").first.inner_text().split() == ["stage.rate", "0.001"]
    assert find_card(page, "none").locator(".caption").inner_text() == "a dog"
    assert find_card(page, "zh").locator(".caption").inner_text() == "iPhone 15手机壳"


def test_report_is_replaceable_output(report_file):
    assert check_output_path(report_file) is None


@pytest.mark.parametrize("name", CAPTIONS)
def test_caption_keeps_text_and_one_span_per_token(page, name):
    text, words = CAPTIONS[name]
    assert find_card(page, name).locator(".caption").inner_text() == text
    assert find_card(page, name).locator(".word").all_inner_texts() == list(words)


def test_right_to_left_caption_order(page):
    page.set_viewport_size({"width": 1100, "height": 720})  # The caption fits on one line.
    words = find_card(page, "ar").locator(".word").all()
    left_to_right = np.argsort([word.bounding_box()["x"] for word in words])
    assert left_to_right.tolist() == [5, 4, 3, 2, 0, 1]


@pytest.mark.parametrize(
    ("text", "words", "expected"),
    [
        ("", (), []),
        ("5 . a", ("5", " ", ".", "a"), [("5", ""), ("", " "), (".", " "), ("a", "")]),
        ("(a", ("-lrb-", "a"), [("-lrb-", " "), ("a", " ")]),
    ],
)
def test_split_caption_edge_cases(text, words, expected):
    assert split_caption(text, words) == expected
