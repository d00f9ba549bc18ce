"""From any of Pillow's modes and profiles to sRGB."""

import io

from PIL import Image, ImageCms

from surefoot import Fail

_SRGB = ImageCms.createProfile("sRGB")
_SIXTEEN_BITS = range(2**16)


def continuous(image: Image.Image) -> Image.Image:
    """The image in a mode whose pixels can be averaged, which palettes and transparent colours cannot."""
    if image.mode.startswith("I;16"):
        return _in_eight_bits(image)
    if image.mode in ("I", "F"):
        raise Fail("bad_image", "image: its samples are signed or have 32 bits; save it with 8 or 16, unsigned")
    mode = "L" if image.mode in ("1", "L", "LA") else "CMYK" if image.mode == "CMYK" else "RGB"
    if image.has_transparency_data:
        mode += "A"
    return image if image.mode == mode else image.convert(mode)


def _in_eight_bits(image: Image.Image) -> Image.Image:
    """`convert` would clip the values rather than scale them."""
    wide = image.convert("I")
    grey = wide.point([round(value / 257) for value in _SIXTEEN_BITS], "L")
    if (clear := image.info.get("transparency")) is not None:
        grey.putalpha(wide.point([0 if value == clear else 255 for value in _SIXTEEN_BITS], "L"))
    return grey


def in_srgb(image: Image.Image, profile: bytes | None) -> Image.Image:
    """RGB, or RGBA if the image has transparency."""
    alpha = image.getchannel("A") if image.mode in ("LA", "RGBA") else None
    colours = image.convert(image.mode.removesuffix("A"))
    result = _by_profile(colours, profile) or colours.convert("RGB")
    if alpha:
        result.putalpha(alpha)
    return result


def _by_profile(image: Image.Image, profile: bytes | None) -> Image.Image | None:
    try:
        return ImageCms.profileToProfile(image, io.BytesIO(profile), _SRGB, outputMode="RGB") if profile else None
    except ImageCms.PyCMSError:  # browsers too ignore a profile that is damaged, or made for other channels
        return None


def on_white(image: Image.Image) -> Image.Image:
    if image.mode != "RGBA":
        return image
    flat = Image.new("RGB", image.size, "white")
    flat.paste(image, mask=image)
    return flat
