import io
import struct
import zlib
from pathlib import Path

import pytest
from PIL import ExifTags, Image, ImageCms, ImageOps, PngImagePlugin

from surefoot import Fail, File, Files
from surefoot.kinds import image

RED, GREEN, BLUE, WHITE = (255, 0, 0), (0, 255, 0), (0, 0, 255), (255, 255, 255)
PHOTOS = Path(__file__).with_name("photos")  # `quarters()`, saved by libheif with x265, which is no dependency of ours


@pytest.fixture
def files(tmp_path):
    return Files(tmp_path / "store")


@pytest.fixture
def resized(files):
    return lambda content, *options: Image.open(image.resize(files, files.put(content), *options).open())


def encoded(picture, format, **options):
    picture.save(output := io.BytesIO(), format, **options)
    return output.getvalue()


def quarters(width=400, height=200):
    picture = Image.new("RGB", (2, 2))
    picture.putdata([RED, GREEN, BLUE, WHITE])
    return picture.resize((width, height), Image.Resampling.NEAREST)


def corners(picture):
    """The channels of the middle of each quarter."""
    width, height = picture.size
    return [value for y in (1, 3) for x in (1, 3) for value in picture.getpixel((width * x // 4, height * y // 4))]


@pytest.mark.parametrize(
    ("width", "height", "size"),
    [
        (100, 100, (100, 50)),
        (1000, 20, (40, 20)),
        (100, None, (100, 50)),
        (None, 100, (200, 100)),
        (None, None, (400, 200)),
        (800, 800, (400, 200)),
        (1, 1, (1, 1)),
    ],
)
def test_it_fits_within_the_box_and_never_enlarges(resized, width, height, size):
    assert resized(encoded(quarters(), "jpeg"), width, height).size == size


@pytest.mark.parametrize(
    ("source", "asked", "format", "name"),
    [
        ("jpeg", None, "JPEG", "my.photo.jpg"),
        ("png", None, "PNG", "my.photo.png"),
        ("webp", None, "WEBP", "my.photo.webp"),
        ("avif", None, "WEBP", "my.photo.webp"),
        ("gif", None, "PNG", "my.photo.png"),
        ("tiff", "JPG", "JPEG", "my.photo.jpg"),
        ("bmp", "webp", "WEBP", "my.photo.webp"),
    ],
)
def test_formats(files, source, asked, format, name):
    result = image.resize(files, files.put(encoded(quarters(), source), name="my.photo.bin"), 100, 100, asked)
    picture = Image.open(result.open())
    assert (picture.format, result.name) == (format, name)
    assert corners(picture) == pytest.approx(corners(quarters()), abs=12)


@pytest.mark.parametrize("format", ["jpeg", "png", "webp", "tiff", "avif"])
def test_every_orientation_comes_out_upright(resized, format):
    for orientation in range(1, 9):
        stored = quarters()
        exif = stored.getexif()
        exif[ExifTags.Base.Orientation] = orientation
        content = encoded(stored, format, exif=exif.tobytes())
        upright = ImageOps.exif_transpose(stored)
        result = resized(content, 50, 400, "png")
        assert result.size == ((50, 25) if orientation < 5 else (50, 100))
        assert corners(result) == pytest.approx(corners(upright), abs=12)


@pytest.mark.parametrize("source", ["jpeg", "png", "webp"])
@pytest.mark.parametrize("format", ["jpeg", "png", "webp"])
def test_no_metadata_is_left(files, source, format):
    exif, text = Image.Exif(), PngImagePlugin.PngInfo()
    exif[ExifTags.Base.Artist] = "private"
    exif[ExifTags.IFD.GPSInfo] = {ExifTags.GPS.GPSMapDatum: "private"}
    text.add_text("comment", "private")
    profile = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()
    content = encoded(quarters(), source, exif=exif, comment="private", xmp=b"private", pnginfo=text)
    for given in (content + b"private", encoded(quarters(), source, icc_profile=profile)):
        with image.resize(files, files.put(given), format=format).open() as result:
            assert b"private" not in result.read()
            assert not Image.open(result).info.keys() & {"exif", "icc_profile", "xmp", "comment"}


@pytest.mark.parametrize("mode", ["RGB", "RGBA", "P"])
def test_a_profile_is_applied(resized, mode):
    srgb = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()
    red_for_green = srgb.replace(b"rXYZ", b"????").replace(b"gXYZ", b"rXYZ").replace(b"????", b"gXYZ")
    result = resized(encoded(quarters().convert(mode), "png", icc_profile=red_for_green), 100)
    assert corners(result.convert("RGB")) == pytest.approx([*GREEN, *RED, *BLUE, *WHITE], abs=3)
    assert result.mode == ("RGBA" if mode == "RGBA" else "RGB")


@pytest.mark.parametrize("damage", [{"icc_profile": b"nonsense"}, {"exif": b"Exif\0\0nonsense"}])
@pytest.mark.parametrize("format", ["jpeg", "png", "webp"])
def test_damaged_metadata_is_ignored(resized, format, damage):
    assert corners(resized(encoded(quarters(), format, **damage), 100)) == pytest.approx(corners(quarters()), abs=12)


@pytest.mark.parametrize(
    ("mode", "colour", "format", "options", "expected"),
    [
        ("CMYK", (0, 255, 255, 0), "jpeg", {}, RED),
        ("LAB", (255, 128, 128), "tiff", {}, WHITE),
        ("1", 1, "png", {}, WHITE),
        ("LA", (100, 50), "png", {}, (100, 100, 100, 50)),
        ("I;16", 100 * 257, "png", {}, (100, 100, 100)),
        ("I;16B", 100 * 257, "tiff", {}, (100, 100, 100)),
        ("I;16", 100 * 257, "png", {"transparency": 100 * 257}, (0, 0, 0, 0)),
        ("RGB", RED, "png", {"transparency": RED}, (0, 0, 0, 0)),
        ("P", 0, "gif", {"transparency": 0}, (0, 0, 0, 0)),
    ],
)
def test_other_modes_keep_their_colour(resized, mode, colour, format, options, expected):
    result = resized(encoded(Image.new(mode, (40, 40), colour), format, **options), 10, 10, "png")
    assert result.getpixel((5, 5)) == pytest.approx(expected, abs=3)


def test_transparency_becomes_white_in_a_jpeg(resized):
    result = resized(encoded(Image.new("RGBA", (40, 40), (*RED, 0)), "png"), 10, 10, "jpeg")
    assert result.getpixel((5, 5)) == WHITE


def test_an_animation_gives_its_first_frame(resized):
    first, second = (Image.new("RGB", (40, 40), colour) for colour in (RED, BLUE))
    result = resized(encoded(first, "gif", save_all=True, append_images=[second]), 10)
    assert (result.n_frames, result.getpixel((5, 5))) == (1, RED)


def claiming_to_be(width, height):
    content = encoded(Image.new("1", (1, 1)), "png")
    header = b"IHDR" + struct.pack(">II", width, height) + content[24:29]
    return content[:12] + header + struct.pack(">I", zlib.crc32(header)) + content[33:]


@pytest.mark.parametrize(
    ("content", "options", "code", "named"),
    [
        pytest.param(b"", {}, "bad_image", "image", id="empty"),
        pytest.param(b"<svg/>", {}, "bad_image", "image", id="svg"),
        pytest.param(encoded(quarters(), "eps"), {}, "bad_image", "image", id="postscript"),
        pytest.param(encoded(quarters(), "jpeg")[:-600], {}, "bad_image", "image", id="truncated jpeg"),
        pytest.param(encoded(quarters(), "png")[:-300], {}, "bad_image", "image", id="truncated png"),
        pytest.param(encoded(Image.new("F", (4, 4)), "tiff"), {}, "bad_image", "32 bits", id="floats"),
        pytest.param(claiming_to_be(8100, 8100), {}, "too_large", "65,000,000", id="just too large"),
        pytest.param(claiming_to_be(10**5, 10**5), {}, "too_large", "65,000,000", id="bomb"),
        pytest.param(encoded(quarters(17000, 2), "png"), {"format": "webp"}, "too_large", "format", id="too wide"),
        pytest.param(b"", {"width": 0}, "bad_payload", "width", id="no width"),
        pytest.param(b"", {"format": "gif"}, "bad_payload", "format", id="unknown format"),
    ],
)
def test_bad_input_fails_and_names_the_field(files, content, options, code, named):
    with pytest.raises(Fail, match=named) as failure:
        image.resize(files, files.put(content), **options)
    assert failure.value.code == code


def test_a_file_out_of_reach_fails(files):
    stored = files.put(encoded(quarters(), "png"))
    for store, file, code in [
        (files, "absent.png", "file_missing"),
        (files, "../outside.png", "path_refused"),
        (files.for_tenant("acme"), stored, "path_refused"),
        (files, File(stored.path, sha256="0" * 64), "file_changed"),
    ]:
        with pytest.raises(Fail, match=f"^{code}: image: "):
            image.resize(store, file, 10)


def test_the_longest_name_leaves_room_for_a_suffix(files):
    assert image.resize(files, files.put(encoded(quarters(), "png"), name="x" * 255), 10).name.endswith("xx.png")


def test_the_copy_can_go_to_another_store(files, tmp_path):
    source, other = files.put(encoded(quarters(), "png")), Files(tmp_path / "other")
    copy = image.resize(files, source, 100, into=other)
    assert Image.open(other.open(copy)).size == (100, 50)
    assert [file.path for file in files.stored()] == [source.path]


@pytest.mark.parametrize(
    ("name", "size", "colours"),
    [
        ("turned", (50, 100), [*BLUE, *RED, *WHITE, *GREEN]),  # by both the container and EXIF, as a phone does
        ("profile", (100, 50), [*GREEN, *RED, *BLUE, *WHITE]),  # in tiles, with a profile that swaps red and green
        ("ten-bits", (100, 50), [*RED, *GREEN, *BLUE, *WHITE]),
    ],
)
def test_heic_becomes_an_upright_jpeg(resized, name, size, colours):
    result = resized((PHOTOS / f"{name}.heic").read_bytes(), 100, 100)
    assert (result.format, result.size, dict(result.getexif())) == ("JPEG", size, {})
    assert corners(result) == pytest.approx(colours, abs=25)


def test_a_transparent_heic_stays_transparent(resized):
    result = resized((PHOTOS / "sticker.heic").read_bytes())
    assert (result.format, result.getpixel((5, 5))) == ("PNG", pytest.approx((*RED, 100), abs=8))


@pytest.mark.parametrize("end", [40, -40])
def test_a_heic_that_is_cut_short_is_refused(resized, end):
    with pytest.raises(Fail) as raised:
        resized((PHOTOS / "turned.heic").read_bytes()[:end])
    assert raised.value.code == "bad_image"
