"""Durable background jobs for Python, on PostgreSQL alone."""

from surefoot._app.app import App
from surefoot._client.enqueueing import NewJob
from surefoot._client.handle import Handle
from surefoot._client.options import Job
from surefoot._client.policy import Limit, Retry
from surefoot._client.schedule_info import ScheduleInfo
from surefoot._client.task import Call, Task
from surefoot._common.records import Chunk, Event, JobInfo
from surefoot._run.batch_context import AsyncBatchContext, BatchContext, BatchJob
from surefoot._run.context import AsyncContext, Context
from surefoot._states import State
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
from surefoot.sandbox import SandboxError, sandboxed
from surefoot.sealing import aseal, aunseal, seal, unseal

__all__ = [
    "App",
    "AsyncBatchContext",
    "AsyncContext",
    "BatchContext",
    "BatchJob",
    "Call",
    "Chunk",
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
    "NewJob",
    "Retry",
    "Retryable",
    "SandboxError",
    "ScheduleInfo",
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
