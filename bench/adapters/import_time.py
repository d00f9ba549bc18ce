"""Prints the milliseconds that importing a package takes, with nothing else imported before it."""

import sys
import time

start = time.perf_counter()
__import__(sys.argv[1])
print((time.perf_counter() - start) * 1000)
