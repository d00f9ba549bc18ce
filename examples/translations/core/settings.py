"""Settings come from the environment, and each process is given only those that it needs."""

import hmac
import os

import surefoot

PROBE_TENANT = "_readiness"  # under which readiness tries the stores. No real tenant's name starts so


def setting(name: str) -> str:
    if value := os.environ.get(name):
        return value
    raise surefoot.ConfigurationError(f"{name} is not set: see the settings in examples/translations/README.md")


def signature(purpose: str, tenant: str) -> str:
    """Proves that its bearer is this application, acting for this tenant."""
    return hmac.new(setting("TRANSLATIONS_SECRET").encode(), f"{purpose}:{tenant}".encode(), "sha256").hexdigest()
