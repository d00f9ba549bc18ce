"""Durable calls: what a run records, and what it replays."""

from surefoot._run.steps import timeouts
from surefoot._run.steps.calls import current_flow
from surefoot._run.steps.journal import Journal
from surefoot._run.steps.performing import OpenMarker
from surefoot._run.steps.storage import DatabaseStorage, Storage

__all__ = ["DatabaseStorage", "Journal", "OpenMarker", "Storage", "current_flow", "timeouts"]
