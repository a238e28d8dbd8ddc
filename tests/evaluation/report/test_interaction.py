"""Playing, zooming and reading the page, in Chromium and Firefox."""

import html
import re

import numpy as np
import pytest
import soundfile
from scipy import signal

from gainhmm.evaluation.report import preview, spectrogram, write_report
from tests.browser import browser_cache, webdriver_browser  # noqa: F401
from tests.evaluation.report.driver import OUTPUT_RATE, ReportPage, webdriver
from tests.signals import add_white_noise, make_voiced_bursts

RATE = 16000
DURATION_S = 8
TONE_HZ = np.array([443, 1709])  # of each channel; neither period divides a segment or a render quantum
TONE_AMPLITUDES = np.array([0.4, 0.2])
pytestmark = pytest.mark.flaky(reruns=1, only_rerun="ReadTimeoutError")  # see `webdriver_browser`


def build_report(directory, audio, rate=RATE, **options):
    soundfile.write(directory / "noisy.wav", audio, rate, "FLOAT")
    write_report(directory / "noisy.wav", directory / "report.html", preset="fast", **options)
    return (directory / "report.html").read_text(encoding="utf-8")


@pytest.fixture(scope="session")
def tone_report(tmp_path_factory):
    """A tone on each channel, which denoising halves. Segments are 0.3 s, and columns as wide as for 20 minutes."""
    tones = TONE_AMPLITUDES * np.sin(2 * np.pi * np.outer(np.arange(DURATION_S * RATE) / RATE, TONE_HZ))
    audio = add_white_noise(tones, 1e-4)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(preview, "SEGMENT_PACKET_COUNT", 5)
        patch.setattr(spectrogram, "MAX_COLUMNS", spectrogram.MAX_COLUMNS * DURATION_S // 1200)
        return build_report(tmp_path_factory.mktemp("tones"), audio, noise=(audio[:RATE], RATE), max_attenuation_db=6)


@pytest.fixture
def page(webdriver_browser, tmp_path):  # noqa: F811
    page = ReportPage(webdriver_browser, tmp_path / "page.html")
    yield page
    script_errors = page.driver.execute_script("return window.scriptErrors")
    page.driver.get("about:blank")
    assert not script_errors


@pytest.fixture
def tone_page(page, tone_report):
    page.open_report(tone_report)
    return page


def demodulate_tones(output):
    """Return the complex envelope of each tone on each side, as (sides, tones, frames)."""
    carriers = np.exp(-2j * np.pi * np.outer(TONE_HZ, np.arange(output.shape[1]) / OUTPUT_RATE))
    window = np.hanning(256)
    return signal.fftconvolve(output[:, None] * carriers, 2 * window[None, None] / window.sum(), "valid", axes=2)


def wait_for_tones(page, expected_gains):
    """`expected_gains` is (sides, tones), relative to the recording."""

    def match_output():
        gains = np.abs(demodulate_tones(page.read_output())[..., -4800:].mean(axis=2)) / TONE_AMPLITUDES
        return np.allclose(gains, expected_gains, atol=0.08)

    page.wait_until(match_output)


def test_all_channels_play_by_default_and_the_selector_isolates_one(tone_page):
    tone_page.press_keys("1l ")
    wait_for_tones(tone_page, [[1, 0], [0, 1]])
    tone_page.find_element("#channels [value='2']").click()
    wait_for_tones(tone_page, [[0, 1], [0, 1]])
    tone_page.press_keys("cc2")
    wait_for_tones(tone_page, [[0.5, 0], [0.5, 0]])


def test_both_speakers_of_an_interview_are_plotted_and_the_selector_isolates_one(page, tmp_path):
    speech = np.pad(make_voiced_bursts(1), (RATE, 2 * RATE))
    page.open_report(build_report(tmp_path, add_white_noise(np.c_[speech, 0.5 * np.roll(speech, 3 * RATE // 2)], 1e-3)))
    percentages = []
    for channel_index, expected in enumerate([[True, True], [True, False], [False, True]]):
        assert page.find_element("#channels [aria-pressed=true]").get_attribute("value") == str(channel_index)
        for version in ("original", "denoised"):
            halves = np.array_split(page.read_canvas(version), 2, axis=1)
            assert [half.max() > 180 for half in halves] == expected
        for fraction, has_speech in zip((1.125 / 4, 2.625 / 4), expected, strict=True):
            page.click_plot(fraction)
            readout = page.evaluate_script("document.querySelector('#probability .readout').textContent")
            assert (int(readout.removesuffix("%")) > 50) == has_speech
        percentages.append(int(re.search(r"Time with speech\s+(\d+)", page.find_element("header").text)[1]))
        page.press_keys("c")
    assert percentages[0] > 1.3 * max(percentages[1:])


def test_switching_versions_leaves_no_gap_and_no_time_shift(tone_page):
    tone_page.press_keys("l ")
    tone_page.evaluate_script(
        "setInterval(() => document.querySelector('#versions [aria-pressed=false]:not([value=removed])').click(), 100)"
    )

    def match_output():
        """The output spans at least two segment boundaries. A shift of one sample is 0.22 radians."""
        envelope = demodulate_tones(tone_page.read_output())[1, 1] / TONE_AMPLITUDES[1]
        switch_count = np.count_nonzero(np.diff(np.abs(envelope[::480]) > 0.75))
        phase_error = np.abs(np.angle(envelope * envelope.mean().conj())).max()
        return switch_count >= 3 and np.abs(envelope).min() > 0.4 and phase_error < 0.1

    tone_page.wait_until(match_output)


def test_switching_versions_and_pausing_keep_the_position(tone_page):
    tone_page.click_plot(0.25)
    tone_page.find_element("#versions [value=removed]").click()
    assert tone_page.get_position() == pytest.approx(2, abs=0.02)
    tone_page.press_keys(" ")
    tone_page.wait_until(lambda: tone_page.get_position() > 2.2)
    tone_page.find_element("#play").click()
    assert not tone_page.is_playing()
    assert tone_page.get_position() > 2.2


def record_frames(page):
    """Record the position, and whether the playhead is visible, in each animation frame. Return a getter of both."""
    page.evaluate_script(
        """(function recordFrame() {
            const isVisible = getComputedStyle(document.querySelector('.plot'), '::after').display !== 'none';
            (window.recordedFrames ??= []).push([document.getElementById('position').valueAsNumber, isVisible]);
            requestAnimationFrame(recordFrame);
        })()"""
    )
    return lambda: np.array(page.evaluate_script("recordedFrames")).T


def test_the_view_follows_playback_that_restarts_after_the_end(tone_page):
    tone_page.click_plot(0.97)
    tone_page.press_keys("++++ ")
    tone_page.wait_until(lambda: not tone_page.is_playing())
    assert tone_page.get_position() == DURATION_S
    assert tone_page.get_visible_range() == pytest.approx([7.5, 8])
    get_frames = record_frames(tone_page)
    tone_page.press_keys(" ")
    tone_page.wait_until(lambda: 0.6 < tone_page.get_position() < 7)
    assert get_frames()[1].all()


def test_the_first_play_after_a_seek_to_the_end_restarts(tone_page):
    tone_page.find_element("#position").send_keys(webdriver.Keys.END)
    assert tone_page.get_position() == DURATION_S
    tone_page.find_element("#play").click()
    tone_page.wait_until(lambda: 0 < tone_page.get_position() < 7)


@pytest.mark.parametrize("fraction", [0.1, 0.9])
def test_zoom_centers_on_the_playhead(tone_page, fraction):
    tone_page.click_plot(fraction)
    tone_page.press_keys("+++")
    position = tone_page.get_position()
    assert tone_page.get_visible_range() == pytest.approx([position - 0.5, position + 0.5])


def test_a_drag_pans_and_a_loop_repeats_the_visible_range(tone_page):
    tone_page.click_plot(0.5)
    tone_page.press_keys("+++")
    tone_page.drag_pointers("mouse", [0.2, 0.9])
    assert tone_page.get_visible_range() == pytest.approx([2.8, 3.8], abs=0.02)
    tone_page.click_plot(0.5)
    tone_page.press_keys("++++l ")
    start, end = tone_page.get_visible_range()
    assert end - start == pytest.approx(0.25)  # under four columns
    get_frames = record_frames(tone_page)
    tone_page.wait_until(lambda: np.count_nonzero(np.diff(get_frames()[0]) < -0.05) >= 2)
    assert np.abs(get_frames()[0] - (start + end) / 2).max() < 0.126


def test_a_pinch_zooms_without_seeking_and_a_tap_seeks(tone_page):
    tone_page.drag_pointers("touch", [0.25])
    position = tone_page.get_position()
    assert position == pytest.approx(2, abs=0.02)
    tone_page.drag_pointers("touch", [0.4, 0.3, 0.1], [0.6, 0.7, 0.9])
    assert tone_page.get_position() == position
    assert tone_page.get_visible_range() == pytest.approx([3, 5], abs=0.05)


@pytest.mark.parametrize(("rate", "band"), [(8000, "narrow-band"), (16000, "wide-band")])
def test_scores_are_explained_and_the_input_files_are_named(page, tmp_path, rate, band):
    pytest.importorskip("pesq")
    clean, noise = tmp_path / "<b>clean&amp;.wav", tmp_path / "<i>fan.wav"
    soundfile.write(clean, make_voiced_bursts(1, rate), rate)
    soundfile.write(noise, add_white_noise(np.zeros(rate), seed=1), rate)
    page.open_report(
        build_report(tmp_path, add_white_noise(make_voiced_bursts(1, rate)), rate, clean=clean, noise=noise)
    )
    assert f"noise model from {noise.name}" in page.find_element("#facts").text
    assert f"clean speech in {clean.name};" in page.find_element("footer").text
    assert str(tmp_path) not in page.path.read_text(encoding="utf-8")
    headings = [element.text for element in page.driver.find_elements("css selector", "#scores tbody th")]
    assert headings[0].startswith(f"PESQ, {band}\n")
    assert [len(heading.splitlines()) for heading in headings] == [2] * 5


def test_silence_is_drawn_in_the_darkest_color(page, tmp_path):
    page.open_report(build_report(tmp_path, np.zeros(RATE // 4)))
    for version in ("original", "denoised", "removed"):
        assert page.read_canvas(version).max() < 10


def test_the_page_explains_that_scripts_are_disabled(tone_page):
    assert "JavaScript" not in tone_page.find_element("body").text
    source = html.escape(tone_page.path.read_text(encoding="utf-8").partition('<script type="application/octet')[0])
    tone_page.load_html(f'<meta charset="utf-8"><iframe sandbox width="400" height="500" srcdoc="{source}"></iframe>')
    tone_page.driver.switch_to.frame(0)
    try:
        assert "need JavaScript" in tone_page.find_element("body").text
        assert not tone_page.find_element("#play").is_displayed()
    finally:
        tone_page.driver.switch_to.default_content()


@pytest.mark.parametrize("marker", ["<style>", 'id="data">', "class Player", 'id="segment-3">'])
def test_the_page_explains_that_its_file_is_truncated(page, tone_report, marker):
    page.load_html(tone_report[: tone_report.index(marker) + 100])
    assert "file is incomplete" in page.wait_until(lambda: page.find_element("[role=alert]").text)
    assert not page.driver.find_elements("css selector", "#play:enabled")


def test_the_page_explains_that_its_audio_is_corrupt(page, tone_report):
    page.open_report(re.sub('(id="segment-0">)[^,]*', r"\1AAAA", tone_report))
    page.press_keys(" ")
    assert "cannot be decoded" in page.wait_until(lambda: page.find_element("[role=alert]").text)
    assert not page.is_playing()
    page.driver.execute_script("scriptErrors = scriptErrors.filter((message) => !message.includes('decodeAudioData'))")


def test_the_slider_and_the_pressed_state_are_visible_in_forced_colors(tone_page):
    tone_page.click_plot(0.5)
    tone_page.browser.set_forced_colors(True)
    try:
        slider = tone_page.take_screenshot("#position")
        pressed, released = (tone_page.take_screenshot(f"#versions [value={name}]") for name in ("denoised", "removed"))
    finally:
        tone_page.browser.set_forced_colors(False)
    heights = (np.abs(slider - slider[1, 1]) > 60).sum(axis=0)
    assert heights[2:-2].min() >= 3  # the track
    assert heights[len(heights) // 2] >= 12  # the thumb
    assert abs(np.median(pressed) - np.median(released)) > 60
