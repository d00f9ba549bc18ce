"""An operator at night: on a slow link, on a phone, with no mouse, and with others changing the same jobs."""

import contextlib
import re

import pytest
from playwright.sync_api import expect

from surefoot._admin.tokens import id_of
from surefoot._db import tokens
from surefoot._db.session import blocking
from tests.support.proxy import Proxy
from tests.support.waiting import reaches, until
from tests.web.browsing import button, follow_link, nginx, press, tab
from tests.web.deployment import unique

PHONE = {"width": 390, "height": 780}


@pytest.fixture
def slow(browser, deployment, token):
    """A page whose every answer is late."""
    with (
        Proxy(int(deployment.web.url.rpartition(":")[2])) as link,
        tab(browser, f"http://127.0.0.1:{link.port}") as page,
    ):
        follow_link(page, token)
        link.latency = 0.15
        yield page


def stored(deployment, tenant):
    return dict(deployment.site.sql("select id::text, state from surefoot.jobs where tenant = %s", tenant))


def heading(page, name):
    return page.get_by_role("heading", name=name)


def arrive(page, name):
    expect(heading(page, name)).to_be_visible()
    page.wait_for_load_state()


def go_back(page):
    page.evaluate("history.back()")


# An action does exactly what was confirmed, once


def test_jobs_that_end_while_a_delete_is_confirmed_stay(deployment, slow, tenant):
    flag = unique()
    deployment.job("failed", "flaky", tenant=tenant)
    running = [deployment.job("running", "count", {"flags": [flag]}, tenant=tenant) for _ in range(3)]
    slow.goto(f"/jobs?tenant={tenant}")
    slow.get_by_label("Select all").check()
    press(slow, "Delete")
    arrive(slow, "Delete 1 job?")
    deployment.set(flag)
    for job_id in running:
        reaches(deployment.app.get(job_id), "succeeded")
    press(slow, "Delete 1 job")
    expect(slow.get_by_role("status")).to_have_text("Deleted 1 job.")
    assert stored(deployment, tenant) == dict.fromkeys(running, "succeeded")


def test_going_back_ticks_no_other_jobs_and_posts_nothing_again(deployment, slow, tenant):
    def enqueue():
        return [deployment.job("queued", "add", {"a": 1}, tenant=tenant, delay=3600) for _ in range(2)]

    ticked = enqueue()
    slow.goto(f"/jobs?tenant={tenant}")
    for job_id in ticked:
        slow.get_by_label(f"Select job {job_id}").check()
    press(slow, "Cancel")
    press(slow, "Cancel 2 jobs")
    expect(slow.get_by_role("status")).to_have_text("Cancelled 2 jobs.")
    others = enqueue()
    go_back(slow)
    arrive(slow, "This has been done")
    go_back(slow)
    expect(slow.get_by_label(f"Select job {others[0]}")).to_be_visible()
    slow.wait_for_load_state()
    expect(slow.locator("input:checked")).to_have_count(0)
    expect(slow.get_by_role("status")).to_have_count(0)


@pytest.mark.parametrize(
    ("ask", "confirm"), [("Mark failed", "Mark this job as failed"), ("Delete", "Delete this job")]
)
def test_a_job_that_has_run_again_is_refused(deployment, slow, ask, confirm):
    job = deployment.app.get(deployment.job("uncertain", "charge", {"times": 2}))
    slow.goto(f"/jobs/{job.id}")
    press(slow, ask)
    arrive(slow, confirm)
    job.retry(force=True)
    reaches(job, "uncertain")
    press(slow, confirm)
    expect(slow.get_by_role("alert")).to_contain_text(re.compile("Nothing was done.*has changed"))
    assert job.info().state == "uncertain"
    go_back(slow)
    arrive(slow, "This job has changed")


@pytest.mark.parametrize(("ask", "count", "notice"), [("Delete", 2, "Deleted 2 jobs."), ("Retry", 1, "Retried 1 job.")])
def test_clicking_twice_acts_once(deployment, slow, tenant, ask, count, notice):
    ids = [deployment.job("failed", "flaky", tenant=tenant) for _ in range(count)]
    slow.goto(f"/jobs?tenant={tenant}")
    slow.get_by_label("Select all").check()
    if ask == "Delete":
        press(slow, ask)
        arrive(slow, ask := "Delete 2 jobs")
    button(slow, ask).evaluate("button => { button.click(); setTimeout(() => button.click(), 100) }")
    expect(slow.get_by_role("status")).to_have_text(notice)
    assert deployment.site.value("select count(*) from surefoot.action_job where job_id::text = any(%s)", ids) == count


def test_nothing_moves_under_the_pointer(deployment, slow):
    def fail(code, times):
        for _ in range(times):
            deployment.job("failed", "flaky", {"code": code})

    def group(code):
        return slow.locator(".group").filter(has_text=code)

    lower, upper, new = unique(), unique(), unique()
    fail(lower, 2)
    fail(upper, 1)
    slow.goto("/attention")
    expect(group(upper)).to_be_attached()
    held = button(group(lower), "Retry all")
    held.focus()
    held.hover()
    place = held.bounding_box()
    for code, times in (upper, 3), (new, 1), (lower, 2):
        fail(code, times)
    expect(group(lower).locator(".tally")).to_have_text("4")
    expect(group(upper).locator(".tally")).to_have_text("4")
    assert held.bounding_box() == pytest.approx(place, abs=1)
    expect(held).to_be_focused()

    held.blur()
    slow.mouse.move(5, 5)
    expect(group(new)).to_be_attached()


def test_a_press_that_was_meant_for_the_button_before_does_nothing(deployment, page):
    job_id = deployment.job("queued", "add", {"a": 1}, delay=3600)
    page.goto(f"/jobs/{job_id}")
    page.evaluate("""() => {
        addEventListener("submit", () => (sessionStorage.sent = Number(sessionStorage.sent ?? 0) + 1));
        const press = () => {
            const retry = document.querySelector("button[value=retry]");
            if (retry) retry.click(), removeEventListener("refreshed", press);
        };
        addEventListener("refreshed", press);
    }""")
    deployment.app.get(job_id).cancel()  # so Retry takes the place of Cancel
    button(page, "Delete").click(trial=True)
    assert deployment.state(job_id) == "cancelled"
    press(page, "Retry")
    expect(page.get_by_role("status")).to_have_text("Retried 1 job.")
    assert page.evaluate("sessionStorage.sent") == "1"


def test_a_notice_names_its_queue_and_goes_when_it_is_no_longer_true(deployment, page, admin):
    queue = unique()
    job = deployment.app.enqueue("unknown", queue=queue)
    page.add_init_script("const usual = setTimeout; setTimeout = (call, wait) => wait >= 10000 || usual(call, wait)")
    press(page, f"Pause {queue}")
    expect(page.get_by_role("status")).to_have_text(f"Paused the queue “{queue}”.")
    admin.post(f"/v1/queues/{queue}/resume").raise_for_status()
    expect(button(page, f"Pause {queue}")).to_be_visible()
    expect(page.get_by_role("status")).to_have_count(0)
    job.cancel()


# No dead ends


def test_an_ended_session_says_why_and_a_new_link_works_in_its_tab(deployment, page, token):
    job_id = deployment.job("failed", "flaky")
    page.goto(f"/jobs/{job_id}")
    press(page, "Delete")
    arrive(page, "Delete this job?")
    blocking(tokens.revoke_token(deployment.app.client.database.blocking, id_of(token)))
    press(page, "Delete this job")
    expect(page.get_by_role("alert")).to_contain_text("your token was revoked. The action was not carried out.")
    page.get_by_label("Admin token").fill(deployment.token(admin=True))
    press(page, "Sign in")
    arrive(page, "Delete this job?")

    press(page, "Sign out")
    arrive(page, "Sign in")
    page.evaluate("token => { location.hash = token }", deployment.token(admin=True))
    arrive(page, "Overview")


def test_a_result_that_is_not_json_can_be_put_right(deployment, page):
    job_id = deployment.job("uncertain", "charge")
    page.goto(f"/jobs/{job_id}")
    press(page, "Mark succeeded")
    page.get_by_label("Its result").fill("ch_123")
    press(page, "Mark this job as succeeded")
    expect(page.get_by_role("alert")).to_contain_text('double quotes: "ch_123"')
    expect(page.get_by_label("Its result")).to_have_value("ch_123")
    page.get_by_label("Its result").fill('"ch_123"')
    press(page, "Mark this job as succeeded")
    expect(page.get_by_role("status")).to_have_text("Resolved 1 job.")
    assert deployment.app.get(job_id).result(0) == "ch_123"
    go_back(page)
    arrive(page, "This has been done")


def shows(page, *parts):
    """Whole, and within the screen's width."""
    for part in parts:
        expect(part).to_be_visible()
        page.wait_for_load_state()
        assert part.evaluate("""element => {
            const box = element.getBoundingClientRect();
            return box.left >= 0 && box.right <= innerWidth && element.scrollWidth <= Math.ceil(box.width) + 1;
        }"""), part
    assert page.evaluate("document.documentElement.scrollWidth <= innerWidth")


def test_finding_and_deleting_jobs_on_a_phone(deployment, page, tenant):
    codes = [f"payment_provider_error_{end}_{tenant}" for end in ("timeout", "declined")]
    ids = [deployment.job("failed", "flaky", {"code": code}, tenant=tenant, key=f"order-{code[23:]}") for code in codes]
    named = [
        page.get_by_text(text) for code, job_id in zip(codes, ids, strict=True) for text in (code[:-1], job_id[-12:])
    ]
    keys = [page.get_by_text(f"order-{code[23:]}") for code in codes]
    page.set_viewport_size(PHONE)
    page.goto("/attention")
    shows(page, *(page.locator("h3").get_by_text(code) for code in codes), *keys)
    shows(page, *page.get_by_label("Sections").get_by_role("link").all())

    page.get_by_label("Sections").get_by_role("link", name="Jobs").click()
    arrive(page, "Jobs")
    page.get_by_label("Tenant").fill(f" {tenant} ")
    page.get_by_label("Created").select_option("1h")
    page.get_by_role("link", name="Failed", exact=True).click()
    expect(page.get_by_label("Tenant")).to_have_value(tenant)
    expect(page.get_by_label("Created")).to_have_value("1h")
    shows(page, *named, *keys, *page.locator(".tabs a").all())
    page.get_by_label("Select all").check()
    shows(page, button(page, "Retry"), button(page, "Delete"))
    press(page, "Delete")
    shows(page, button(page, "Delete 2 jobs"), *named, *keys)
    press(page, "Delete 2 jobs")
    expect(page.get_by_role("status")).to_be_visible()

    page.goto("/activity")
    shows(page, page.get_by_role("link", name="2 jobs").first)
    page.get_by_role("link", name="2 jobs").first.click()
    shows(page, *(page.get_by_text(job_id) for job_id in ids))

    page.goto("/tasks")
    page.get_by_label("Part of a kind").fill("flaky")
    page.get_by_role("link", name="24h").click()
    page.wait_for_url(re.compile("24h"))
    expect(page.get_by_label("Part of a kind")).to_have_value("flaky")


def tab_to(page, target, key="Tab"):
    expect(target).to_be_attached()
    page.wait_for_load_state()
    until(lambda: page.keyboard.press(key) or target.evaluate("element => element === document.activeElement"))


def test_finding_resolving_and_deleting_by_keyboard(deployment, page, tenant):
    job_id = deployment.job("uncertain", "charge", tenant=tenant)
    page.goto("/jobs")
    tab_to(page, page.get_by_label("A job's id"))
    page.keyboard.type(f"...{job_id[-12:]}")
    page.keyboard.press("Enter")
    for name in "Mark failed", "Mark this job as failed":
        tab_to(page, button(page, name))
        page.keyboard.press("Enter")
    expect(page.get_by_role("status")).to_have_text("Resolved 1 job.")

    page.goto(f"/jobs?tenant={tenant}")
    tab_to(page, page.get_by_label(f"Select job {job_id}"))
    page.keyboard.press("Space")
    page.keyboard.press("Enter")  # which must not press Retry
    for name in "Delete", "Delete this job":
        tab_to(page, button(page, name))
        page.keyboard.press("Enter")
    expect(page.get_by_role("status")).to_have_text("Deleted 1 job.")
    assert deployment.site.value("select count(*) from surefoot.action_job where job_id = %s", job_id) == 2


def test_behind_an_https_proxy_and_beside_another_dashboard(deployment, browser, token, tenant, tmp_path):
    """Signing out of the other dashboard on this host must leave this one signed in."""
    deployment.app.enqueue_many([deployment.app.job("add", {"a": 1}, tenant=tenant, delay=3600) for _ in range(50)])
    web = deployment.serve("admin", "--root-path=/ops/queue")
    with contextlib.ExitStack() as stack:
        url = stack.enter_context(nginx(tmp_path, web.url, "/ops/queue"))
        page = follow_link(stack.enter_context(tab(browser, url, ignore_https_errors=True)), token, url)
        assert {(each["path"], each["secure"]) for each in page.context.cookies()} == {("/ops/queue", True)}
        other = follow_link(page.context.new_page(), token, deployment.web.url)
        press(other, "Sign out")
        arrive(other, "Sign in")
        other.close()

        page.goto(f"{url}/job")
        expect(page.locator("main")).to_contain_text("There is nothing at this address.")
        page.get_by_label("Sections").get_by_role("link", name="Jobs").click()
        page.get_by_label("Tenant").fill(tenant)
        press(page, "Search")
        page.wait_for_url(re.compile(tenant))
        page.get_by_label("Select all").check()
        press(page, "Cancel")
        press(page, "Cancel 50 jobs")
        expect(page.get_by_role("status")).to_have_text("Cancelled 50 jobs.")
        assert page.url.startswith(f"{url}/jobs?")
    assert set(stored(deployment, tenant).values()) == {"cancelled"}
