"""One server for all the tests of a module that do not stop it, and one Chromium for all that need a page."""

import pytest

from tests.server.served import Served
from tests.support.in_process import flows
from tests.support.model_server import ModelServer
from tests.support.programs import require
from tests.support.project import Project

__all__ = ["flows"]


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    base = tmp_path_factory.mktemp("served")
    (base / "home").mkdir()
    with ModelServer() as model:
        project = Project(base / "my prøject", base / "home", model)
        project.env["DEPLOY_TOKEN"] = "dummy-secret-1234"
        with Served(project) as served:
            yield served
        project.close()


@pytest.fixture(scope="module")
def browser():
    from playwright.sync_api import expect, sync_playwright

    chromium = require("chromium")
    expect.set_options(timeout=30_000)
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium)


@pytest.fixture
def blank_page(browser):
    """Fails the test on a script error, and on anything that the page's own policy had to block."""
    context, faults = browser.new_context(viewport={"width": 1280, "height": 900}), []
    page = context.new_page()
    page.on("pageerror", faults.append)
    page.on("console", lambda message: "Content Security Policy" in message.text and faults.append(message.text))
    page.on("dialog", lambda dialog: dialog.accept())
    yield page
    context.close()
    assert faults == []


@pytest.fixture
def page(blank_page, server):
    blank_page.goto(server.link)
    return blank_page
