"""Durable calls: what a run records, and what it replays."""

from surefoot.journal.calls import Journal, OpenMarker, current_flow
from surefoot.journal.storage import DatabaseStorage, Storage

__all__ = ["DatabaseStorage", "Journal", "OpenMarker", "Storage", "current_flow"]
