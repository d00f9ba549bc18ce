from tests.steps.conftest import app, queue

__all__ = ["app", "queue"]
