"""Real Chromium, and a rule for every test: nothing may appear in the browser's log."""

import os
import shutil

import pytest
from playwright.sync_api import expect, sync_playwright
from processes import PATIENCE_S, Processes

expect.set_options(timeout=PATIENCE_S * 1000)


@pytest.fixture(scope="session")
def browser():
    with sync_playwright() as playwright:
        # With neither of these, it is the one that `playwright install` fetched.
        program = os.environ.get("WORLDMESH_TEST_CHROMIUM") or shutil.which("chromium")
        yield playwright.chromium.launch(executable_path=program)


@pytest.fixture
def processes(tmp_path):
    processes = Processes(tmp_path)
    yield processes
    processes.end_all()


@pytest.fixture
def log():
    """The errors and warnings of every page. A test that expects some takes them out."""
    lines = []
    yield lines
    assert lines == []


@pytest.fixture
def visit(browser, processes, log):
    """Opens an address as a new visitor. Its pages close before the servers end."""
    contexts = []

    def visit(url, before=None, size=(960, 600), is_phone=False):
        # The browser does not know the authority of a test's HTTPS certificate.
        viewport, is_https = {"width": size[0], "height": size[1]}, url.startswith("https")
        phone = {"has_touch": True, "is_mobile": True, "device_scale_factor": 2} if is_phone else {}
        contexts.append(browser.new_context(viewport=viewport, ignore_https_errors=is_https, **phone))
        page = contexts[-1].new_page()
        page.set_default_timeout(PATIENCE_S * 1000)
        page.on("console", lambda line: log.append(line.text) if line.type in ("error", "warning") else None)
        page.on("pageerror", lambda error: log.append(str(error)))
        if before:
            page.add_init_script(before)
        page.goto(url)
        return page

    yield visit
    for context in contexts:
        # Events are delivered only during a call.
        context.pages[0].evaluate("0")
        context.close()
