#!/usr/bin/env python3
"""Judges a results file against the targets: report.py RESULTS [--chart FILE.svg] (see README.md)."""

import sys

from harness.home import switch_to_driver_python

if __name__ == "__main__":
    switch_to_driver_python()
    from harness.report_command import main

    sys.exit(main())
