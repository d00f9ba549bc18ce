"""A real browser on the dashboard, and a real proxy in front of it."""

import contextlib
import os
import shutil
import signal
import socket

import trustme
from playwright.sync_api import expect, sync_playwright

from surefoot.dev.watchdog import Watchdog
from tests.support.chromium import chromium
from tests.support.servers import free_port, missing
from tests.support.waiting import until

_NGINX = """
daemon off; master_process off; pid nginx.pid; error_log stderr;
events {{}}
http {{
  access_log off;
  client_body_temp_path body; proxy_temp_path proxy;
  fastcgi_temp_path fastcgi; uwsgi_temp_path uwsgi; scgi_temp_path scgi;
  server {{
    listen 127.0.0.1:{port} ssl;
    ssl_certificate server.pem; ssl_certificate_key server.pem;
    location {prefix}/ {{
      proxy_pass {upstream}/;
      proxy_set_header X-Forwarded-Proto $scheme;
    }}
  }}
}}
"""


@contextlib.contextmanager
def launch():
    """Chromium, or the Firefox at $TEST_FIREFOX."""
    if program := os.environ.get("TEST_FIREFOX"):
        with sync_playwright() as driver, driver.firefox.launch(channel="moz-firefox", executable_path=program) as fox:
            yield fox
    else:
        with chromium() as browser:
            yield browser


@contextlib.contextmanager
def tab(browser, url, **options):
    """Nothing on it may break the policy, throw, or reach for another host."""
    faults, host = [], url.rpartition(":")[0]
    with browser.new_context(base_url=url, **options) as context:
        page = context.new_page()
        page.on("console", lambda message: "Content Security Policy" in message.text and faults.append(message.text))
        page.on("pageerror", lambda error: faults.append(error))
        page.on("request", lambda request: request.url.startswith(host) or faults.append(request.url))
        yield page
    assert faults == []


def follow_link(page, token, url=""):
    """Sign in as `surefoot dev` offers to."""
    page.goto(f"{url}/sign-in#{token}", wait_until="commit")
    expect(page.get_by_role("heading", name="Overview")).to_be_visible()
    page.wait_for_load_state()  # only then do its buttons listen
    return page


def button(within, name):
    return within.get_by_role("button", name=name, exact=True)


def press(within, name):
    button(within, name).click()


@contextlib.contextmanager
def nginx(folder, upstream, prefix):
    """The URL at which it serves `upstream` over HTTPS, under a prefix that it takes off."""
    if not (program := shutil.which("nginx", path=os.pathsep.join([*os.get_exec_path(), "/usr/sbin"]))):
        raise missing("nginx is not installed")
    port, log = free_port(), folder / "nginx.log"
    trustme.CA().issue_cert("127.0.0.1").private_key_and_cert_chain_pem.write_to_path(folder / "server.pem")
    (folder / "nginx.conf").write_text(_NGINX.format(port=port, prefix=prefix, upstream=upstream))
    watchdog = Watchdog([program, "-p", folder, "-c", "nginx.conf", "-e", "stderr"], log=log)

    def listens():
        assert watchdog.running, log.read_text()
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", port)) == 0

    try:
        until(listens)
        yield f"https://127.0.0.1:{port}{prefix}"
    finally:
        watchdog.stop(signal.SIGTERM)
