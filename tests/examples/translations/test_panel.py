"""The translators' screens, in Chromium and over plain HTTP."""

import json
import re

import pytest
from playwright.sync_api import expect

from examples.translations.core.db import PAGE
from tests.examples.translations.rig import signed_in
from tests.support.chromium import chromium
from tests.support.site import ROOT

HOSTILE = '"></textarea><img src=x>{{ 7 * 7 }}'
PO = """# The shop
msgid ""
msgstr "Content-Type: text/plain; charset=UTF-8\\nLanguage: pl\\n"

#: cart.py:1
msgid "Cart"
msgstr "Koszyk"

msgid "Two\\nlines"
msgstr "\\nDwie\\r\\nlinie"

msgid "Pay"
msgstr ""
"""


@pytest.fixture(scope="module")
def browser():
    with chromium() as browser:
        yield browser


class Screen:
    """A phone, which checks each page that it stops at."""

    def __init__(self, browser, user, path="/"):
        self.page = browser.new_page(viewport={"width": 390, "height": 800})
        self.page.goto(user.platform.url("api") + path)
        self.sees("Sign in")
        self.page.keyboard.type(f" {user.token} ")
        self.page.keyboard.press("Enter")
        self.sees("Sign out")

    def sees(self, text):
        expect(self.page.locator("body")).to_contain_text(text)
        self.page.wait_for_load_state()
        assert self.page.evaluate("document.documentElement.scrollWidth") <= 390
        assert self.page.locator("main img:not(.brand img)").count() == 0

    def press(self, name, sees, within=None):
        scope = self.page.locator("li", has=self.field(within)) if within else self.page
        control = scope.get_by_role("button", name=name, exact=True).or_(
            scope.get_by_role("link", name=name, exact=True)
        )
        with self.page.expect_navigation():
            control.first.press("Enter")
        self.sees(sees)

    def field(self, label):
        return self.page.get_by_label(label, exact=True)

    def upload(self, name, content, sees):
        self.field("File").set_input_files({"name": name, "mimeType": "text/plain", "buffer": content})
        self.press("Preview", sees)


def test_a_translator_goes_from_import_to_release(platform, browser):
    manager = platform.user(admin=True)
    translator, boss = platform.user(manager.tenant), Screen(browser, manager)
    boss.field("Name").fill(HOSTILE)
    boss.press("Create", "no texts yet")
    boss.press("Members", "Add a member")
    boss.press("Add", translator.email)

    me = Screen(browser, translator)
    me.press(HOSTILE, "no texts yet")
    me.press("Import a file", "Imported files")
    me.upload("shop.po", PO.encode(), "Added 2")
    me.press("Apply", "Texts: 2")
    me.press("Go to the texts", "untranslated")
    me.field("Pay").fill(HOSTILE)
    me.field("Cart").fill("Wózek")
    me.press("Save", "Saved.")
    expect(me.field("Pay")).to_have_value(HOSTILE)

    me.press("Import and export", "shop.po")
    me.upload("shop.po", PO.encode(), "Conflicting 1")
    me.press("Apply", "Texts: 0")
    me.press("Go to the files", "shop.po")
    me.press("Export shop.po", "The file is ready")
    with me.page.expect_download() as download:
        me.page.get_by_role("link", name="Download").press("Enter")
    edited = PO.replace("Koszyk", "Wózek").replace('msgstr ""', f"msgstr {json.dumps(HOSTILE)}")
    assert download.value.path().read_text() == edited

    me.press("Branches", "New branch")
    me.field("Name").fill("spring")
    me.press("Create", "Done.")
    me.press("Go to the texts", "3 keys")
    me.field("Pay").fill("Zapłać")
    me.press("Save", "Saved.")
    me.press("Branches", "Compare and merge")
    me.press("Compare", "give this page's address to a manager")
    boss.page.goto(me.page.url)
    boss.press("Merge", "Texts: 1")
    boss.press("Releases", "Nothing is released yet")
    boss.press("Release", "The release was activated")
    platform.settle(manager.tenant)

    me.press("Releases", "confirmed it: 2")
    me.press("Operations", "Merge")
    me.page.goto(platform.url("api") + "/panel/notifications")
    me.press("Mark as read", "A release is live")
    [project] = translator.get("/projects")
    released = translator.get(f"/projects/{project['id']}/texts/pl", to="delivery0")["texts"]
    assert released == {"Cart": "Wózek", "Two\nlines": "\nDwie\r\nlinie", "Pay": "Zapłać"}
    me.press("Sign out", "Your token")


def test_an_unclear_file_a_suggestion_and_a_clash_each_have_a_way_on(platform, browser, manager):
    me = Screen(browser, manager, f"/panel/branches/{manager.main}/files")
    me.upload("a.csv", "delete,Delete the cart,Usuń".encode("cp1250"), "encoding cannot be told")
    me.field("Encoding").fill("cp1250")
    me.press("Preview again", "no header")
    me.field("Columns").fill("key,en,pl")
    me.press("Preview again", "Usuń")
    me.press("Apply", "Texts: 2")
    me.press("Glossary", "No terms yet")
    me.upload("terms.csv", b"en,pl\ncart,koszyk\nart,sztuka", "Added 4")
    me.press("Apply", "Texts: 4")

    me.press("Texts", "cart → koszyk")
    expect(me.page.locator("main")).not_to_contain_text("sztuka")
    me.press("Suggest", "No provider key is set")
    me.press("Settings", "Provider key")
    me.field("Provider key").fill("key")
    me.press("Set the key", "Saved.")
    me.press("Projects", "Shop")
    me.press("Shop", "1 key")
    me.press("Suggest", "From machine translation")
    me.press("Use this text", "Saved.")
    assert manager.texts() == {"delete": "DELETE THE CART"}

    manager.edit(delete="Theirs")
    me.field("delete").fill("Mine")
    me.press("Save", "Theirs")
    assert manager.texts() == {"delete": "Theirs"}
    me.press("Save", "Saved.")
    assert manager.texts() == {"delete": "Mine"}

    me.field("New locale").fill("Klingon")
    me.press("Start", "Give a locale such as")
    me.press("Go back", "1 key")
    me.field("Key").fill("pay")
    me.field("Text").fill("Pay")
    me.press("Add", "Saved.")
    assert manager.texts()["pay"] == "Pay"


def routes(method):
    source = "".join(file.read_text() for file in (ROOT / "examples/translations/panel").glob("*.py"))
    return re.findall(rf'@router\.{method}\("([^"]+)"', source)


def test_every_form_needs_its_own_csrf_token(manager):
    with signed_in(manager, "//elsewhere.example") as (http, _), signed_in(manager) as (_, foreign):
        assert len(routes("post")) > 15
        for route in routes("post"):
            for token in {}, foreign:
                answer = http.post(re.sub(r"{\w+}", manager.main, route), data=token | {"name": "x"})
                assert (answer.status_code, "from another site" in answer.text) == (403, True), route


def test_pages_are_for_members_and_changes_for_their_roles(manager):
    ids = {"project": manager.project, "branch": manager.main, "id": manager.upload(cart="Koszyk")}
    manager.summary(ids["id"])
    pages = [route.format(**ids) for route in routes("get") if "{" in route]
    with signed_in(manager.colleague(None)) as (http, _):
        assert {http.get(page).status_code for page in pages} == {404}
        http.cookies.clear()
        assert {http.get(page).headers["Location"].partition("?")[0] for page in pages} == {"/panel/sign-in"}

    with signed_in(viewer := manager.colleague("viewer")) as (http, csrf):
        assert {http.get(page, follow_redirects=True).status_code for page in pages} == {200}
        for path, fields in {
            f"/branches/{manager.main}?source=en&target=pl": {"row1": '["cart", null]', "text1": "Mine"},
            f"/operations/{ids['id']}/apply": {},
            f"/projects/{manager.project}/members": {"user": viewer.id, "role": "manager"},
            "/releases": {"branch": manager.main},
            "/provider": {"key": "mine"},
        }.items():
            answer = http.post(path, data=csrf | fields)
            assert (answer.status_code, "Your role does not allow this" in answer.text) == (403, True), path
    assert manager.texts() == {}


@pytest.mark.parametrize(
    "ending",
    [
        None,
        "update sessions set expires_at = now() where tenant = %s",
        "update users set token_hash = 'new' where tenant = %s",
    ],
)
def test_a_session_ends_on_signing_out_with_age_and_with_its_token(platform, manager, ending):
    with signed_in(manager) as (http, csrf):
        cookies = {"Cookie": "; ".join(map("=".join, http.cookies.items()))}
        assert http.get("/", headers=cookies).status_code == 200
        platform.sql(ending, manager.tenant) if ending else http.post("/sign-out", data=csrf)
        assert http.get("/", headers=cookies).status_code == 303


def test_a_large_file_is_previewed_and_edited_in_pages(manager):
    content = json.dumps({f"k{number:03}": "x" * 6000 for number in range(PAGE + 1)})
    with signed_in(manager) as (http, csrf):
        upload = http.post(f"/branches/{manager.main}/imports", data=csrf, files={"file": ("pl.json", content)})
        manager.summary(id := upload.headers["Location"].rpartition("/")[2])
        manager.done(f"/imports/{id}/apply")
        for path in f"/operations/{id}", f"/branches/{manager.main}":
            first, last = http.get(path).text, http.get(path, params={"page": 1}).text
            assert [(">Next<" in page, f">k{PAGE}<" in page) for page in (first, last)] == [
                (True, False),
                (False, True),
            ]


def test_a_form_that_is_too_large_gets_a_page_with_a_way_back(manager):
    with signed_in(manager) as (http, csrf):
        answer = http.post(
            "/projects", data=csrf | {"name": "x" * 2**20}, headers={"Referer": "http://a/panel/settings"}
        )
    assert answer.status_code == 413
    assert '"/panel/settings">Go back' in answer.text
