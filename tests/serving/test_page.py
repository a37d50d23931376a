import shutil

import pytest

MARKUP = "<img src=x onerror=window.ran=1>"
DROP_FILE = """([name, bytes]) => {
    const dataTransfer = new DataTransfer();
    dataTransfer.items.add(new File([new Uint8Array(bytes)], name));
    document.body.dispatchEvent(new DragEvent("drop", { dataTransfer, bubbles: true }));
}"""
# Whether the top left and the top right cell are highlighted.
READ_HIGHLIGHTS = """canvas => [0.1, 0.9].map(x =>
    canvas.getContext("2d").getImageData(x * canvas.width, 0, 1, 1).data[0] > 128)"""


def test_page_captions_images_and_keeps_markup_as_text(start_server, create_png):
    playwright = pytest.importorskip("playwright.sync_api")
    chromium = shutil.which("chromium") or pytest.skip("needs `chromium` on the PATH")
    url, requested_urls = start_server(), []
    with playwright.sync_playwright() as driver:
        page = driver.chromium.launch(executable_path=chromium).new_page()
        page.on("request", lambda request: requested_urls.append(request.url))
        page.goto(url)
        page.evaluate(DROP_FILE, ["bad.png", list(b"text")])
        file = {"name": f"{MARKUP}.png", "mimeType": "image/png", "buffer": create_png(90, 60)}
        page.set_input_files("#files", file)
        card, failed_card = page.locator("article").first, page.locator("article").last
        playwright.expect(card.locator(".caption")).to_have_text("width 90", timeout=60_000)
        playwright.expect(failed_card).to_contain_text("not an image", timeout=60_000)
        assert card.locator("figcaption").inner_text() == f"{MARKUP}.png"
        assert card.locator(".badge").inner_text() == "Confidence 75%"
        for index, expected in enumerate([[True, False], [False, True]]):
            card.locator(".word").nth(index).hover()
            assert card.locator("canvas").evaluate(READ_HIGHLIGHTS) == expected

        page.fill("#keywords", "<b>dog</b>")
        page.press("#keywords", "Enter")
        playwright.expect(card.locator(".caption")).to_have_text(
            "width 90 <b>dog</b>", timeout=60_000
        )
        assert page.locator("article").count() == 2
        assert page.evaluate("window.ran") is None
        assert not page.page_errors()
    assert set(requested_urls) == {f"{url}/", f"{url}/cards"}
