"""From a store's URL to its backend, at first use."""

import os
import re
from collections.abc import Mapping
from functools import cached_property
from importlib.util import find_spec
from pathlib import Path
from urllib.parse import unquote, urlsplit

from surefoot.errors import ConfigurationError
from surefoot.files.backend import Backend
from surefoot.files.directory import Directory

URL_VARIABLE = "SUREFOOT_FILES"
_FORMS = "a directory, file:///a/directory or s3://bucket/prefix"


class Location:
    def __init__(self, url: str | os.PathLike[str] | None, s3: Mapping[str, str | bool] | None) -> None:
        self._url = url
        self._s3 = dict(s3 or {})

    @property
    def url(self) -> str:
        return os.environ.get(URL_VARIABLE, "") if self._url is None else os.fspath(self._url)

    @property
    def directory(self) -> Path | None:
        return _directory_of(self.url) if self.url else None

    @cached_property
    def backend(self) -> Backend:
        if not self.url:
            raise ConfigurationError(f"no file store is set; set {URL_VARIABLE} to {_FORMS}")
        if root := self.directory:
            return Directory(root)
        if find_spec("obstore") is None:
            raise ConfigurationError("a file store on S3 needs obstore; install surefoot with its `s3` extra")
        from surefoot.files.s3 import Bucket

        return Bucket(self.url, self._s3)


def _directory_of(url: str) -> Path | None:
    """None for a bucket. A wrong URL may hold a password, so no message repeats it."""
    if not re.match(r"[A-Za-z][A-Za-z0-9+.-]*://", url):
        return Path(url).expanduser().absolute()
    parts = urlsplit(url)
    if parts.scheme not in ("file", "s3"):
        raise ConfigurationError(f"a file store cannot be a {parts.scheme}:// URL; give {_FORMS}")
    if "@" in parts.netloc or ":" in parts.netloc or parts.query or parts.fragment:
        raise ConfigurationError(
            f"a file store's URL takes no credentials, port or options; give {_FORMS}, "
            "and for S3 set AWS_ACCESS_KEY_ID, AWS_SECRET_ACCESS_KEY, AWS_REGION and AWS_ENDPOINT_URL"
        )
    if parts.scheme == "file" and parts.netloc in ("", "localhost") and parts.path:
        return Path(unquote(parts.path))
    if parts.scheme == "s3" and parts.netloc.endswith("--x-s3"):
        raise ConfigurationError(
            "an S3 Express bucket lists its files in no order, so expired ones would stay; use a general purpose bucket"
        )
    if parts.scheme == "s3" and parts.netloc:
        return None
    raise ConfigurationError(f"a file store's {parts.scheme}:// URL is malformed; give {_FORMS}")
