"""`image.resize`: a smaller copy of an untrusted image that is safe to show."""

from surefoot import App, Context, File, Files
from surefoot.kinds.faults import blaming, require
from surefoot.kinds.image.options import Format, Side

__all__ = ["register", "resize"]

_LONGEST_STEM = 60  # characters, which at four bytes each still make a file name


def resize(
    files: Files,
    image: File | str,
    width: int | None = None,
    height: int | None = None,
    format: Format | None = None,
    *,
    into: Files | None = None,
) -> File:
    """Store a copy that fits within `width` and `height`: upright, in sRGB and without metadata. It never enlarges."""
    require("image", "PIL", "pi_heif")
    from surefoot.kinds.image.convert import convert

    with blaming("image"), files.local(image) as path:
        content, suffix = convert(path, width, height, format)
    return (into or files).put(content, name=f"{path.stem[:_LONGEST_STEM]}.{suffix}")


def register(app: App) -> None:
    """Declare `image.resize` on this app."""

    @app.task("image.resize", queue="documents")
    def task(
        ctx: Context, image: File, width: Side | None = None, height: Side | None = None, format: Format | None = None
    ) -> File:
        """A copy of an image that fits within a width and a height."""
        return resize(ctx.files, image, width, height, format)
