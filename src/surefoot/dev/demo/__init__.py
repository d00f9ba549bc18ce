"""`surefoot demo`: real work, a worker that is killed, and what each guarantee made of that."""

from surefoot.dev.demo.story import run_demo

__all__ = ["run_demo"]
