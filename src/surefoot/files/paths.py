"""Which paths are allowed, and where things lie in a store."""

import hashlib
import re
import secrets

from surefoot.errors import InvalidInput
from surefoot.files.errors import PathRefused

BOOKKEEPING = ".surefoot"
MAX_PATH_BYTES = 1024  # S3's limit for a key
MAX_SEGMENT_BYTES = 255  # most file systems' limit for a name
MAX_TENANT_BYTES = 16 * 1024

_UNPRINTABLE = re.compile(r"[\x00-\x1f\x7f-\x9f\ud800-\udfff]")
# Lower case only, so that two tenants stay apart on a file system that ignores case.
_PLAIN_TENANT = re.compile(r"[a-z0-9][a-z0-9_-]{0,63}")
_OWN_FOLDER = re.compile(r"(?:tenants/[^/]+/)?stored/[0-9a-f]{2}/[0-9a-f]{30}(?=/)")


def check_path(path: str, what: str = "path") -> None:
    """Refuse all but a plain relative path, so that each file has one spelling."""
    if not isinstance(path, str):
        raise PathRefused(f"a file's {what} must be text, not {type(path).__name__}")
    if fault := _fault(path):
        raise PathRefused(f"the {what} {path[:200]!r} {fault}; give a relative one, such as 'forms/w9.pdf'")


def _fault(path: str) -> str | None:
    if len(path) > MAX_PATH_BYTES or len(path.encode(errors="replace")) > MAX_PATH_BYTES:
        return f"is longer than {MAX_PATH_BYTES} bytes"
    if _UNPRINTABLE.search(path):
        return "has a control character or is not valid Unicode"
    if path.startswith("/"):
        return "is absolute"
    segments = path.split("/")
    if ".." in segments:
        return "contains '..'"
    if "" in segments or "." in segments:
        return "has a part that is empty or '.'"
    if any(len(segment.encode()) > MAX_SEGMENT_BYTES for segment in segments):
        return f"has a part longer than {MAX_SEGMENT_BYTES} bytes"
    if segments[0].casefold() == BOOKKEEPING:
        return "is reserved for the store's own records"
    return None


def tenant_prefix(tenant: str) -> str:
    """What all of a tenant's paths start with. A name that is unfit for a folder is replaced by its hash."""
    if not isinstance(tenant, str):
        raise InvalidInput(f"a tenant must be text, not {type(tenant).__name__}")
    if _PLAIN_TENANT.fullmatch(tenant):
        return f"tenants/{tenant}/"
    encoded = tenant.encode(errors="surrogatepass")
    if len(encoded) > MAX_TENANT_BYTES:
        raise InvalidInput(f"a tenant may have at most 16 KiB, and this one has {len(encoded)} bytes")
    return f"tenants/sha256.{hashlib.sha256(encoded).hexdigest()}/"


def new_path(prefix: str, name: str) -> str:
    """A path that no file has had before, which is why no write can replace a file."""
    check_path(name, "name")
    token = secrets.token_hex(16)
    folder = f"{prefix}stored/{token[:2]}/{token[2:]}/"
    if len(name.encode()) > (room := MAX_PATH_BYTES - len(folder)):
        raise PathRefused(f"the name {name[:200]!r} is longer than {room} bytes; give a shorter one")
    return folder + name


def own_folder(path: str) -> str | None:
    """The folder that `new_path` made for this file alone, or None if the path is another program's."""
    match = _OWN_FOLDER.match(path)
    return match[0] if match else None
