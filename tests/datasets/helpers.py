import json
import struct

import cv2
import numpy as np


def write(folder, files):
    """Create `files`, a mapping from relative paths to text, bytes or JSON values. Returns `folder`."""
    folder.mkdir(parents=True, exist_ok=True)
    for name, content in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        if not isinstance(content, str | bytes):
            content = json.dumps(content, indent=1)
        (folder / name).write_bytes(content.encode() if isinstance(content, str) else content)
    return folder


def encode(pixels, suffix=".png", *parameters):
    return cv2.imencode(suffix, pixels, parameters)[1].tobytes()


def blank(height=100, width=200):
    return encode(np.zeros((height, width, 3), np.uint8))


def exif(orientation, order="<"):
    start = b"II*\0" if order == "<" else b"MM\0*"
    return start + struct.pack(f"{order}IHHHIHHI", 8, 1, 274, 3, 1, orientation, 0, 0)


def turned_jpeg(pixels, orientation, order="<"):
    plain, block = encode(pixels, ".jpg"), b"Exif\0\0" + exif(orientation, order)
    return plain[:2] + b"\xff\xe1" + struct.pack(">H", len(block) + 2) + block + plain[2:]


def voc(*objects, extra="<size><width>200</width><height>100</height></size>"):
    """An annotation with one object a line, from line 3. An object is (name, corners, more XML)."""
    tags = ("xmin", "ymin", "xmax", "ymax")
    lines = [
        f"<object><name>{name}</name>{''.join(more)}<bndbox>"
        + "".join(f"<{tag}>{value}</{tag}>" for tag, value in zip(tags, box, strict=False))
        + "</bndbox></object>"
        for name, box, *more in objects
    ]
    return "\n".join(["<annotation>", extra, *lines, "</annotation>"])


def result(image=1, category=1, bbox=(10, 10, 40, 40), score=0.9):
    return {"image_id": image, "category_id": category, "bbox": list(bbox), "score": score}


def instances(names=("cat", "dog"), files=("a.jpg", "b.jpg"), annotations=None):
    """Ids count from 1. By default each class has one box in the first image."""
    usual = [{"image_id": 1, "category_id": k + 1, "bbox": [10, 10, 40, 40]} for k in range(len(names))]
    return {
        "images": [{"id": k, "file_name": f, "height": 100, "width": 200} for k, f in enumerate(files, 1)],
        "categories": [{"id": k, "name": name} for k, name in enumerate(names, 1)],
        "annotations": usual if annotations is None else annotations,
    }


def rows(dataset):
    """(image id, class name, corners) for each box."""
    names = dataset.class_names or dataset.class_ids
    columns = zip(dataset.images, dataset.classes, dataset.xyxy().round(9).tolist(), strict=True)
    return [(dataset.image_ids[image], names[kind], box) for image, kind, box in columns]
