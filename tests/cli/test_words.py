import pytest

from surefoot._admin.words import gist

FRAMES = 'Traceback (most recent call last):\n  File "tasks.py", line 1, in send\n    send()\n'


@pytest.mark.parametrize(
    ("code", "error", "line"),
    [
        ("gone", FRAMES + "surefoot.errors.Fail: gone", "gone"),
        ("gone", FRAMES + "surefoot.errors.Fail: gone: since May\nand more", "gone: since May"),
        ("error", FRAMES + "KeyError: 'name'", "error: KeyError: 'name'"),
        ("error", "errors abound", "error: errors abound"),
        ("timeout", None, "timeout"),
        (None, None, ""),
    ],
)
def test_an_error_in_one_line_has_its_code_once(code, error, line):
    assert gist(code, error) == line
