"""A branch gives back the files that it imported."""

import contextlib
import json
from pathlib import Path

import yaml

from examples.translations.admin import migrate
from tests.examples.translations.formats.test_filling import FILES, PO, RAILS
from tests.examples.translations.rig import SECRET, Platform


def edit(user, key, locale, text, branch=None):
    entries = [{"key": key, "locale": locale, "text": text}]
    user.call("PATCH", f"/branches/{branch or user.main}/entries", {"entries": entries})


def files(user):
    return {file["name"]: file["id"] for file in user.get(f"/branches/{user.main}/files")}


def test_each_file_comes_back_with_only_its_edit(manager):
    for name, format, key, locale, old in [
        ("a.xlf", "xliff", "hi", "de", "Hallo"),
        ("pl.po", "po", "One file.few", "pl", "pliki"),
        ("pl.yml", "yaml", "months[1]", "pl", "sty"),
        ("messages.pl.json", "json", "hi", "pl", "Hej"),
        ("a.tmx", "tmx", "Go", "de", "Los"),
    ]:
        manager.with_project().imports(name, content := FILES[name].encode())
        assert manager.exports(format=format) == content
        entries = manager.get(f"/branches/{manager.main}/entries")["entries"]
        [text] = (entry["text"] for entry in entries if (entry["key"], entry["locale"]) == (key, locale))
        edit(manager, key, locale, text.replace(old, SECRET))
        assert manager.exports(format=format, locales=[locale]) == content.replace(old.encode(), SECRET.encode())


def test_a_user_names_the_encoding_and_the_columns(manager):
    path, content = f"/branches/{manager.main}/imports", "delete;Usuń\r\n".encode("cp1250")
    assert manager.refusal(manager.ask(path, content, name="a.csv")) == "ambiguous_encoding"
    assert manager.refusal(manager.ask(path, content, name="a.csv", encoding="cp1250")) == "no_header"
    manager.imports("a.csv", content, encoding="cp1250", columns="key,pl")
    assert manager.texts() == {"delete": "Usuń"}
    manager.edit(delete="Wyczyść")
    assert manager.exports(format="csv") == 'delete;"Wyczyść"\r\n'.encode("cp1250")


def test_which_file_an_export_is_made_from(manager):
    manager.imports("en.json", b'{"cart": "Cart", "pay": "Pay"}')
    manager.imports("pl.json", b'{"cart":   "Koszyk"}')
    manager.edit(pay="Zaplac")
    edit(manager, "pay", "de", "Zahlen")
    assert manager.exports(format="json", locales=["pl"]) == b'{"cart":   "Koszyk", "pay": "Zaplac"}'
    assert manager.exports(format="json", locales=["de"]) == b'{"pay": "Zahlen"}'
    assert json.loads(manager.exports(format="json")).keys() == {"en", "de", "pl"}

    manager.imports("errors.pl.json", b'{"lost": "Brak"}')
    path, wanted = f"/branches/{manager.main}/exports", {"format": "json", "locales": ["pl"]}
    assert manager.refusal(manager.ask(path, wanted)) == "several_files"
    assert json.loads(manager.exports(**wanted, plain=True))["pl"].keys() == {"cart", "pay", "lost"}
    assert manager.exports(file=files(manager)["errors.pl.json"]) == b'{"lost": "Brak"}'
    assert json.loads(manager.exports(file=files(manager)["pl.json"])).keys() == {"cart", "pay"}

    forgetting = f"/branches/{manager.main}/files/{files(manager)['errors.pl.json']}"
    assert manager.colleague("translator").request("DELETE", forgetting).status_code == 403
    manager.call("DELETE", forgetting)
    assert manager.summary(manager.ask(path, wanted)) == {"entries": 3, "file": "pl.json"}
    assert manager.request("POST", path, {}).status_code == 422


def test_yaml_files_of_two_locales_export_as_one(manager):
    manager.imports("pl.yml", RAILS.encode())
    manager.imports("en.yml", b"en:\n  precision: 1\n")
    assert yaml.safe_load(manager.exports(format="yaml")) == yaml.safe_load(RAILS) | {"en": {"precision": 1}}


def test_files_follow_branches_and_merges(manager):
    manager.imports("pl.po", PO.encode())
    side = manager.branch("side")
    assert manager.exports(side, format="po") == PO.encode()
    manager.imports("pl.po", later := PO.replace("list.c:7", "list.c:9").replace("Jeden", "1").encode(), side)
    assert manager.exports(format="po") == PO.encode()
    comparison = manager.done(f"/branches/{side}/comparisons", {"target": manager.main})
    manager.done(f"/comparisons/{comparison}/merge")
    assert manager.exports(format="po") == later


def test_what_the_first_schema_holds_still_exports(server, tmp_path):
    with contextlib.closing(Platform(server.postgres, tmp_path, smtp=1, provider=1)) as old:
        with old.connect("owner") as conn:
            conn.execute(migrate._BOOKKEEPING)
            conn.execute(Path(migrate.__file__).with_name("schema").joinpath("001.sql").read_bytes())
            conn.execute("insert into migrations values ('001.sql')")
        user = old.user()
        with old.connect() as conn:
            conn.execute("select set_config('translations.tenant', %s, true)", [user.tenant])
            [project] = conn.execute("insert into projects (name) values ('Shop') returning id").fetchone()
            conn.execute("insert into members (project, member, role) values (%s, %s, 'viewer')", [project, user.id])
            branch = "insert into branches (project, kind, name) values (%s, 'main', 'main') returning id"
            [user.main] = conn.execute(branch, [project]).fetchone()
            entry = "insert into entries (branch, key, locale, text, edited) values (%s, 'hi', 'pl', 'Hej', false)"
            conn.execute(entry, [user.main])

        assert old.admin("migrate").returncode == 0
        old.start("api", "content")
        assert json.loads(user.exports(format="json")) == {"pl": {"hi": "Hej"}}
