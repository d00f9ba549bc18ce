"""The indexer's listing and decoding, with no queue."""

import os

import pytest
from indexer import text
from indexer.adapters import Folder, Gone


@pytest.mark.parametrize("plain", ["+2AA- tea +2AA- jam +AOk-", "x = a +total+ b ~{ab~} c"], ids=["utf-7", "hz"])
def test_ascii_is_not_taken_for_an_encoding_that_it_resembles(plain):
    assert text.split(text.decode(plain.encode())) == [plain]


@pytest.mark.parametrize("encoding", ["shift_jis", "euc_jp", "iso2022_jp", "utf-16-le"])
def test_other_encodings_are_not_taken_for_damaged_utf8(encoding):
    japanese = "お茶は乾燥させた葉から作られる飲み物です。Green tea is popular in Japan. " * 5
    assert text.decode(japanese.encode(encoding)) == japanese


@pytest.mark.parametrize(
    "line",
    [
        "\x1b[1;32mINFO\x1b[0m started",
        "\x1b[2K\x1b[38:5:2mINFO\x1b(B\x1b[m started\x1b[?25h",
        "\x1b]8;;file:///a\x1b\\INFO\x1b]8;;\x07 started",
        "\x1bM\x1b[1mINFO\x1b[m\x0f started",
        "\x07INFO started\x08\x08",
    ],
)
@pytest.mark.parametrize("encoding", ["utf-8", "utf-16"])
def test_a_log_for_a_terminal_is_text(line, encoding):
    assert text.split(text.decode(f"{line}\n".encode(encoding))) == ["INFO started"]


def test_a_folder_that_cannot_be_listed_is_a_source_until_it_can(tmp_path, monkeypatch):
    def scandir(path, real=os.scandir):  # permissions would not stop root
        if os.fsdecode(path).endswith("/locked"):
            raise PermissionError(13, "Permission denied", path)
        return real(path)

    (tmp_path / "locked").mkdir()
    for name in ("tea.txt", "locked/jam.txt"):
        (tmp_path / name).touch()
    folder = Folder(1, str(tmp_path), [])
    with monkeypatch.context() as patch:
        patch.setattr(os, "scandir", scandir)
        assert sorted(folder.discover()) == [b"locked", b"tea.txt"]
    assert sorted(folder.discover()) == [b"locked/jam.txt", b"tea.txt"]
    with pytest.raises(Gone):
        folder.read(b"locked")
