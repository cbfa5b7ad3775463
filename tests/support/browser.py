"""Chromium, which can reach nothing but loopback. A `conftest.py` imports the fixtures."""

import os
import shutil

import pytest
from playwright.sync_api import sync_playwright

OFFLINE = [
    "--disable-background-networking",
    "--disable-component-update",
    "--no-proxy-server",
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
]


@pytest.fixture(scope="module")
def browser():
    if not (chromium := shutil.which("chromium")):
        (pytest.fail if os.environ.get("CI") == "true" else pytest.skip)("needs `chromium` on PATH")
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=chromium, args=OFFLINE)
        yield browser
        browser.close()


@pytest.fixture(scope="module")
def tab(browser):
    """Starting a page costs more than most tests, so they share one."""
    return browser.new_page()


@pytest.fixture
def visit(tab):
    """Open an address. The test fails if a page asks for anything outside `within`, logs or alerts."""
    troubles, allowed = [], []
    listeners = {
        "request": lambda request: request.url.startswith(tuple(allowed)) or troubles.append(request.url),
        "console": lambda message: troubles.append(message.text),
        "pageerror": lambda error: troubles.append(error),
        "dialog": lambda dialog: (troubles.append(dialog.message), dialog.dismiss()),
    }

    def open_page(url, within=None):
        allowed.append(within or url.partition("#")[0])
        tab.goto(url)
        return tab

    tab.set_viewport_size({"width": 1280, "height": 720})
    for event, listener in listeners.items():
        tab.on(event, listener)
    yield open_page
    for event, listener in listeners.items():
        tab.remove_listener(event, listener)
    tab.goto("about:blank")
    assert not troubles
