"""An image's size and EXIF orientation, with no pixel decoded. OpenCV can only tell them by decoding."""

from contextlib import suppress
from pathlib import Path
from typing import BinaryIO, NamedTuple

from edgebox.datasets import limits
from edgebox.errors import EdgeboxError

_FORMATS = ("JPEG", "PNG", "WEBP", "TIFF", "BMP", "PPM")
_ORIENTATION = 274


class Header(NamedTuple):
    height: int
    width: int
    orientation: int  # Still to be applied to the decoded pixels.


def read_header(path: Path, file: BinaryIO, *, check: bool = False) -> Header:
    """`check` also looks for damage that OpenCV would decode, or refuse only after printing its own lines."""
    from PIL import Image

    too_large = EdgeboxError(f"the image {path} has over {limits.IMAGE_PIXELS:,} pixels, which is the limit")
    try:
        image = Image.open(file, formats=_FORMATS)
        height, width, block = image.height, image.width, image.info.get("exif", b"")
        if check and height * width <= limits.IMAGE_PIXELS:
            if image.format == "PNG":
                image.verify()
            elif image.format in ("TIFF", "BMP", "PPM"):  # These have no checksums.
                image.load()
    except Image.DecompressionBombError:
        raise too_large from None
    except Exception as error:  # Each format's reader has its own ways to fail.
        raise EdgeboxError(
            f"the image {path} is truncated or corrupt, or is not one of {', '.join(_FORMATS)}"
        ) from error
    if height * width > limits.IMAGE_PIXELS:
        raise too_large
    # Not getexif(), which decodes a PNG. A TIFF has no such entry: both libraries turn those themselves.
    exif, orientation = Image.Exif(), 1
    with suppress(Exception):  # Viewers show an image with broken EXIF as it is stored.
        exif.load(block)
        orientation = int(exif.get(_ORIENTATION, 1))
    return Header(height, width, orientation)
