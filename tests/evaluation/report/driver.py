"""A page object for the report, under Selenium."""

import base64
import io

import numpy as np
import pytest

from tests.browser import ERROR_RECORDER

webdriver = pytest.importorskip("selenium.webdriver")
Image = pytest.importorskip("PIL.Image")

OUTPUT_RATE = 48000
# Copies whatever the page connects to the speakers into an analyser for each side, which holds the last 0.68 s.
OUTPUT_RECORDER = """<script>
  analysers = [];
  const connectNode = AudioNode.prototype.connect;
  AudioNode.prototype.connect = function (target, ...indices) {
    if (target instanceof AudioDestinationNode) {
      const splitter = connectNode.call(this, new ChannelSplitterNode(this.context));
      analysers = [0, 1].map((side) => splitter.connect(new AnalyserNode(this.context, { fftSize: 32768 }), side));
    }
    return connectNode.call(this, target, ...indices);
  };
</script>"""
READ_OUTPUT = """
  analysers.map((analyser) => {
    const samples = new Float32Array(analyser.fftSize);
    analyser.getFloatTimeDomainData(samples);
    return new Uint8Array(samples.buffer).toBase64();
  })
"""


class ReportPage:
    def __init__(self, browser, path):
        self.browser, self.driver, self.path = browser, browser.driver, path
        self.wait_until = browser.wait_until

    def load_html(self, html):
        self.path.write_text(html.replace("<title>", ERROR_RECORDER + OUTPUT_RECORDER + "<title>", 1), encoding="utf-8")
        self.driver.get(self.path.as_uri())

    def open_report(self, html):
        self.load_html(html)
        self.wait_until(lambda: self.find_element("main[aria-busy=false]") and self.find_element("#play:enabled"))

    def find_element(self, selector):
        return self.driver.find_element("css selector", selector)

    def evaluate_script(self, expression):
        """Evaluate after the next animation frame, in which the page draws."""
        return self.driver.execute_script(f"return new Promise(requestAnimationFrame).then(() => ({expression}))")

    def press_keys(self, keys):
        webdriver.ActionChains(self.driver).send_keys(keys).perform()

    def get_position(self):
        return self.evaluate_script("document.getElementById('position').valueAsNumber")

    def get_visible_range(self):
        """Return the start and end in seconds of the range that the slider marks."""
        return self.evaluate_script(
            """['--from', '--to'].map((name) => {
                const { style, max } = document.getElementById('position');
                return (max * parseFloat(style.getPropertyValue(name))) / 100;
            })"""
        )

    def is_playing(self):
        return self.evaluate_script("document.getElementById('play').ariaLabel") == "Pause"

    def drag_pointers(self, kind, *paths):
        """Press each pointer on the first plot, move it along its path of fractions of the width, and release it."""
        plot = self.find_element(".plot")
        width = plot.rect["width"]
        builder = webdriver.common.actions.action_builder.ActionBuilder(self.driver)
        for index, path in enumerate(paths):
            pointer = builder.add_pointer_input(kind, f"{kind}-{index}")
            for step, fraction in enumerate(path):
                pointer.create_pointer_move(duration=0, x=round((fraction - 0.5) * width), y=0, origin=plot)
                if not step:
                    pointer.create_pointer_down(button=0)
            pointer.create_pointer_up(0)
        builder.perform()

    def click_plot(self, fraction):
        self.drag_pointers("mouse", [fraction])

    def read_output(self):
        """Return the last samples that the page played, as (2, frames)."""
        return np.array(
            [np.frombuffer(base64.b64decode(side), np.float32) for side in self.evaluate_script(READ_OUTPUT)]
        )

    def read_canvas(self, version):
        """Return a spectrogram's brightness, as (rows from the bottom, columns)."""
        url = self.evaluate_script(f"document.querySelector('[data-version={version}] canvas').toDataURL()")
        return _decode_brightness(base64.b64decode(url.partition(",")[2]))[::-1]

    def take_screenshot(self, selector):
        return _decode_brightness(self.find_element(selector).screenshot_as_png)


def _decode_brightness(png):
    return np.asarray(Image.open(io.BytesIO(png)).convert("L"), float)
