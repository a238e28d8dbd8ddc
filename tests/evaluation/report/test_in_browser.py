"""The page's text, layout and plots, in Chromium. The fixture fails any test whose page throws or uses the network."""

import re
import shutil

import numpy as np
import pytest
import soundfile

from gainhmm.evaluation.report import write_report
from tests.browser import browser_page  # noqa: F401

expect = pytest.importorskip("playwright.sync_api").expect

HOSTILE_NAME = "<script>x&amp;\"'<img src=x onerror=alert(1)>.wav"


def open_page(page, path):
    page.goto(path.as_uri())
    page.wait_for_selector("main[aria-busy=false]")
    page.wait_for_selector("#play:enabled")
    return page


@pytest.fixture(scope="module")
def report(talk, tmp_path_factory):
    directory = tmp_path_factory.mktemp("report")
    write_report(shutil.copy(talk / "noisy.wav", directory / HOSTILE_NAME), directory / "page.html")
    return directory / "page.html"


@pytest.fixture
def page(browser_page, report):  # noqa: F811
    return open_page(browser_page, report)


def hover_plot(page, selector, x, y=0.5):
    plot = page.locator(f"{selector} .plot")
    box = plot.bounding_box()
    plot.hover(position={"x": x * box["width"], "y": y * box["height"]})


def click_at(page, x):
    hover_plot(page, "[data-version=original]", x)
    page.mouse.down()
    page.mouse.up()


def measure_brightness(page, version, start, end):
    """The mean of a spectrogram's pixels between two fractions of its width."""
    return page.locator(f"[data-version={version}] canvas").evaluate(
        """(canvas, [start, end]) => {
            const {width, height} = canvas;
            const {data} = canvas.getContext("2d").getImageData(start * width, 0, (end - start) * width, height);
            return data.reduce((sum, value, i) => sum + (i % 4 < 3 ? value : 0)) / (0.75 * data.length);
        }""",
        [start, end],
    )


def test_the_name_is_text_and_the_page_fits_a_phone(page):
    assert page.inner_text("h1") == HOSTILE_NAME
    assert page.title().startswith(HOSTILE_NAME)
    assert page.locator("img").count() == 0
    page.set_viewport_size({"width": 320, "height": 640})
    expect(page.locator("[data-version=original] canvas")).to_have_attribute("width", re.compile(r"^2\d\d$"))
    assert page.evaluate("document.documentElement.scrollWidth") == 320


def test_the_spectrograms_share_a_scale_and_a_cursor(page):
    pause = {version: measure_brightness(page, version, 0.52, 0.6) for version in ("original", "denoised", "removed")}
    assert pause["denoised"] < 0.7 * pause["original"]
    assert pause["removed"] == pytest.approx(pause["original"], rel=0.15)
    assert measure_brightness(page, "denoised", 0.65, 0.665) > pause["denoised"] + 15
    hover_plot(page, "[data-version=removed]", 0.55, 0.3)
    expect(page.locator("[data-version] .readout")).to_have_text([re.compile(r"^0:04\.(39|40) · 3\d\d\d Hz")] * 3)
    lefts = page.locator(".plot").evaluate_all("all => all.map(plot => getComputedStyle(plot, '::before').left)")
    assert len(lefts) == 5
    assert len(set(lefts)) == 1
    expect(page.locator("#levels .readout")).to_have_text(re.compile("noise −(38|39|40|41|42) dBFS"))


@pytest.mark.parametrize("length", [1, 8000])
def test_a_tiny_or_silent_recording_gives_a_working_page(browser_page, tmp_path, length):  # noqa: F811
    soundfile.write(tmp_path / "in.wav", np.zeros(length), 8000)
    write_report(tmp_path / "in.wav", tmp_path / "page.html")
    page = open_page(browser_page, tmp_path / "page.html")
    click_at(page, 0.5)
    page.click("#play")
    page.wait_for_function("() => !player.isPlaying")
    assert page.locator("#error").count() == 0
    assert not re.search(r"NaN|nan|undefined|Infinity", page.inner_text("body"))
    assert page.locator("dd").first.inner_text() == "–"
