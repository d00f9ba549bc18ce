"""Durable background jobs for Python, on PostgreSQL alone."""

from surefoot.app import App
from surefoot.context import AsyncContext, Context
from surefoot.errors import (
    ConfigurationError,
    Conflict,
    DatabaseUnavailable,
    Fail,
    InvalidInput,
    JobFailed,
    JobNotFound,
    SchemaError,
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
from surefoot.states import State
from surefoot.task import Task

__all__ = [
    "App",
    "AsyncContext",
    "ConfigurationError",
    "Conflict",
    "Context",
    "DatabaseUnavailable",
    "Event",
    "Fail",
    "File",
    "Files",
    "Handle",
    "InvalidInput",
    "Job",
    "JobFailed",
    "JobInfo",
    "JobNotFound",
    "Limit",
    "Retry",
    "SandboxError",
    "SchemaError",
    "Snooze",
    "State",
    "SurefootError",
    "Task",
    "Uncertain",
    "WaitTimeout",
    "WrongState",
    "sandboxed",
]
