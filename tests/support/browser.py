"""Tabs of a real Chromium."""

import re
from contextlib import contextmanager

from playwright.sync_api import expect

expect.set_options(timeout=60_000)


@contextmanager
def visiting(browser, address, **options):
    """A tab. It is a failure for a script to throw, break the policy or ask any other host."""
    with browser.new_context(base_url=address, **options) as context:
        context.set_default_timeout(120_000)
        page, problems = context.new_page(), []
        page.on("pageerror", lambda error: problems.append(error))
        page.on("dialog", lambda dialog: (problems.append(dialog.message), dialog.dismiss()))
        page.on("console", lambda said: "status of 40" in said.text or problems.append(said.text))
        page.on("request", lambda sent: sent.url.startswith(address) or problems.append(sent.url))
        yield page
        assert problems == []


def link(page, name):
    return page.get_by_role("link", name=re.compile(f"^{re.escape(name)}")).first
