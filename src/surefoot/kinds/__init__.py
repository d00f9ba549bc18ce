"""Ready-made tasks. `surefoot worker surefoot.kinds:app` serves them, and `add_to` gives them to an app of your own.

Each kind has `register(app)` and plain functions. It parses files only in the sandbox, and loads its library only at
its first call, so this package imports with no extra installed.
"""

from surefoot import App
from surefoot.kinds import email, image, pdf, workbook

__all__ = ["add_to", "app", "email", "image", "pdf", "workbook"]


def add_to(app: App) -> None:
    """Declare every ready-made kind on this app."""
    for kind in (email, image, pdf, workbook):
        kind.register(app)


app = App()
"""An app with every ready-made kind. See docs/kinds/index.md."""
add_to(app)
