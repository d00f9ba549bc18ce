"""What `ctx.emit` does."""

from surefoot._run.streams.emitter import Emitter

__all__ = ["Emitter"]
