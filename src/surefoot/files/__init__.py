"""Files too large for a payload, in a private directory or on S3."""

from surefoot.files.errors import FileChanged, FileDenied, FileError, FileMissing, NotAFile, PathRefused
from surefoot.files.file import File
from surefoot.files.reader import set_provider
from surefoot.files.store import AsyncFiles, Files
from surefoot.files.threads import AsyncReader

__all__ = [
    "AsyncFiles",
    "AsyncReader",
    "File",
    "FileChanged",
    "FileDenied",
    "FileError",
    "FileMissing",
    "Files",
    "NotAFile",
    "PathRefused",
    "set_provider",
]
