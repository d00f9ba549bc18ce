"""Durable background jobs for Python, on PostgreSQL alone."""

from surefoot.app import App
from surefoot.context import AsyncContext, Context
from surefoot.errors import (
    ConfigurationError,
    Conflict,
    ContentExpired,
    DatabaseUnavailable,
    Fail,
    Interrupted,
    InvalidInput,
    JobFailed,
    JobNotFound,
    KeysUnavailable,
    Retryable,
    SchemaError,
    Sealed,
    Snooze,
    SurefootError,
    Uncertain,
    WaitTimeout,
    WrongState,
)
from surefoot.files import File, Files
from surefoot.handle import Handle
from surefoot.options import Job
from surefoot.policy import Limit, Retry
from surefoot.records import Event, JobInfo
from surefoot.sandbox import SandboxError, sandboxed
from surefoot.sealing import aseal, aunseal, seal, unseal
from surefoot.states import State
from surefoot.task import Call, Task

__all__ = [
    "App",
    "AsyncContext",
    "Call",
    "ConfigurationError",
    "Conflict",
    "ContentExpired",
    "Context",
    "DatabaseUnavailable",
    "Event",
    "Fail",
    "File",
    "Files",
    "Handle",
    "Interrupted",
    "InvalidInput",
    "Job",
    "JobFailed",
    "JobInfo",
    "JobNotFound",
    "KeysUnavailable",
    "Limit",
    "Retry",
    "Retryable",
    "SandboxError",
    "SchemaError",
    "Sealed",
    "Snooze",
    "State",
    "SurefootError",
    "Task",
    "Uncertain",
    "WaitTimeout",
    "WrongState",
    "aseal",
    "aunseal",
    "sandboxed",
    "seal",
    "unseal",
]
