"""Examining a deployment from where it runs. Each check is a generator of findings."""

from surefoot._cli.doctor.examination import examine, examine_path
from surefoot._cli.doctor.findings import Finding, Status

__all__ = ["Finding", "Status", "examine", "examine_path"]
