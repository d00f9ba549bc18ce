import copy
import dataclasses
import json
import pickle

import pytest
from pydantic import TypeAdapter, ValidationError

from surefoot.errors import ConfigurationError
from surefoot.files import File, Files, PathRefused, set_provider
from tests.files.stores import output_of, python

FILES = TypeAdapter(File)


def test_json_has_three_fields_and_comes_back_equal(disk):
    file = disk.files.put(b"abc", name="a.txt")
    text = FILES.dump_json(file)
    assert json.loads(text) == {
        "path": file.path,
        "size": 3,
        "sha256": "ba7816bf8f01cfea414140de5dae2223b00361a396177a9cb410ff61f20015ad",
    }
    assert {FILES.validate_json(text)} == {file}
    assert json.loads(TypeAdapter(dict).dump_json({"untyped": file})) == {"untyped": json.loads(text)}


def test_a_bare_string_is_a_path():
    assert FILES.validate_json('"forms/w9.pdf"') == File("forms/w9.pdf", None, None)
    assert [choice["type"] for choice in FILES.json_schema()["anyOf"]] == ["string", "object"]


def test_other_members_of_a_union_are_serialised_as_themselves():
    assert TypeAdapter(list[File | str | int]).dump_json(["text", 3]) == b'["text",3]'


@pytest.mark.parametrize(
    "value",
    [
        "../x",
        {"path": "/x"},
        {},
        7,
        {"path": "x", "size": -1},
        {"path": "x", "sha256": "ab"},
        {"path": "x", "url": "y"},
    ],
)
def test_bad_json_is_a_validation_error(value):
    with pytest.raises(ValidationError):
        FILES.validate_python(value)


def test_it_is_frozen():
    with pytest.raises(dataclasses.FrozenInstanceError):
        File("a").path = "b"


def test_a_put_file_keeps_its_store_except_in_a_pickle(disk):
    file = disk.files.put(b"mine")
    for same in (file, copy.deepcopy(file), FILES.validate_python(file)):
        with same.open() as stream:
            assert stream.read() == b"mine"
    with pytest.raises(ConfigurationError, match="set SUREFOOT_FILES"):
        pickle.loads(pickle.dumps(file)).open()


def test_other_files_are_read_from_the_provided_store_or_else_the_default(disk, monkeypatch):
    disk.plant("form.txt", b"shared")
    monkeypatch.setenv("SUREFOOT_FILES", disk.url)
    running = None
    set_provider(lambda: running)
    with File("form.txt").local() as path:
        assert path.read_bytes() == b"shared"
    running = Files().for_tenant("acme")
    with pytest.raises(PathRefused):
        File("form.txt").open()


def test_at_needs_no_store(tmp_path):
    (tmp_path / "copy").write_bytes(b"abc")
    original = File("forms/a.txt", 3)
    file = File.at(tmp_path / "copy", like=original)
    assert file == original
    with file.local() as path, file.open() as stream:
        assert (path, stream.read()) == (tmp_path / "copy", b"abc")


def test_a_directory_store_does_not_load_obstore(tmp_path):
    code = "Files(sys.argv[1]).put(b''); print('obstore' in sys.modules)"
    assert output_of(python(code, tmp_path)) == "False\n"
