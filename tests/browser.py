"""Browsers for tests. Import a fixture into a test module to use it, and `browser_cache` with `webdriver_browser`.

`browser_page` is Chromium under Playwright. Playwright cannot drive Debian's Firefox, so `webdriver_browser` uses
Selenium, and runs a test in both browsers.
"""

import os
import shutil
import signal
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

import pytest

from tests.integrations.pulse import start_private_server

LOCAL_SCHEMES = ("file:", "data:", "blob:", "about:")
TIMEOUT_S = 20
# Insert this before a page's other scripts, and read `scriptErrors` after the test.
ERROR_RECORDER = """<script>
  scriptErrors = [];
  onerror = (message) => scriptErrors.push(message);
  onunhandledrejection = (event) => scriptErrors.push(String(event.reason));
</script>"""


@pytest.fixture
def browser_page():
    """An offline Playwright page. The test fails if a script throws, or the page asks the network for anything."""
    sync_api = pytest.importorskip("playwright.sync_api")
    chromium = shutil.which("chromium") or shutil.which("chromium-browser")
    if chromium is None:
        pytest.skip("needs chromium on PATH")
    errors = []
    # Playwright keeps an event loop running while it is open, so a wider scope would break tests that use asyncio.
    with sync_api.sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=chromium, args=["--host-resolver-rules=MAP * ~NOTFOUND"])
        page = browser.new_page(offline=True)
        page.on("pageerror", errors.append)
        page.on("request", lambda request: request.url.startswith(LOCAL_SCHEMES) or errors.append(request.url))
        yield page
        browser.close()
    assert not errors


@dataclass(frozen=True)
class WebDriverBrowser:
    driver: Any
    download_directory: Path

    def wait_until(self, condition):
        """Return the first true result of `condition`, which may raise while an element does not exist."""
        from selenium.webdriver.support.wait import WebDriverWait

        return WebDriverWait(self.driver, TIMEOUT_S, poll_frequency=0.05).until(lambda _: condition())

    def download_file(self, element):
        """Click `element`, and return the path of the completed download."""

        def list_completed():
            paths = self.download_directory.glob("[!.]*")
            return {path for path in paths if path.suffix not in (".part", ".crdownload") and path.stat().st_size}

        previous_paths = list_completed()
        element.click()
        return self.wait_until(lambda: list_completed() - previous_paths).pop()

    def double_click(self, element):
        from selenium.webdriver import ActionChains

        self.driver.execute_script("arguments[0].scrollIntoView({ block: 'center' })", element)
        ActionChains(self.driver, duration=0).double_click(element).perform()

    def set_forced_colors(self, is_active):
        if self.driver.name == "firefox":
            with self.driver.context("chrome"):
                script = "Services.prefs.setIntPref('browser.display.document_color_use', arguments[0])"
                self.driver.execute_script(script, 2 if is_active else 0)
        else:
            features = [{"name": "forced-colors", "value": "active" if is_active else "none"}]
            self.driver.execute_cdp_cmd("Emulation.setEmulatedMedia", {"features": features})
        script = "return matchMedia('(forced-colors: active)').matches"
        self.wait_until(lambda: self.driver.execute_script(script) == is_active)


@pytest.fixture(scope="module", params=["chromium", "firefox"])
def browser_cache(request, tmp_path_factory):
    """A function that starts a browser or returns the running one, and the stack that stops it."""
    webdriver = pytest.importorskip("selenium.webdriver")
    start_driver = _start_chromium if request.param == "chromium" else _start_firefox

    @cache
    def get_browser():
        download_directory = tmp_path_factory.mktemp("downloads")
        driver = stack.enter_context(start_driver(webdriver, str(download_directory)))
        stack.callback(get_browser.cache_clear)
        driver.set_window_size(500, 700)
        driver.set_script_timeout(TIMEOUT_S)
        driver.command_executor.client_config.timeout = TIMEOUT_S + 5
        return WebDriverBrowser(driver, download_directory)

    with ExitStack() as stack:
        yield get_browser, stack


@pytest.fixture
def webdriver_browser(browser_cache):
    """A headless browser with a phone-sized window, which cannot resolve host names.

    Firefox occasionally stops responding as its audio starts. It is then replaced, and pytest runs the test once more.
    """
    from urllib3.exceptions import ReadTimeoutError

    get_browser, stack = browser_cache
    yield get_browser()
    driver = get_browser().driver
    try:
        driver.execute_script("")
    except ReadTimeoutError:
        os.kill(driver.capabilities.get("moz:processID", driver.service.process.pid), signal.SIGKILL)
        stack.close()


def _find_program(*names):
    return next(filter(None, map(shutil.which, names)), None) or pytest.skip(f"needs {names[0]} on PATH")


def _start_chromium(webdriver, download_directory):
    options = webdriver.ChromeOptions()
    options.binary_location = _find_program("chromium", "chromium-browser")
    for argument in (
        "--headless",
        "--no-sandbox",  # Chromium's sandbox does not start as root, which CI is
        "--disable-gpu",
        "--disable-audio-output",  # renders audio in real time, and discards it
        "--autoplay-policy=no-user-gesture-required",
        "--host-resolver-rules=MAP * ~NOTFOUND",
    ):
        options.add_argument(argument)
    preferences = {
        "download.default_directory": download_directory,
        "profile.default_content_setting_values.automatic_downloads": 1,
    }
    options.add_experimental_option("prefs", preferences)
    return webdriver.Chrome(options, webdriver.ChromeService(_find_program("chromedriver")))


@contextmanager
def _start_firefox(webdriver, download_directory):
    """Firefox runs an AudioContext only if it has an audio device, so it gets a private PulseAudio server."""
    for program in ("pulseaudio", "pactl"):
        _find_program(program)
    options = webdriver.FirefoxOptions()
    options.binary_location = _find_program("firefox-esr", "firefox")
    options.add_argument("-headless")
    for name, value in {
        "browser.download.folderList": 2,
        "browser.download.dir": download_directory,
        "browser.download.alwaysOpenPanel": False,
        "media.autoplay.default": 0,
        "network.dns.disabled": True,
    }.items():
        options.set_preference(name, value)
    geckodriver = _find_program("geckodriver")
    with start_private_server() as environment:
        # `set_forced_colors` changes a preference, which needs the browser's own context.
        service = webdriver.FirefoxService(geckodriver, service_args=["--allow-system-access"], env=environment)
        with webdriver.Firefox(options, service) as driver:
            yield driver
