"""Headless Chromium, which can reach nothing but the loopback."""

import os
import time

from selenium import webdriver
from selenium.webdriver import ActionChains, Keys
from selenium.webdriver.chrome.service import Service
from selenium.webdriver.common.by import By

DESK, PHONE = 1280, 360
PATIENCE = 20


class Browser:
    def __init__(self, profile):
        options = webdriver.ChromeOptions()
        # Its own sandbox does not work for root, and the pages are ours.
        for flag in ("--headless", "--disable-gpu", "--disable-background-networking",
                     "--disable-component-update", "--no-proxy-server", "--hide-scrollbars",
                     "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
                     # Headless, it would claim to have no mouse.
                     "--blink-settings=primaryHoverType=2,availableHoverTypes=2",
                     f"--user-data-dir={profile}", *["--no-sandbox"] * (not os.getuid())):
            options.add_argument(flag)
        options.set_capability("goog:loggingPrefs", {"browser": "ALL"})
        self.driver = webdriver.Chrome(service=Service("/usr/bin/chromedriver"), options=options)
        self.script = self.driver.execute_script

    def emulate(self, width=DESK, theme="light", height=800):
        self.driver.execute_cdp_cmd("Emulation.setDeviceMetricsOverride", {
            "width": width, "height": height, "deviceScaleFactor": 1, "mobile": False})
        self.driver.execute_cdp_cmd("Emulation.setEmulatedMedia", {
            "features": [{"name": "prefers-color-scheme", "value": theme}]})

    def complaints(self):
        """All that the browser has logged since the last call, but for failed requests."""
        return [entry["message"] for entry in self.driver.get_log("browser")
                if entry["level"] in ("SEVERE", "WARNING") and entry.get("source") != "network"]

    def until(self, condition):
        deadline = time.monotonic() + PATIENCE
        while not (found := condition()):
            if time.monotonic() > deadline:
                raise TimeoutError(f"{self.address()} shows: {self.texts('body')[0][:3000]}")
            time.sleep(0.05)
        return found

    def open(self, console, path="/", ready="main section"):
        self.driver.get("about:blank")
        self.driver.get(f"{console.url}{path}#token={console.token}")
        self.find(ready)

    def find(self, selector):
        return self.until(lambda: self.driver.find_elements(By.CSS_SELECTOR, selector))[0]

    def texts(self, selector):
        """What is on the screen in each match, with single spaces."""
        return [" ".join(text.split()) for text in self.script(
            "return [...document.querySelectorAll(arguments[0])].filter(each => "
            "each.checkVisibility({visibilityProperty: true})).map(each => each.innerText)",
            selector)]

    def shows(self, selector, *words):
        """Waits for a match that has all the words, and returns its text."""
        return self.until(lambda: next((text for text in self.texts(selector)
                                        if all(word in text for word in words)), None))

    def follow(self, action, ready="main section"):
        """Does what loads another page, and waits for that."""
        self.script("window.left = true")
        action()
        self.until(lambda: self.script("return !window.left"))
        self.find(ready)

    def click(self, text, within="main"):
        self.follow(self.find(within).find_element(By.PARTIAL_LINK_TEXT, text).click)

    def press(self, *keys):
        ActionChains(self.driver).send_keys(*keys).perform()

    def focused(self):
        return self.driver.switch_to.active_element

    def tab_to(self, selector):
        """Each stop on the way must show that it has the focus."""
        for _ in range(60):
            self.press(Keys.TAB)
            there, outline, in_sight = self.script("""
                const stop = document.activeElement, box = stop.getClientRects()[0];
                const shown = document.elementFromPoint(box.left + 2, box.top + box.height / 2);
                return [stop.matches(arguments[0]), getComputedStyle(stop).outlineStyle,
                        stop.contains(shown)]""", selector)
            assert outline == "solid" and in_sight, self.focused().text
            if there:
                return self.focused()
        raise AssertionError(f"Tab does not reach {selector}")

    def top_of(self, element):
        return self.script("return arguments[0].getBoundingClientRect().top", element)

    def address(self):
        return self.script("return location.pathname + location.search + location.hash")
