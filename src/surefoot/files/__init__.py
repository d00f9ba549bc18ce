"""Files too large for a payload, in a private directory or on S3."""

from surefoot.files.file import File

__all__ = ["File"]
