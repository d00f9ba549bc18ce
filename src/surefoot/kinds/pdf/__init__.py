"""Fill PDF forms, and list their fields. No document library is loaded before the first call."""

from surefoot.kinds.pdf.calls import fields, fill
from surefoot.kinds.pdf.tasks import register
from surefoot.kinds.pdf.types import Field

__all__ = ["Field", "fields", "fill", "register"]
