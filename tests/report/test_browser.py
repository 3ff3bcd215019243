"""The pages in Chromium, offline."""

import shutil

import pytest

from tests.report.names import PAGES

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def browser():
    playwright = pytest.importorskip("playwright.sync_api")
    program = shutil.which("chromium") or shutil.which("chromium-browser") or shutil.which("google-chrome")
    if program is None:
        pytest.skip("no Chromium on PATH")
    with playwright.sync_playwright() as driver:
        yield driver.chromium.launch(executable_path=program)


@pytest.mark.parametrize("width", [1366, 420])
@pytest.mark.parametrize("name", PAGES)
def test_a_page_draws_with_no_network_and_fits_the_window(browser, pages, name, width):
    address = pages[name][0].as_uri()
    page = browser.new_page(offline=True, viewport={"width": width, "height": 768})
    requests, complaints = [], []
    page.on("request", lambda request: requests.append(request.url))
    page.on("console", lambda message: complaints.append(message.text))  # Bad SVG is reported here.
    page.goto(address)

    assert [url for url in requests if not url.startswith("data:")] == [address]
    assert complaints == []
    assert page.evaluate("document.scripts.length") == 0
    assert "=1+1" in page.inner_text("body")
    assert page.evaluate("document.documentElement.scrollWidth") <= width
    assert page.evaluate("[...document.images].every(image => image.naturalWidth > 0)")
    assert (page.locator("img").count() > 0) == (name not in ("verify", "bench"))
    assert (page.locator("svg").count() > 0) == (name != "verify")
    for chart in page.locator(".plot, .ridges tbody svg").all():
        assert chart.bounding_box()["width"] > 150


def test_boxes_lie_on_their_picture(browser, pages):
    page = browser.new_page(offline=True)
    page.goto(pages["eval"][0].as_uri())
    picture = page.locator("figure img").first.bounding_box()
    boxes = page.locator("figure").first.locator(".box").all()
    assert boxes
    for box in boxes:
        left, top = box.evaluate("box => [parseFloat(box.style.left), parseFloat(box.style.top)]")
        drawn = box.bounding_box()
        assert drawn["x"] == pytest.approx(picture["x"] + picture["width"] * left / 100, abs=1)
        assert drawn["y"] == pytest.approx(picture["y"] + picture["height"] * top / 100, abs=1)
