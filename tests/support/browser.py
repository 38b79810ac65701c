"""Headless Chromium, for tests of pages."""

import contextlib
import json
import shutil

import pytest


@contextlib.contextmanager
def chromium():
    webdriver = pytest.importorskip("selenium.webdriver")
    if not shutil.which("chromedriver"):
        pytest.skip("needs chromedriver")
    options = webdriver.ChromeOptions()
    for flag in ("--headless=new", "--no-sandbox", "--disable-dev-shm-usage", "--disable-background-networking"):
        options.add_argument(flag)
    options.add_argument("--host-resolver-rules=MAP * ~NOTFOUND")
    options.set_capability("goog:loggingPrefs", {"browser": "ALL", "performance": "ALL"})
    driver = webdriver.Chrome(service=webdriver.chrome.service.Service(shutil.which("chromedriver")), options=options)
    try:
        yield driver
    finally:
        driver.quit()


class Page:
    def __init__(self, driver, path, width=1280, scheme="light"):
        self.driver, self.url = driver, path.as_uri()
        metrics = {"width": width, "height": 900, "deviceScaleFactor": 1, "mobile": False}
        driver.execute_cdp_cmd("Emulation.setDeviceMetricsOverride", metrics)
        driver.execute_cdp_cmd(
            "Emulation.setEmulatedMedia", {"features": [{"name": "prefers-color-scheme", "value": scheme}]}
        )
        driver.get("about:blank")
        self.trouble()
        driver.get(self.url)
        self.settle()

    def settle(self):
        self.driver.execute_async_script(
            "const next = (f) => requestAnimationFrame(f); next(() => next(() => next(arguments[0])))"
        )

    def all(self, selector):
        return self.driver.find_elements("css selector", selector)

    def texts(self, selector):
        return self.driver.execute_script(
            "return [...document.querySelectorAll(arguments[0])].map((node) => node.textContent)", selector
        )

    def value(self, expression):
        return self.driver.execute_script(f"return {expression}")

    def type(self, *keys):
        from selenium.webdriver import ActionChains, Keys

        ActionChains(self.driver).send_keys(*(getattr(Keys, key) if key.isupper() else key for key in keys)).perform()
        self.settle()

    def unfold(self):
        while self.value(
            "[...document.querySelectorAll('details:not([open])')].map((node) => node.open = true).length"
        ):
            self.settle()

    def trouble(self):
        """What the console has had, and the requests for anything but the page, since the last call."""
        events = [json.loads(entry["message"])["message"] for entry in self.driver.get_log("performance")]
        urls = [event["params"]["request"]["url"] for event in events if event["method"] == "Network.requestWillBeSent"]
        requests = [url for url in urls if url != self.url and not url.startswith("data:")]
        return [entry["message"] for entry in self.driver.get_log("browser")] + requests
