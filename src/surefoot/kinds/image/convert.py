"""Decoding, shrinking and encoding an image, all in the sandbox."""

import io
from pathlib import Path
from typing import Any, Literal, NamedTuple

import pi_heif  # type: ignore[import-untyped]
from PIL import ExifTags, Image, UnidentifiedImageError

from surefoot import Fail, sandboxed
from surefoot.kinds.image import colour
from surefoot.kinds.image.options import Format, Side

MOST_PIXELS = 65_000_000  # room for a 64-megapixel camera

Size = tuple[int, int]
Suffix = Literal["jpg", "png", "webp"]


class _Encoder(NamedTuple):
    suffix: Suffix
    longest_side: int
    options: dict[str, Any]


_DECODERS = ("JPEG", "PNG", "WEBP", "GIF", "AVIF", "HEIF", "TIFF", "BMP")
_ENCODERS = {
    "jpeg": _Encoder("jpg", 65_500, {"quality": 85}),
    "png": _Encoder("png", MOST_PIXELS, {}),
    "webp": _Encoder("webp", 16_383, {"quality": 80}),
}
_DEFAULT_FORMATS: dict[str | None, Format] = {
    "JPEG": "jpeg",
    "MPO": "jpeg",
    "HEIF": "jpeg",
    "WEBP": "webp",
    "AVIF": "webp",
}

# By EXIF orientation. The last four exchange width and height.
_TURNS = {
    2: Image.Transpose.FLIP_LEFT_RIGHT,
    3: Image.Transpose.ROTATE_180,
    4: Image.Transpose.FLIP_TOP_BOTTOM,
    5: Image.Transpose.TRANSPOSE,
    6: Image.Transpose.ROTATE_270,
    7: Image.Transpose.TRANSVERSE,
    8: Image.Transpose.ROTATE_90,
}

Image.init()  # so that no call has to load the plugins
pi_heif.register_heif_opener(thumbnails=False, depth_images=False, aux_images=False)


@sandboxed(timeout=60, memory="1.5GiB", max_result="256MiB")
def convert(image: Path, width: Side | None, height: Side | None, format: Format | None) -> tuple[bytes, Suffix]:
    try:
        source = Image.open(image, formats=_DECODERS)
        if source.width * source.height > MOST_PIXELS:
            raise Image.DecompressionBombError
        format = format or _default_format(source)
        result = _shrink_upright(source, width, height)
    except Image.DecompressionBombError:
        raise Fail("too_large", f"image: it has more than {MOST_PIXELS:,} pixels; give a smaller one") from None
    except UnidentifiedImageError:
        raise Fail("bad_image", f"image: it is damaged, or not one of {', '.join(_DECODERS)}") from None
    except (OSError, SyntaxError, ValueError, EOFError, RuntimeError) as error:  # each decoder has its own habits
        raise Fail("bad_image", f"image: it is damaged ({error})") from None
    return _encode(result, format)


def _default_format(source: Image.Image) -> Format:
    format = _DEFAULT_FORMATS.get(source.format, "png")
    return "png" if format == "jpeg" and source.has_transparency_data else format


def _shrink_upright(source: Image.Image, width: int | None, height: int | None) -> Image.Image:
    orientation = _orientation(source)
    size = _fit(source.size, height, width) if orientation >= 5 else _fit(source.size, width, height)
    # A JPEG can decode straight to a fraction of its size. Twice the target leaves the filter enough to work on.
    _, region = source.draft(None, (2 * size[0], 2 * size[1])) or (None, None)
    small = colour.continuous(source).resize(size, Image.Resampling.LANCZOS, region, reducing_gap=3)
    source.close()  # frees its pixels
    result = colour.in_srgb(small, source.info.get("icc_profile"))
    return result.transpose(_TURNS[orientation]) if orientation in _TURNS else result


def _orientation(source: Image.Image) -> int:
    if source.format in ("TIFF", "PNG"):
        source.load()  # Pillow turns a TIFF itself as it loads, and a PNG's EXIF may follow its pixels
    try:
        orientation = source.getexif().get(ExifTags.Base.Orientation, 1)
    except (SyntaxError, ValueError, OSError):  # viewers show a picture whose EXIF is damaged
        return 1
    return int(orientation) if orientation in _TURNS else 1


def _fit(size: Size, width: int | None, height: int | None) -> Size:
    scale = min(1, (width or size[0]) / size[0], (height or size[1]) / size[1])
    return max(1, round(size[0] * scale)), max(1, round(size[1] * scale))


def _encode(image: Image.Image, format: Format) -> tuple[bytes, Suffix]:
    suffix, longest_side, options = _ENCODERS[format]
    if max(image.size) > longest_side:
        raise Fail("too_large", f"format: {format} holds {longest_side:,} pixels a side; lower width and height")
    if format == "jpeg":
        image = colour.on_white(image)
    image.info = {}  # the encoders would copy comments and profiles from here
    output = io.BytesIO()
    image.save(output, format, **options)
    return output.getvalue(), suffix
