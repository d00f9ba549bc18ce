"""Saying no with a fixed code: to a request, or later to the operation that it started."""

_REASONS = {
    "unauthenticated": (401, "Send your token as `Authorization: Bearer TOKEN`."),
    "forbidden": (403, "Your role does not allow this. Ask a manager."),
    "not_found": (404, "There is no such thing in your projects."),
    "expired": (410, "Uploads, previews and outputs are kept for 24 hours, and not across a restore. Start again."),
    "access_lost": (403, "Whoever asked for this no longer has the role that it needs."),
    "stale_revision": (409, "The texts have changed since this was asked for. Ask again."),
    "stale_text": (409, "Somebody else has changed this text meanwhile. Look at theirs, and save again."),
    "stale_preview": (409, "The texts have changed since the preview. Make a new one."),
    "no_preview": (409, "This needs a preview of its own kind that has succeeded."),
    "restored": (409, "The database was restored since this was asked for. Start again."),
    "preview_used": (409, "This preview was applied with another choice for its conflicts. Make a new one."),
    "several_files": (409, "Several imported files fit. Name one as `file`, or ask for a `plain` file of all texts."),
    "unknown_key": (409, "No branch of the project has this key. Add its text first."),
    "name_taken": (409, "The project has a branch of that name. Choose another."),
    "main_branch": (409, "The main branch cannot be deleted."),
    "last_manager": (409, "A project needs a manager. Appoint another first."),
    "conflicts": (409, "Both branches changed the same entries. Say which side wins."),
    "not_prepared": (503, "A delivery process could not prepare the release, so nothing was activated. Try again."),
    "superseded": (409, "A later release is active already."),
    "no_provider": (409, "No provider key is set. Ask an administrator."),
    "keys_unavailable": (503, "Vault cannot be reached, so the provider key cannot be used. Try again later."),
    "provider_refused": (502, "The provider refused the request. Check the key, the account and the locales."),
    "provider_unavailable": (503, "The provider is down or busy, and translated nothing. Try again later."),
    "too_large": (413, "This is too large. A file may have 64 MiB, and another request 1 MiB. Split it."),
    "database": (503, "The database failed. Try again."),
    "store": (503, "The file store failed. Try again later, and give the operator this request's id if it lasts."),
    "internal": (500, "Something broke on our side. Give the operator this request's id."),
}


class Refusal(Exception):
    def __init__(self, code: str, message: str | None = None, status: int = 422) -> None:
        super().__init__(code)
        self.code = code
        self.status, self.message = (status, message) if message else _REASONS[code]
