import os
import shutil
from contextlib import contextmanager
from urllib.parse import urlsplit

import pytest
from playwright.sync_api import expect, sync_playwright

from tests.api_server import api_server
from tests.play_server import play_server

QUIET = ["--disable-background-networking", "--disable-component-update", "--disable-sync", "--disable-quic"]
PATIENCE = 60_000  # milliseconds, for a loaded machine
MODEL_REPLY = "To France: Bonjour! Shall we have peace?\n<orders>\nMunich to Burgundy\nBurgundy to Paris\n</orders>"
READER_REPLY = "<orders>\nI propose peace.\n</orders>"
expect.set_options(timeout=PATIENCE)


@pytest.fixture(scope="session")
def browser():
    chromium = os.environ.get("CHROMIUM") or shutil.which("chromium") or shutil.which("chromium-browser")
    assert chromium, "Install Chromium, or give its path in CHROMIUM."
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium, args=QUIET)


@contextmanager
def watched_page(browser, **device):
    """A test fails if its page throws, opens an alert, or asks for anything from elsewhere."""
    troubles = []
    with browser.new_context(**device) as context:
        context.set_default_timeout(PATIENCE)
        page = context.new_page()
        page.on("pageerror", troubles.append)
        page.on("dialog", lambda dialog: (troubles.append(dialog.message), dialog.dismiss()))
        page.on("request", lambda one: urlsplit(one.url).hostname in (None, "127.0.0.1") or troubles.append(one.url))
        yield page
    assert troubles == []


@pytest.fixture
def page(browser):
    with watched_page(browser, viewport={"width": 1400, "height": 900}) as page:
        yield page


@pytest.fixture
def phone(browser):
    with watched_page(browser, viewport={"width": 390, "height": 800}, has_touch=True, is_mobile=True) as page:
        yield page


@pytest.fixture(scope="session")
def url(tmp_path_factory):
    """A game server whose agent `model`, and whose diplomat's reader, are API models on loopback."""
    with pytest.MonkeyPatch.context() as patch, api_server(MODEL_REPLY) as api, api_server(READER_REPLY) as reader:
        patch.setenv("TEST_KEY", "sk-test")
        model, reading = (one.name("openai", "key_env=TEST_KEY") for one in (api, reader))
        agents = "pretrained", f"diplomat:pretrained?reader={reading}", f"model={model}"
        with play_server(tmp_path_factory.mktemp("games"), *(f"--agent={one}" for one in agents)) as (url, _):
            yield url
