"""Recognising which format a file or folder is in."""

import os
import warnings
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import chain, islice
from pathlib import Path

from edgebox.datasets import plain_yaml, voc, yolo
from edgebox.datasets.boxes import Side
from edgebox.datasets.lines import list_labels, read_rows
from edgebox.datasets.sources import list_files, some
from edgebox.errors import EdgeboxError, EdgeboxWarning

FORMATS = ("coco", "voc", "yolo", "text")
_SAMPLE_ROWS = 1000


@dataclass(frozen=True)
class Source:
    format: str
    path: Path
    files: list[Path]  # The label files; none for COCO and for a data.yaml.


def recognise(path: Path, format: str | None, side: Side) -> Source:
    """What `path` holds. A given `format` is taken on trust; its reader refuses what does not fit."""
    format = format and format.lower()
    if format is not None and format not in FORMATS:
        raise EdgeboxError(f"--{side.name}-format must be one of {', '.join(FORMATS)}, got {format!r}")
    if not path.exists():
        raise EdgeboxError(f"--{side.name}: {path} does not exist")
    return _folder(path, format, side) if path.is_dir() else _file(path, format, side)


def _ask(side: Side) -> str:
    return f"pass --{side.name}-format ({', '.join(FORMATS)})"


def _file(path: Path, format: str | None, side: Side) -> Source:
    suffix = path.suffix.lower()
    if suffix in plain_yaml.SUFFIXES and format in (None, "yolo"):
        if side.scored:
            raise EdgeboxError(f"{path} describes truth; pass --detections the folder of predicted labels")
        return Source("yolo", path, [])
    if suffix == ".txt":
        format = format or _text_format(path, [path], side)
    format = format or {".json": "coco", ".xml": "voc"}.get(suffix)
    if format is None:
        raise EdgeboxError(f"cannot tell the format of {path} from its extension; {_ask(side)}")
    return Source(format, path, [] if format == "coco" else [path])


def _subfolders(folder: Path) -> list[Path]:
    with os.scandir(folder) as entries:
        return sorted(
            folder / entry.name for entry in entries if entry.is_dir() and entry.name[0] not in "._"
        )


def _folder(folder: Path, format: str | None, side: Side) -> Source:
    xml = list_labels(folder, ".xml") if format in (None, "voc") else []
    txt = list_labels(folder, ".txt") if format != "coco" and (format != "voc" or side.scored) else []
    if xml and txt and format is None:
        raise EdgeboxError(f"{folder} holds both XML and text labels; {_ask(side)}")
    if not xml and not txt:
        return _without_labels(folder, format, side)
    unread = [sub.name for sub in _subfolders(folder) if list_labels(sub, ".xml" if xml else ".txt")]
    if unread:
        warnings.warn(
            f"the subfolders of {folder} are not read: {some(unread)}", EdgeboxWarning, stacklevel=2
        )
    return (
        Source("voc", folder, xml) if xml else Source(format or _text_format(folder, txt, side), folder, txt)
    )


def _without_labels(folder: Path, format: str | None, side: Side) -> Source:
    """A dataset's top folder leads to its one annotation file or folder; an empty one is no detections."""
    suffixes = {None: (".json", *plain_yaml.SUFFIXES), "coco": (".json",), "yolo": plain_yaml.SUFFIXES}
    subfolders = _subfolders(folder)
    leads = list_files(folder, suffixes.get(format, ()))
    leads = leads or [sub for sub in subfolders if sub.name.lower() in ("labels", "annotations")]
    if len(leads) == 1:
        return recognise(leads[0], format, side)
    held = sorted(entry.name for entry in folder.iterdir() if not entry.name.startswith("."))
    if side.scored and all(name.lower().endswith(".txt") for name in held):
        return Source("text", folder, [])
    raise EdgeboxError(
        f"cannot find {format or 'the'} labels in {folder}, which holds {some(held)}; "
        f"pass --{side.name} the annotation file, or the folder that directly holds the label files"
    )


def _text_format(path: Path, files: list[Path], side: Side) -> str:
    """YOLO rows are a class number and fractions; text rows have a name or pixels. Most rows decide."""
    if side.scored and all(voc.RESULTS_FILE.fullmatch(file.name) for file in files):
        return "voc"
    votes = list(islice(chain.from_iterable(map(_votes, files)), _SAMPLE_ROWS))
    share = sum(votes) / len(votes) if votes else 0
    if len(votes) >= 10 and 0.25 < share < 0.75:
        raise EdgeboxError(
            f"{path} mixes rows that look like YOLO with rows that look like text; {_ask(side)}"
        )
    return "yolo" if share >= 0.5 else "text"


def _votes(file: Path) -> Iterator[bool]:
    for _, fields in read_rows(file)[0][:50]:
        try:
            yolo.class_id(fields[0])
            yield all(abs(float(field)) <= yolo.LARGEST_FRACTION for field in fields[1:5])
        except ValueError:
            yield False
