"""The listening test as a listener uses it, in Chromium and Firefox."""

import json
import re

import numpy as np
import pytest

from gainhmm.paper.listening.key import get_key_path
from gainhmm.paper.listening.page import write_test
from gainhmm.paper.listening.pairs import Pair
from gainhmm.paper.listening.ratings import read_ratings
from tests.browser import ERROR_RECORDER, browser_cache, webdriver_browser  # noqa: F401
from tests.paper.corpus import decode_data_url

Keys = pytest.importorskip("selenium.webdriver").Keys

# Clicking from inside the page avoids a round trip to the driver for each button.
RATE_PAIRS = """
  const find = (selector) => document.querySelector(selector);
  return (async () => {
    for (const rating of arguments[0]) {
      for (const side of "ab") {
        find(`#play-${side}`).click();
        await new Promise((resolve) => find("#player").addEventListener("ended", resolve, { once: true }));
      }
      if (rating !== null) find(`button[value='${rating}']`).click();
    }
  })();
"""
IS_IN_VIEWPORT = """
  const box = document.querySelector(arguments[0]).getBoundingClientRect();
  return box.height > 0 && box.top >= -1 && box.bottom <= innerHeight;
"""
pytestmark = pytest.mark.flaky(reruns=1, only_rerun="ReadTimeoutError")  # see `webdriver_browser`


class ListeningPage:
    def __init__(self, browser, path):
        self.browser, self.driver, self.path = browser, browser.driver, path

    def build_and_open(self, pair_count, edit_html=str):
        """The system's signal has the higher amplitude, and a signal's length identifies its noise."""
        lengths = [("white", 80), ("babble", 120)] * pair_count
        write_test([Pair(kind, np.full(n, 0.5), np.full(n, 0.1)) for kind, n in lengths[:pair_count]], self.path)
        self.path.write_text(edit_html(self.path.read_text().replace("<title>", ERROR_RECORDER + "<title>")))
        self.driver.get("about:blank")
        self.driver.get(self.path.as_uri())

    def open_tab(self):
        self.driver.switch_to.new_window("tab")
        self.driver.get(self.path.as_uri())

    def find(self, selector):
        return self.driver.find_element("css selector", selector)

    def play_to_end(self, side):
        self.find(f"#play-{side}").click()
        self.browser.wait_until(lambda: self.find(f"#play-{side}.played"))
        return decode_data_url(self.find("#player").get_attribute("src"))

    def rate_pairs(self, *ratings):
        """A rating of None plays both signals and does not rate them."""
        self.driver.execute_script(RATE_PAIRS, ratings)

    def press_keys(self, keys):
        self.driver.switch_to.active_element.send_keys(keys)

    def assert_position(self, expected):
        self.browser.wait_until(lambda: self.find("#position").text == expected)

    def download_ratings(self, selector="[aria-current=true] .download"):
        content = json.loads(self.browser.download_file(self.find(selector)).read_text())
        return [answer["rating"] for answer in content["answers"]]

    def read_table_ratings(self, *paths):
        return read_ratings(get_key_path(self.path), paths)


@pytest.fixture
def page(webdriver_browser, tmp_path):  # noqa: F811
    page = ListeningPage(webdriver_browser, tmp_path / "test.html")
    yield page
    script_errors = []
    for index, handle in reversed(list(enumerate(page.driver.window_handles))):
        page.driver.switch_to.window(handle)
        script_errors += page.driver.execute_script("return scriptErrors")
        if index:
            page.driver.close()
    page.driver.execute_script("try { localStorage.clear() } catch {}")
    assert not script_errors


def test_preferences_reach_table_2_across_a_reload(page):
    page.build_and_open(4)
    for number in range(1, 5):
        page.assert_position(f"Listener 1: pair {number} of 4")
        a = page.play_to_end("a")
        page.press_keys("0")  # ignored until both signals have played
        b = page.play_to_end("b")
        page.find(f"button[value='{(2 if len(a) == 80 else -1) * (1 if b[0] > a[0] else -1)}']").click()
        if number == 2:
            page.driver.refresh()
    path = page.browser.download_file(page.find("#download"))
    assert page.read_table_ratings(path) == [{"white": [2, 2], "babble": [-1, -1]}]


@pytest.mark.parametrize("pair_count", [5, 6], ids=["finished", "unfinished"])
def test_two_tabs_keep_each_others_answers(page, pair_count):
    page.build_and_open(pair_count)
    first_tab = page.driver.current_window_handle
    page.rate_pairs(1, 1, None)
    page.open_tab()
    page.rate_pairs(2, 2, 2)
    page.driver.switch_to.window(first_tab)
    page.assert_position("Listener 1: all pairs are rated" if pair_count == 5 else "Listener 1: pair 6 of 6")
    page.press_keys("0")  # the pair that this tab had played is no longer open
    page.rate_pairs(*[3] * (pair_count - 5))
    page.driver.refresh()
    assert page.download_ratings() == [1, 1, 2, 2, 2, 3][:pair_count]


def test_each_listener_can_resume_and_download_in_their_own_order(page):
    page.build_and_open(40)
    page.rate_pairs(1, 2)
    page.find("#add-listener").click()
    page.rate_pairs(-3)
    page.driver.refresh()
    page.assert_position("Listener 2: pair 2 of 40")
    page.find("li:nth-child(1) .resume").click()
    page.assert_position("Listener 1: pair 3 of 40")
    page.rate_pairs(3)
    assert [page.download_ratings(f"li:nth-child({n}) .download") for n in (1, 2)] == [[1, 2, 3], [-3]]
    test_id = json.loads(get_key_path(page.path).read_text())["test"]
    listeners = page.driver.execute_script("return loadListeners()")
    first, second = (listener["trials"] for listener in listeners if listener["test"] == test_id)
    assert [trial["pair"] for trial in first] != [trial["pair"] for trial in second]
    assert {trial["a"] for trial in second} == {0, 1}


def test_back_keeps_ratings_and_a_correction_supersedes_an_earlier_download(page):
    page.build_and_open(3)
    page.rate_pairs(1, 2)
    earlier_path = page.browser.download_file(page.find(".download"))
    for _ in range(2):
        page.find("#back").click()
    page.assert_position("Listener 1: pair 1 of 3")
    assert page.find("[aria-pressed=true]").get_attribute("value") == "1"
    page.find("#next").click()
    page.rate_pairs(-3)
    page.assert_position("Listener 1: pair 3 of 3")
    corrected_path = page.browser.download_file(page.find(".download"))
    assert [answer["rating"] for answer in json.loads(corrected_path.read_text())["answers"]] == [1, -3]
    expected = page.read_table_ratings(corrected_path)
    assert page.read_table_ratings(earlier_path, corrected_path) == expected
    assert page.read_table_ratings(corrected_path, earlier_path) == expected


def test_tab_from_play_reaches_the_scale_and_a_double_click_rates_once(page):
    page.build_and_open(2)
    page.rate_pairs(1)
    page.find("#play-b").send_keys(Keys.ENTER, Keys.TAB)
    assert page.driver.switch_to.active_element == page.find("button[value='3']")
    page.rate_pairs(None)
    selectors = ("#back", "#add-listener", ".download")
    positions = [page.find(selector).rect["y"] for selector in selectors]
    page.browser.double_click(page.find("button[value='-1']"))
    page.assert_position("Listener 1: all pairs are rated")
    assert [page.find(selector).rect["y"] for selector in selectors] == pytest.approx(positions, abs=0.1)
    assert page.download_ratings() == [1, -1]


def test_keyboard_shortcuts_play_rate_and_navigate(page):
    page.build_and_open(13)
    assert re.search(r"about 2 min\..*resume", page.find("#duration").text)
    for key in "3w":
        for side in "ab":
            page.press_keys(side)
            page.browser.wait_until(lambda side=side: page.find(f"#play-{side}.played"))
        page.press_keys(key)
    page.press_keys(Keys.LEFT)
    page.assert_position("Listener 1: pair 2 of 13")
    page.press_keys(Keys.RIGHT)
    page.assert_position("Listener 1: pair 3 of 13")
    assert page.download_ratings() == [3, -2]


def test_without_storage_the_warning_stays_in_a_small_viewport_and_answers_download(page):
    blocker = "<script>Object.defineProperty(window, 'localStorage', { get() { throw Error('blocked') } })</script>"
    page.build_and_open(3, lambda html: html.replace("<title>", blocker + "<title>"))
    page.rate_pairs(2)
    for offset in (0, 10_000):
        page.driver.execute_script("scrollTo(0, arguments[0])", offset)
        assert page.driver.execute_script(IS_IN_VIEWPORT, "#storage-error")
    assert page.driver.execute_script("return scrollY") > 100
    can_unload = "return dispatchEvent(new Event('beforeunload', { cancelable: true }))"
    assert not page.driver.execute_script(can_unload)
    assert page.download_ratings() == [2]
    assert page.driver.execute_script(can_unload)


def test_ratings_are_saved_once_storage_recovers(page):
    page.build_and_open(3)
    page.driver.execute_script(
        "window.setItem = Storage.prototype.setItem; Storage.prototype.setItem = () => { throw Error('quota') }"
    )
    page.rate_pairs(1)
    assert page.find("#storage-error").is_displayed()
    page.driver.execute_script("Storage.prototype.setItem = window.setItem")
    page.rate_pairs(2)
    assert not page.find("#storage-error").is_displayed()
    page.driver.refresh()
    assert page.download_ratings() == [1, 2]


def test_playback_error_clears_when_playback_succeeds(page):
    page.build_and_open(1)
    page.driver.execute_script("player.play = () => (delete player.play, Promise.reject(Error('no device')))")
    page.find("#play-a").click()
    assert "no device" in page.find("#playback-error").text
    assert page.driver.execute_script(IS_IN_VIEWPORT, "#playback-error")
    page.play_to_end("a")
    assert not page.find("#playback-error").is_displayed()


def test_play_buttons_are_visible_without_css_light_dark(page):
    page.build_and_open(1, lambda html: html.replace("light-dark(", "unsupported("))
    text, background = (
        [float(value) for value in re.findall(r"[\d.]+", page.find("#play-a").value_of_css_property(name))]
        for name in ("color", "background-color")
    )
    assert background[3:] in ([], [1])  # opaque
    assert abs(np.mean(text[:3]) - np.mean(background[:3])) > 128


def test_rebuilt_page_offers_the_answers_that_release_0_1_stored(page):
    page.build_and_open(2)
    key = json.loads(get_key_path(page.path).read_text())
    trials = [{"pair": index, "a": 1 - key["pairs"][index]["system"]} for index in (1, 0)]
    entries = {
        f"gainhmm-listening-{key['test']}": json.dumps({"listener": "old", "trials": trials, "ratings": [2]}),
        "gainhmm-listening-corrupt": "{",
    }
    page.driver.execute_script("Object.assign(localStorage, arguments[0])", entries)
    page.build_and_open(2)
    path = page.browser.download_file(page.find("li:last-child .download"))
    archived_key_path = page.path.with_name(f"test.{key['test']}.key.json")
    assert read_ratings(archived_key_path, [path]) == [{key["pairs"][1]["noise"]: [2]}]
