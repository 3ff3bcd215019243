"""An image's size and EXIF orientation from its header. OpenCV can only tell them by decoding every pixel."""

import re
import struct
from typing import NamedTuple

from edgebox.datasets.sources import Bytes

_WIDTH, _HEIGHT, _ORIENTATION = 256, 257, 274  # TIFF tags; EXIF is a TIFF directory.
_JPEG_MARKER = re.compile(rb"\xff[^\x00\xff]")
_JPEG_FRAMES = frozenset(range(0xC0, 0xD0)) - {0xC4, 0xC8, 0xCC}
_NETPBM = re.compile(rb"P[2356](?:\s|#[^\n]*\n)+(\d{1,10})(?:\s|#[^\n]*\n)+(\d{1,10})")


class Header(NamedTuple):
    height: int
    width: int
    orientation: int = 1  # Still to be applied to the decoded pixels.


def read_header(content: Bytes) -> Header | None:
    """None for a format that is not known, or a file that is cut short."""
    start = content[:1024]
    try:
        if start.startswith(b"\xff\xd8"):
            return _jpeg(content)
        if start.startswith(b"\x89PNG\r\n\x1a\n"):
            return _png(content)
        if start.startswith(b"RIFF") and start[8:12] == b"WEBP":
            return _webp(content)
        if start.startswith((b"II*\0", b"MM\0*")):
            return _tiff(content)
        if start.startswith(b"BM"):
            width, height = struct.unpack_from("<HH" if start[14:15] == b"\x0c" else "<ii", start, 18)
            return Header(abs(height), width)
    except (struct.error, KeyError):
        return None
    netpbm = _NETPBM.match(start)
    return Header(int(netpbm[2]), int(netpbm[1])) if netpbm else None


def _tags(tiff: Bytes) -> dict[int, int]:
    """The integer entries of a TIFF's first directory."""
    order = "<" if tiff[:2] == b"II" else ">"
    (start,) = struct.unpack_from(f"{order}I", tiff, 4)
    (count,) = struct.unpack_from(f"{order}H", tiff, start)
    tags: dict[int, int] = {}
    for entry in range(start + 2, start + 2 + 12 * count, 12):
        tag, kind = struct.unpack_from(f"{order}HH", tiff, entry)
        tags.setdefault(tag, struct.unpack_from(order + ("H" if kind == 3 else "I"), tiff, entry + 8)[0])
    return tags


def _orientation(exif: bytes) -> int:
    try:
        return _tags(exif.removeprefix(b"Exif\0\0")).get(_ORIENTATION, 1)
    except struct.error:  # Viewers show an image with broken EXIF as it is stored.
        return 1


def _tiff(content: Bytes) -> Header:
    tags = _tags(content)
    sides = tags[_HEIGHT], tags[_WIDTH]
    return Header(*(sides[::-1] if 5 <= tags.get(_ORIENTATION, 1) <= 8 else sides))  # OpenCV turns these.


def _jpeg(content: Bytes) -> Header | None:
    position, size, exif = 2, None, b""
    while marker := _JPEG_MARKER.search(content, position):
        kind, position = marker[0][1], marker.end()
        if kind == 0xDA:  # The pixels start here.
            break
        if kind == 0x01 or 0xD0 <= kind <= 0xD9:  # These have no length.
            continue
        (length,) = struct.unpack_from(">H", content, position)
        if kind in _JPEG_FRAMES:
            size = size or struct.unpack_from(">HH", content, position + 3)
        elif kind == 0xE1 and content[position + 2 : position + 6] == b"Exif":
            exif = exif or content[position + 2 : position + length]
        position += length
    # Without its end marker the file is cut short, and some decoders would fill the rest with grey.
    complete = content.rfind(b"\xff\xd9", position) >= 0
    return Header(size[0], size[1], _orientation(exif)) if size and complete else None


def _png(content: Bytes) -> Header:
    width, height = struct.unpack_from(">II", content, 16)
    position = 8
    while position + 8 <= len(content):
        length, kind = struct.unpack_from(">I4s", content, position)
        if kind == b"eXIf":
            return Header(height, width, _orientation(content[position + 8 : position + 8 + length]))
        if kind == b"IDAT":
            break
        position += length + 12
    return Header(height, width)


def _webp(content: Bytes) -> Header:
    if content[12:16] == b"VP8 ":
        width, height = struct.unpack_from("<HH", content, 26)
        return Header(height & 0x3FFF, width & 0x3FFF)
    if content[12:16] == b"VP8L":
        (bits,) = struct.unpack_from("<I", content, 21)
        return Header((bits >> 14 & 0x3FFF) + 1, (bits & 0x3FFF) + 1)
    width, height = (int.from_bytes(side, "little") + 1 for side in struct.unpack_from("3s3s", content, 24))
    position = 12
    while position + 8 <= len(content):
        kind, length = struct.unpack_from("<4sI", content, position)
        if kind == b"EXIF":
            return Header(height, width, _orientation(content[position + 8 : position + 8 + length]))
        position += 8 + length + length % 2
    return Header(height, width)
