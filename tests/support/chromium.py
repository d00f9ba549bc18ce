"""A real Chromium, which stays offline."""

import contextlib
import shutil

from playwright.sync_api import expect, sync_playwright

from tests.support.servers import missing

# The headless shell is the same engine without a window's toolbar, which the others draw for each context.
PROGRAMS = ["chromium-headless-shell", "chromium", "chromium-browser", "google-chrome"]
OFFLINE = [
    "--disable-gpu",
    "--disable-quic",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
]

expect.set_options(timeout=30_000)


@contextlib.contextmanager
def chromium():
    program = next(filter(None, map(shutil.which, PROGRAMS)), None)
    if not program:
        raise missing("Chromium is not on the PATH")
    with sync_playwright() as playwright, playwright.chromium.launch(executable_path=program, args=OFFLINE) as browser:
        yield browser
