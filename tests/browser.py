"""Opens a page in Chromium, and fails if it asks the network for anything or logs an error."""

import os
import shutil
from contextlib import contextmanager

import pytest

HOSTILE = [
    "</script><script>document.title='taken'</script>",
    "<img src=x onerror=alert(1)>",
    '<a href="page.html">x</a>',
    "<b>%{y}</b> &amp; $x^2$",
    "{{ 7 * 7 }} <!-- 'é' 温度",
    "2024-01-01",
]


@contextmanager
def opened(path):
    from playwright.sync_api import sync_playwright

    if (chromium := shutil.which("chromium") or shutil.which("chromium-browser")) is None:
        (pytest.fail if os.environ.get("CI") else pytest.skip)("chromium is not on PATH")
    trouble = []
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=chromium)
        # West of Greenwich, times that were taken for local ones would move.
        page = browser.new_page(offline=True, timezone_id="America/Denver")
        page.on("request", lambda sent: sent.url == path.as_uri() or trouble.append(sent.url))
        page.on("console", lambda line: line.type == "error" and trouble.append(line.text))
        page.on("pageerror", lambda error: trouble.append(error.message))
        page.on("dialog", lambda dialog: (trouble.append(dialog.message), dialog.dismiss()))
        page.goto(path.as_uri())
        page.wait_for_selector("body[data-drawn]", timeout=120_000)
        yield page
        browser.close()
    assert not trouble
