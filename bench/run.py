#!/usr/bin/env python3
"""Runs the benchmark: run.py --peers surefoot,graphile --workloads drain,latency (see README.md)."""

import sys

from harness.home import switch_to_driver_python

if __name__ == "__main__":
    switch_to_driver_python()
    from harness.run_command import main

    sys.exit(main())
