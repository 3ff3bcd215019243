"""Splitting a label file into rows of fields, as editors and spreadsheets save them."""

import csv
import re
from collections.abc import Iterator
from pathlib import Path

from edgebox.datasets import limits
from edgebox.datasets.sources import list_files, place, quote, read_text
from edgebox.errors import EdgeboxError

_STRAY = re.compile(r"(classes|labels|readme(\..*)?|licen[cs]e|train|val|valid|test)\.txt", re.IGNORECASE)
_PUNCTUATION = re.compile(r'[,;"]')
# Only columns in the order that the readers expect: any other header is refused as a malformed row.
_SCORE = r"(?: (?:score|conf|confidence))?"
_HEADER = re.compile(
    rf"(?:# ?)?(?:class|name|label)\w*(?:{_SCORE} (?:x1 y1 x2 y2|xmin ymin xmax ymax|left top right bottom)"
    rf"| (?:cx cy|x_center y_center) (?:w h|width height){_SCORE})",
    re.IGNORECASE,
)


def list_labels(folder: Path, suffix: str) -> list[Path]:
    """The label files in `folder`, less the notes and class lists that tools leave among them."""
    return [
        file for file in list_files(folder, [suffix]) if not _STRAY.fullmatch(file.name) or _has_box(file)
    ]


def _has_box(path: Path) -> bool:
    """An image may be called license.jpg."""
    try:
        _, fields = next(read_rows(path), (0, []))
    except EdgeboxError:
        return False
    return len(fields) >= 5 and all(map(is_number, fields[-4:]))


def read_rows(path: Path) -> Iterator[tuple[int, list[str]]]:
    """The line number and fields of each row that is not blank, a comment or a header."""
    text = read_text(path, limits.LABEL_FILE_BYTES)
    split = _split_punctuated if _PUNCTUATION.search(text) else str.split
    first = True
    for number, line in enumerate(text.replace("\r\n", "\n").replace("\r", "\n").split("\n"), 1):
        try:
            fields = split(line)
        except csv.Error as error:
            raise EdgeboxError(f"{place(path, number)}: cannot split {quote(line)}: {error}") from error
        if fields and fields[0] != "#" and not (first and _HEADER.fullmatch(" ".join(fields))):
            first = False
            yield number, fields


def _split_punctuated(line: str) -> list[str]:
    """Split on the separator that the row uses. A comma inside a field stays, to be refused as a number."""
    line = line.strip()
    if line.startswith("# "):
        return []
    delimiter = next((mark for mark in ";\t" if line.count(mark) >= 4), None)
    if delimiter is None:
        # In `cat 0,9 1,5 2,5 3,5 4,5` the commas are decimal, and the cells between them show it.
        cells = line.rstrip(",").split(",")
        by_commas = len(cells) >= 5 and not any(" " in cell.strip() for cell in cells[-4:])
        delimiter = "," if by_commas or not line.strip(", ") else " "
    fields = [field.strip() for field in next(csv.reader([line], delimiter=delimiter, skipinitialspace=True))]
    while fields and not fields[-1]:
        fields.pop()
    return fields


def is_number(field: str) -> bool:
    try:
        float(field)
    except ValueError:
        return False
    return True


def malformed(path: Path, line: int, fields: list[str], expected: str) -> EdgeboxError:
    commas = any("," in field and is_number(field.replace(",", ".")) for field in fields)
    advice = "; write numbers with a decimal point and no commas" if commas else ""
    if not commas and not any(map(is_number, fields)):
        advice = "; if this is a title or a header, remove it or start it with `# `"
    return EdgeboxError(f"{place(path, line)}: expected {expected}, got {quote(' '.join(fields))}{advice}")
