"""A YOLO data.yaml: which images it validates on, and where their labels are."""

import os
from dataclasses import dataclass
from pathlib import Path

from edgebox.datasets import images, limits
from edgebox.datasets.lines import list_labels
from edgebox.datasets.names import ClassList, yaml_names
from edgebox.datasets.plain_yaml import read_yaml
from edgebox.datasets.sources import list_files, read_text, some
from edgebox.errors import EdgeboxError


@dataclass(frozen=True)
class Split:
    images: list[Path]
    labels: list[Path]
    classes: ClassList | None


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
    classes = ClassList(yaml_names(path, document["names"]), "its `names`") if "names" in document else None
    if image_folder is None:
        files, labels = _validation(path, document)
    else:
        files = images.list_images(image_folder)
        labels = _labels_of(image_folder) or _validation(path, document)[1]
    if not labels:
        raise EdgeboxError(
            f"{path}: found no label file for any image, such as {files[0]}; "
            "labels belong beside the images, or under a `labels` folder that mirrors `images`"
        )
    return Split(files, labels, classes)


def _validation(path: Path, document: dict[str, object]) -> tuple[list[Path], list[Path]]:
    """The images that `val` leads to, and their label files."""
    value, root = document.get("val") or document.get("valid"), document.get("path", "")
    files: list[Path] = []
    labels: list[Path] = []
    for entry in value if isinstance(value, list) else [value]:
        if not isinstance(root, str) or not isinstance(entry, str):
            raise EdgeboxError(
                f"{path}: expected `val`, the validation images' folder or a file that lists them"
            )
        target = _locate(path, root, entry)
        found = _under(target) if target.is_dir() else _listed(target)
        files += found[0]
        labels += found[1]
    if not files:
        raise EdgeboxError(f"{path}: `val` leads to no images")
    return list(dict.fromkeys(files)), list(dict.fromkeys(labels))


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


def _labels_of(image_folder: Path) -> list[Path]:
    return list_labels(twin_folder(image_folder, "images", "labels"), ".txt")


def _under(top: Path) -> tuple[list[Path], list[Path]]:
    files, labels = [], []
    for folder, subfolders, _ in os.walk(top):
        subfolders[:] = sorted(name for name in subfolders if not name.startswith("."))
        files += list_files(Path(folder), images.SUFFIXES)
        labels += _labels_of(Path(folder))
    return files, labels


def _listed(listing: Path) -> tuple[list[Path], list[Path]]:
    lines = map(str.strip, read_text(listing, limits.LABEL_FILE_BYTES).splitlines())
    files = [listing.parent / line.replace("\\", "/") for line in lines if line]
    wanted = {(file.parent, images.image_key(file.name)) for file in files}
    labels = [
        label
        for folder in dict.fromkeys(file.parent for file in files)
        for label in _labels_of(folder)
        if (folder, images.image_key(label.stem)) in wanted
    ]
    return files, labels
