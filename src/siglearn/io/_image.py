"""Reading an image as it is seen, with all its bits."""

import struct
import sys
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
from PIL import ExifTags, Image, ImageOps, PngImagePlugin, UnidentifiedImageError

from siglearn.core.errors import InputError
from siglearn.core.typing import Array, FilePath

MAX_PIXELS = 64_000_000

_FORMATS = ("PNG", "TIFF", "JPEG", "WEBP", "BMP", "GIF", "PPM")
_PLAIN_MODES = {"1": "L", "P": "RGB", "PA": "RGBA", "RGBX": "RGB", "YCbCr": "RGB"}
_OTHER_BYTE = {"B": "L", "L": "B", "N": "B" if sys.byteorder == "little" else "L"}
_Tag = ExifTags.Base
_DESCRIPTIVE = (_Tag.Make, _Tag.Model, _Tag.DateTime, _Tag.Artist, _Tag.Copyright)
_DAMAGE = (OSError, SyntaxError, ValueError, EOFError, TypeError, struct.error)


@dataclass(frozen=True, kw_only=True)
class Picture:
    """An upright image. ``colours`` has shape (height, width, 1, 3 or 4), in 8 or 16 bits.

    Four channels are CMYK. ``metadata`` holds options of ``PIL.Image.Image.save``, and ``notes``
    says what reading changed. ``jpeg_step`` is the step to which a JPEG rounded its finest detail.
    """

    colours: Array
    alpha: Array | None = None
    jpeg_step: float | None = None
    metadata: dict[str, Any] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)

    @property
    def peak(self) -> int:
        """The value of white."""
        return int(np.iinfo(self.colours.dtype).max)

    @property
    def bits(self) -> int:
        """For each channel."""
        return 8 * self.colours.itemsize

    @property
    def mode(self) -> str:
        """Pillow's name for these channels."""
        return {1: "L", 3: "RGB", 4: "CMYK"}[self.colours.shape[2]] + "A" * (self.alpha is not None)


def read_image(path: FilePath) -> Picture:
    """Decode a file of one frame and at most `MAX_PIXELS`, which its header is checked for."""
    if not Path(path).is_file():
        state = "is not a regular file" if Path(path).exists() else "does not exist"
        raise InputError(f"{path} {state}.")
    with _opened(path) as image:
        format, raw_mode, notes = str(image.format), _raw_mode(image), []
        _check_header(path, image, raw_mode)
        tags = getattr(image, "tag_v2", {})
        is_negative = image.mode == "I;16" and tags.get(_Tag.PhotometricInterpretation) == 0
        if 0 in tags.get(_Tag.ExtraSamples, ()):
            notes.append(f"{path} has a channel that is neither colour nor alpha. It is dropped.")
        tables = getattr(image, "quantization", {})
        step = float(np.median(tables[min(tables)][32:])) if tables else None
        if _drop_damaged_exif(image):
            notes.append(f"The EXIF data of {path} are damaged, and are dropped.")
        turned = image.getexif().get(_Tag.Orientation) in (5, 6, 7, 8)
        ImageOps.exif_transpose(image, in_place=True)
        metadata = _metadata(image, format, turned)
        if format == "PNG" and (tones := _colour_chunks(path)).chunks:
            metadata["pnginfo"] = tones
        key, mode = image.info.get("transparency"), _PLAIN_MODES.get(image.mode, image.mode)
        if image.mode in ("1", "P", "PA"):
            notes.append(f"{path} has few colours, so it was read as an 8-bit image.")
            if key is not None:
                mode, key = mode.removesuffix("A") + "A", None
        pixels = np.atleast_3d(image if mode == image.mode else image.convert(mode))
        if image.mode in ("P", "PA") and (pixels[..., :3] == pixels[..., :1]).all():
            pixels, mode = np.delete(pixels, [1, 2], axis=2), mode.replace("RGB", "L")
            metadata.pop("icc_profile", None)  # that of a palette is for three channels
    if mode.startswith("I"):
        pixels = pixels.astype(np.uint16) << 4 * (raw_mode == "I;12")
        pixels = ~pixels if is_negative else pixels
    elif ";16" in raw_mode and format in ("PNG", "TIFF"):
        pixels = _with_low_bytes(path, pixels, raw_mode)
    colours, alpha = (pixels[..., :-1], pixels[..., -1]) if mode.endswith("A") else (pixels, None)
    if key is not None and alpha is None:
        key = np.multiply(key, {"L;2": 85, "L;4": 17}.get(raw_mode, 1))
        alpha = ((colours != key).any(axis=2) * np.iinfo(colours.dtype).max).astype(colours.dtype)
    return Picture(colours=colours, alpha=alpha, jpeg_step=step, metadata=metadata, notes=notes)


@contextmanager
def _opened(path: FilePath) -> Iterator[Any]:
    try:  # Pillow warns of damaged EXIF data, and of sizes that are refused here anyway
        with Path(path).open("rb") as file, warnings.catch_warnings(action="ignore"):
            yield Image.open(file, formats=_FORMATS)
    except InputError:
        raise
    except Image.DecompressionBombError:
        raise _too_large(path, "far more") from None
    except UnidentifiedImageError:
        if Path(path).suffix.lower() in (".tif", ".tiff"):
            raise InputError(
                f"{path} is damaged, or is a kind of TIFF that cannot be read, such as 16-bit grey "
                "with alpha. Save it as a PNG of 8 or 16 bits."
            ) from None
        raise InputError(
            f"{path} is not an image that can be read, or is damaged. The formats are PNG, TIFF, "
            "JPEG, WebP, BMP, GIF and PNM."
        ) from None
    except PermissionError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}.") from error
    except _DAMAGE as error:
        raise InputError(f"{path} is damaged or truncated: {error}.") from error


def _too_large(path: FilePath, size: str) -> InputError:
    return InputError(f"{path} has {size} pixels, and the limit is {MAX_PIXELS:,}. Crop it first.")


def _raw_mode(image: Any) -> str:
    """How the file lays out a pixel, in Pillow's words."""
    arguments = image.tile[0][3] if image.tile else None
    return str(arguments[0] if isinstance(arguments, tuple) else arguments)


def _check_header(path: FilePath, image: Any, raw_mode: str) -> None:
    if image.width * image.height > MAX_PIXELS:
        raise _too_large(path, f"{image.width:,} × {image.height:,}")
    if image.format != "MPO" and getattr(image, "is_animated", False):  # MPO: a JPEG with previews
        raise InputError(f"{path} holds several frames or pages. Save one as a file of its own.")
    tags, kind = getattr(image, "tag_v2", {}), None
    is_deep = max(tags.get(_Tag.BitsPerSample, (8,))) > 8 and not image.mode.startswith("I")
    if image.mode == "F" or (image.format == "TIFF" and image.mode == "I"):
        kind = "floating-point, signed or 32-bit samples"
    elif 2 in tags.get(_Tag.SampleFormat, ()):
        kind = "signed samples"
    elif image.mode == "LAB":
        kind = "Lab colours"
    elif is_deep and (tags.get(_Tag.PlanarConfiguration) == 2 or raw_mode.startswith("RGBa")):
        kind = "16-bit colour in separate planes, or with premultiplied alpha"
    elif image.format == "PPM" and image.mode == "RGB":
        arguments = image.tile[0][3]
        kind = "16-bit PPM colour" if image.tile[0][0] != "raw" and arguments[-1] > 255 else None
    if kind:
        raise InputError(f"{path} holds {kind}. Save it as a PNG of 8 or 16 bits.")


def _drop_damaged_exif(image: Any) -> bool:
    """Forget EXIF data that cannot be parsed, or written again once the image is upright."""
    if image.format == "TIFF":  # whose tags are its layout, and which turns itself as it loads
        return False
    image.load()
    try:
        if (exif := image.getexif()).get(_Tag.Orientation, 1) != 1:
            exif.tobytes()
    except (*_DAMAGE, AttributeError):
        for name in ("exif", "Raw profile type exif"):
            image.info.pop(name, None)
        return True
    return False


def _colour_chunks(path: FilePath) -> PngImagePlugin.PngInfo:
    """The chunks in which a PNG says what light its levels stand for."""
    found = PngImagePlugin.PngInfo()
    with Path(path).open("rb") as file:
        file.seek(8)
        while (head := struct.unpack(">I4s", file.read(8)))[1] != b"IDAT":
            data = file.read(head[0] + 4)[:-4]
            if head[1] in (b"gAMA", b"cHRM", b"sRGB", b"cICP"):
                found.add(head[1], data)
    return found


def _metadata(image: Any, format: str, turned: bool) -> dict[str, Any]:
    metadata = {name: image.info[name] for name in ("icc_profile", "exif") if image.info.get(name)}
    if format == "TIFF":  # whose EXIF data are mixed with the tags of its layout
        tags, exif = image.getexif(), Image.Exif()
        exif.update({tag: tags[tag] for tag in _DESCRIPTIVE if tag in tags})
        exif.update(
            {tag: tags.get_ifd(tag) for tag in (_Tag.ExifOffset, _Tag.GPSInfo) if tag in tags}
        )
        metadata |= {"exif": exif.tobytes()} if exif else {}
    has_dpi = format != "TIFF" or _Tag.XResolution in image.tag_v2
    if has_dpi and min(dpi := tuple(map(float, image.info.get("dpi", [0])))) > 0:
        metadata["dpi"] = dpi[::-1] if turned else dpi
    return metadata


def _with_low_bytes(path: FilePath, high: Array, raw_mode: str) -> Array:
    """Pillow keeps the high byte of 16-bit colour. Told the other byte order, it keeps the low."""
    other = "RGBA" if raw_mode == "LA;16B" else raw_mode[:-1] + _OTHER_BYTE[raw_mode[-1]]
    with _opened(path) as image:
        image.tile = [
            tile._replace(args=other if isinstance(tile.args, str) else (other, *tile.args[1:]))
            for tile in image.tile
        ]
        image.load()
        _drop_damaged_exif(image)
        low = np.asarray(ImageOps.exif_transpose(image))
    if raw_mode == "LA;16B":
        high, low = low[..., ::2], low[..., 1::2]
    return high.astype(np.uint16) << 8 | low
