"""Reading and writing images. Sixteen-bit files are made and checked without Pillow."""

import struct
import zlib
from pathlib import Path

import numpy as np
import pytest
import tifffile
from numpy.testing import assert_array_equal
from PIL import Image, ImageCms, ImageOps

from siglearn import InputError
from siglearn.io._image import Picture, read_image
from siglearn.io._write_image import choose_format, write_image

PROFILE = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()


def pixels(n_channels, dtype=np.uint16):
    return np.random.default_rng(0).integers(0, np.iinfo(dtype).max, (5, 7, n_channels), dtype)


def stacked(picture):
    return picture.colours if picture.alpha is None else np.dstack([picture.colours, picture.alpha])


def write_png(path, values, size=None, **chunks):
    height, width, n_channels = values.shape
    colour_type = (0, 4, 2, 6)[n_channels - 1]
    header = struct.pack(">2I5B", *(size or (width, height)), 16, colour_type, 0, 0, 0)
    rows = zlib.compress(b"".join(b"\0" + row.astype(">u2").tobytes() for row in values))
    parts = (
        k.encode() + v for k, v in {"IHDR": header, **chunks, "IDAT": rows, "IEND": b""}.items()
    )
    body = (struct.pack(">I", len(p) - 4) + p + struct.pack(">I", zlib.crc32(p)) for p in parts)
    Path(path).write_bytes(b"\x89PNG\r\n\x1a\n" + b"".join(body))


def copy(source, target):
    picture, notes = read_image(source), []
    write_image(target, picture, choose_format(target, picture, notes))
    return notes


def turning(orientation):
    exif = Image.Exif()
    exif.update({274: orientation, 271: "A maker"})
    return exif


@pytest.mark.parametrize("n_channels", [1, 2, 3, 4])
def test_every_bit_of_a_png_is_read_and_written(n_channels):
    write_png("a.png", pixels(n_channels))
    copy("a.png", "b.png")
    assert_array_equal(stacked(read_image("a.png")), pixels(n_channels), strict=True)
    assert_array_equal(stacked(read_image("b.png")), pixels(n_channels), strict=True)


@pytest.mark.parametrize("byteorder", "<>")
@pytest.mark.parametrize(
    "layout", [{}, {"compression": "zlib", "predictor": 2}, {"tile": (16, 16)}]
)
@pytest.mark.parametrize(
    ("n_channels", "photometric"), [(1, "minisblack"), (3, "rgb"), (4, "rgb"), (4, "separated")]
)
def test_every_bit_of_a_tiff_is_read_and_written(n_channels, photometric, layout, byteorder):
    values = pixels(n_channels).squeeze()
    tifffile.imwrite("a.tif", values, photometric=photometric, byteorder=byteorder, **layout)
    copy("a.tif", "b.tif")
    assert_array_equal(tifffile.imread("b.tif"), values, strict=True)
    assert read_image("b.tif").mode == read_image("a.tif").mode


@pytest.mark.parametrize("dtype", [np.uint8, np.uint16])
def test_a_tiff_in_which_zero_is_white_is_read_as_seen(dtype):
    tifffile.imwrite("a.tif", pixels(1, dtype)[..., 0], photometric="miniswhite")
    assert_array_equal(read_image("a.tif").colours, ~pixels(1, dtype))


@pytest.mark.parametrize(
    ("mode", "bits", "suffix"),
    [
        *((mode, 8, suffix) for mode in ("L", "RGB") for suffix in ("png", "tif", "bmp", "pnm")),
        *(("LA", 8, "png"), ("LA", 8, "tif"), ("RGBA", 8, "webp"), ("RGBA", 8, "TIFF")),
        *(("CMYK", 8, "tif"), ("L", 16, "pgm")),
    ],
)
def test_lossless_formats_lose_nothing(mode, bits, suffix):
    values, path = pixels(len(mode), f"uint{bits}"), f"a.{suffix}"
    n = len(mode.removesuffix("A"))
    picture = Picture(colours=values[..., :n], alpha=values[..., n] if "A" in mode else None)
    write_image(path, picture, choose_format(path, picture, []))
    assert_array_equal(stacked(read_image(path)), values, strict=True)
    assert read_image(path).mode == mode


@pytest.mark.parametrize("orientation", range(1, 9))
@pytest.mark.parametrize("name", ["8.png", "16.png", "8.tif", "16.tif", "grey.tif", "8.webp"])
def test_an_image_is_read_as_it_is_seen_and_written_upright(name, orientation):
    values, exif = (
        pixels(1 if "grey" in name else 3, "u2" if "16" in name else "u1"),
        turning(orientation),
    )
    if name == "16.png":
        write_png(name, values, eXIf=exif.tobytes()[6:])
    elif name.endswith("tif"):
        tifffile.imwrite(name, values.squeeze(), extratags=[(274, "H", 1, orientation)])
    else:
        Image.fromarray(values).save(name, exif=exif, lossless=True)
    places = Image.fromarray(np.arange(35, dtype=np.uint8).reshape(5, 7))
    places.info["exif"] = exif.tobytes()
    expected = values.reshape(35, -1)[np.asarray(ImageOps.exif_transpose(places))]
    copy(name, "b.png")
    assert_array_equal(read_image(name).colours, expected)
    assert_array_equal(read_image("b.png").colours, expected)


@pytest.mark.parametrize("source", ["a.jpg", "a.tif"])
@pytest.mark.parametrize(
    ("bits", "target"), [(8, "png"), (8, "jpg"), (8, "tif"), (16, "png"), (16, "tif")]
)
def test_the_profile_the_resolution_and_exif_are_kept(source, bits, target):
    options = {"icc_profile": PROFILE, "dpi": (300, 150), "exif": turning(6)}
    Image.fromarray(pixels(3, np.uint8)).save(source, **options)
    picture = Picture(colours=pixels(3, f"uint{bits}"), metadata=read_image(source).metadata)
    write_image(f"b.{target}", picture, choose_format(f"b.{target}", picture, notes := []))
    with Image.open(f"b.{target}") as written:
        assert written.info["icc_profile"] == PROFILE
        assert written.info["dpi"] == pytest.approx((150, 300), 1e-3)
        assert 274 not in written.getexif()
        assert written.getexif().get(271) == "A maker" or "EXIF" in "".join(notes)


@pytest.mark.parametrize("n_channels", [1, 3])
def test_the_gamma_and_primaries_of_a_png_are_kept_or_their_loss_is_noted(n_channels):
    chunks = {"gAMA": struct.pack(">I", 100_000), "cHRM": struct.pack(">8I", *range(1, 9))}
    write_png("a.png", pixels(n_channels), **chunks)
    assert copy("a.png", "b.png") == []
    assert all(name.encode() + data in Path("b.png").read_bytes() for name, data in chunks.items())
    assert "gamma" in copy("a.png", "b.tif")[0]


@pytest.mark.parametrize(("per_cm", "name"), [(1e5, "b.jpg"), (1e8, "b.png"), (1e8, "b.bmp")])
def test_a_resolution_that_the_output_cannot_hold_is_noted(per_cm, name):
    tifffile.imwrite("a.tif", pixels(3, np.uint8), resolution=(per_cm, per_cm), resolutionunit=3)
    assert "without the resolution" in copy("a.tif", name)[0]
    assert copy("a.tif", "b.tif") == []
    assert read_image("b.tif").metadata["dpi"] == pytest.approx((2.54 * per_cm,) * 2)


def test_damaged_exif_data_do_not_cost_the_picture_or_its_orientation():
    turn, text_for_a_number = (274, 3, 1, 6), (282, 2, 2, ord("a"))
    exif = b"II*\0" + struct.pack("<IH2H2I2H2II", 8, 2, *turn, *text_for_a_number, 0)
    for data, expected in ((exif, np.rot90(pixels(3), -1)), (b"no TIFF header", pixels(3))):
        write_png("a.png", pixels(3), eXIf=data)
        picture = read_image("a.png")
        assert_array_equal(picture.colours, expected)
        assert "exif" not in picture.metadata
        assert "EXIF data of a.png are damaged" in picture.notes[0]


def test_a_channel_is_never_dropped_in_silence():
    tifffile.imwrite("a.tif", pixels(4), photometric="rgb", extrasamples=[0])
    assert "neither colour nor alpha" in read_image("a.tif").notes[0]


def test_palettes_and_transparent_colours_become_plain_channels():
    image = Image.fromarray(pixels(3, np.uint8)).quantize(8)
    image.save("palette.png", transparency=2)
    with Image.open("palette.png") as stored:
        assert_array_equal(stacked(read_image("palette.png")), stored.convert("RGBA"))
    image.convert("L").save("grey.gif")
    assert_array_equal(read_image("grey.gif").colours[..., 0], image.convert("L"))
    Image.fromarray(np.eye(3, dtype=bool)).save("bits.png", transparency=0)
    assert_array_equal(stacked(read_image("bits.png")), 255 * np.dstack([np.eye(3)] * 2))
    write_png("key.png", pixels(3), tRNS=pixels(3)[1, 2].astype(">u2").tobytes())
    assert np.argwhere(read_image("key.png").alpha != 65535).tolist() == [[1, 2]]


@pytest.mark.parametrize("size", [(8001, 8000), (10_000, 10_000), (60_000, 60_000)])
def test_too_many_pixels_are_refused_from_the_header(size):
    write_png("a.png", pixels(1), size)  # decoding would find it truncated
    with pytest.raises(InputError, match="the limit is 64,000,000"):
        read_image("a.png")


@pytest.mark.parametrize(
    ("values", "options", "words"),
    [
        (np.ones((5, 7), np.float32), {}, "floating-point"),
        (np.ones((5, 7), np.int16), {}, "signed"),
        (np.ones((5, 7), np.int8), {}, "signed"),
        (np.ones((5, 7), np.uint32), {}, "32-bit"),
        (np.ones((2, 5, 7), np.uint8), {"photometric": "minisblack"}, "several frames"),
        (np.ones((3, 5, 7), np.uint16), {"photometric": "rgb"}, "separate planes"),
        (pixels(4), {"photometric": "rgb", "extrasamples": [1]}, "premultiplied"),
        (pixels(2), {"photometric": "minisblack", "extrasamples": [2]}, "grey with alpha"),
    ],
)
def test_a_tiff_that_would_be_misread_is_refused(values, options, words):
    tifffile.imwrite("a.tif", values, **options)
    with pytest.raises(InputError, match=words):
        read_image("a.tif")


def test_deep_colour_in_a_ppm_is_refused_and_not_reduced():
    Path("a.ppm").write_bytes(b"P6 7 5 65535\n" + pixels(3).tobytes())
    with pytest.raises(InputError, match="16-bit PPM"):
        read_image("a.ppm")


@pytest.mark.parametrize("suffix", ["png", "tif", "jpg", "webp", "bmp", "gif", "ppm"])
def test_a_file_cut_anywhere_is_refused(suffix):
    Image.effect_noise((40, 40), 50).convert("RGB").save(path := Path(f"a.{suffix}"))
    whole = path.read_bytes()
    for size in [*range(0, 200, 7), len(whole) // 2, len(whole) - 40]:
        path.write_bytes(whole[:size])
        with pytest.raises(InputError, match="damaged"):
            read_image(path)
