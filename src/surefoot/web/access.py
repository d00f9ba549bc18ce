"""What the sender of a request may do."""

from collections.abc import Collection
from dataclasses import KW_ONLY, dataclass
from typing import Any

from surefoot._common import validation
from surefoot.files.paths import tenant_prefix

_TENANTS = "tenants/"


@dataclass(frozen=True, slots=True)
class Access:
    """What a caller may do. `name` is recorded with each action, and `tenant` and `kinds` choose the jobs in reach.

    No tenant counts as one tenant, except that an admin with none reaches all. Admins also see payloads and error text,
    and can retry and resolve.
    """

    name: str = "anonymous"
    _: KW_ONLY
    tenant: str | None = None
    kinds: Collection[str] | None = None
    admin: bool = False

    def __post_init__(self) -> None:
        validation.label("name", self.name)
        validation.flag("admin", self.admin)
        if self.tenant is not None:
            validation.label("tenant", self.tenant)
        if isinstance(self.kinds, str):
            validation.refuse("kinds", "a list of kinds, or None for all", self.kinds)

    @property
    def spans_tenants(self) -> bool:
        return self.admin and self.tenant is None

    @property
    def operates(self) -> bool:
        """Whether it may see and pause whole queues, which hold everybody's jobs."""
        return self.spans_tenants and self.kinds is None

    @property
    def scope(self) -> dict[str, Any]:
        """The filter for the jobs within reach."""
        tenant = {} if self.spans_tenants else {"tenant": self.tenant}
        return tenant if self.kinds is None else {**tenant, "kinds": list(self.kinds)}

    def has_tenant(self, tenant: str | None) -> bool:
        return self.spans_tenants or tenant == self.tenant

    def has_kind(self, kind: str) -> bool:
        return self.kinds is None or kind in self.kinds

    def has_file(self, path: str) -> bool:
        if self.tenant is not None:
            return path.startswith(tenant_prefix(self.tenant))
        return self.admin or not is_some_tenants(path)


def is_some_tenants(path: str) -> bool:
    return path[: len(_TENANTS)].casefold().startswith(_TENANTS)  # some file systems ignore case
