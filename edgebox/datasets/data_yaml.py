"""A YOLO data.yaml: which images it validates on, and where their labels are."""

import os
from dataclasses import dataclass
from pathlib import Path

from edgebox.datasets import images, limits
from edgebox.datasets.names import yaml_names
from edgebox.datasets.plain_yaml import read_yaml
from edgebox.datasets.sources import list_files, read_text, some
from edgebox.errors import EdgeboxError


@dataclass(frozen=True)
class Split:
    images: list[Path]
    labels: list[Path]
    names: tuple[str, ...] | None


def twin_folder(folder: Path, old: str, new: str) -> Path:
    """YOLO keeps a/images/b beside a/labels/b: swap the last `old` for `new`, if that folder exists."""
    parts = Path(os.path.abspath(folder)).parts  # noqa: PTH100 - resolve() would follow links out of the dataset.
    for index in reversed(range(len(parts))):
        twin = Path(*parts[:index], new, *parts[index + 1 :])
        if parts[index].lower() == old and twin.is_dir():
            return twin
    return folder


def read_split(path: Path, image_folder: Path | None) -> Split:
    """The `val` images of a data.yaml, or those in `image_folder`, with their label files."""
    document = read_yaml(path)
    if "kpt_shape" in document:
        raise EdgeboxError(
            f"{path} describes keypoint labels (`kpt_shape`); only boxes and polygons are read"
        )
    names = yaml_names(path, document["names"]) if "names" in document else None
    files = images.list_images(image_folder) if image_folder else _validation_images(path, document)
    labels = _labels(files)
    if not labels:
        raise EdgeboxError(
            f"{path}: found no label file for any image, such as {files[0]}; "
            "labels belong beside the images, or under a `labels` folder that mirrors `images`"
        )
    return Split(files, labels, names)


def _validation_images(path: Path, document: dict[str, object]) -> list[Path]:
    entry = document.get("val") or document.get("valid")
    entries = entry if isinstance(entry, list) else [entry]
    root = document.get("path", "")
    if not isinstance(root, str) or not all(isinstance(entry, str) for entry in entries):
        raise EdgeboxError(f"{path}: expected `val`, the validation images' folder or a file that lists them")
    found = [file for entry in entries for file in _expand(_locate(path, root, entry))]
    if not found:
        raise EdgeboxError(f"{path}: `val` leads to no images")
    return list(dict.fromkeys(found))


def _locate(path: Path, root: str, entry: str) -> Path:
    root, entry = root.replace("\\", "/"), entry.replace("\\", "/")
    # `path` often names the machine that trained, and Roboflow writes ../valid for a folder beside the file.
    tries = [path.parent / root / entry, path.parent / entry.removeprefix("../")]
    for candidate in tries:
        if os.path.exists(candidate):  # noqa: PTH110 - Path.exists raises on a name that is too long.
            return candidate
    raise EdgeboxError(
        f"{path}: cannot find `val` at {some(dict.fromkeys(map(str, tries)))}; pass --images DIR"
    )


def _expand(entry: Path) -> list[Path]:
    if entry.is_dir():
        folders = sorted(Path(folder) for folder, _, _ in os.walk(entry))
        visible = [f for f in folders if not any(part[0] == "." for part in f.relative_to(entry).parts)]
        return [file for folder in visible for file in list_files(folder, images.SUFFIXES)]
    lines = map(str.strip, read_text(entry, limits.LABEL_FILE_BYTES).splitlines())
    return [entry.parent / line.replace("\\", "/") for line in lines if line]


def _labels(files: list[Path]) -> list[Path]:
    keys: dict[Path, set[str]] = {}
    for file in files:
        keys.setdefault(file.parent, set()).add(images.image_key(file.name))
    return [
        label
        for folder, wanted in keys.items()
        for label in list_files(twin_folder(folder, "images", "labels"), [".txt"])
        if images.image_key(label.stem) in wanted
    ]
