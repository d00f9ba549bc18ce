"""Where a call's data lives: a folder with its inputs and its temporary files, and a file with no name."""

import ctypes
import os
import secrets
import sys
import tempfile
from contextlib import suppress
from pathlib import Path
from typing import BinaryIO

INPUTS = "in"
TEMPORARY = "tmp"

_MFD_CLOEXEC = 1
_libc = ctypes.CDLL(None, use_errno=True)


def anonymous_file() -> BinaryIO:
    """On Linux it is in memory, so that no argument or result reaches a disk."""
    if sys.platform != "linux":
        return tempfile.TemporaryFile()
    if (descriptor := _libc.memfd_create(b"surefoot-sandbox", _MFD_CLOEXEC)) < 0:  # conda's `os` lacks this call
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
    return open(descriptor, "r+b")


def make(root: Path) -> Path:
    folder = root / secrets.token_hex(16)
    folder.mkdir(0o700)
    (folder / TEMPORARY).mkdir(0o700)
    return folder


def remove(top: Path) -> None:
    """Unlike `shutil.rmtree`, this copes with what a hostile call can leave: folders of any mode and any depth."""
    pending = [top]
    while pending:
        folder = pending.pop()
        with suppress(OSError):  # the monitor and the caller may both be at it
            with os.scandir(folder) as found:
                entries = list(found)
            for entry in entries:
                if not entry.is_dir(follow_symlinks=False):
                    os.unlink(entry)
                    continue
                os.chmod(entry, 0o700)
                inner = Path(entry)
                pending.append(inner if folder == top else inner.rename(top / secrets.token_hex(16)))
            if folder != top:
                folder.rmdir()
    with suppress(OSError):
        top.rmdir()
