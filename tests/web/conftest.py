import shutil

import pytest
from playwright.sync_api import sync_playwright

from scripts.servers.cache import require
from tests.support.servers import skip_if_unavailable


@pytest.fixture(scope="module")
def browser():
    with skip_if_unavailable():
        chromium = shutil.which("chromium-browser") or require("chromium")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium)
