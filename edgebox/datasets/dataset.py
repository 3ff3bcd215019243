"""The one type that every reader returns, for truth and for detections."""

from dataclasses import dataclass
from typing import Literal

import numpy as np
from numpy.typing import NDArray


@dataclass(frozen=True, kw_only=True, eq=False)
class Dataset:
    """Boxes as columns, one row per box in the order of the source, with their images and classes."""

    source: str  # Where it came from, for messages.
    format: str  # coco, voc, yolo, text or arrays.

    image_ids: tuple[str, ...]  # Ids match by their text.
    file_names: tuple[str, ...] | None = None
    image_sizes: NDArray[np.int64] | None = None  # [images, 2]: height, width.

    class_ids: tuple[str, ...]
    class_names: tuple[str, ...] | None = None

    # Kept as the source wrote them: converting rounds, and moves boxes that sit on a threshold.
    box_format: Literal["xyxy", "xywh"]
    boxes: NDArray[np.float64]  # [boxes, 4], in pixels.
    images: NDArray[np.int32]  # Index into image_ids.
    classes: NDArray[np.int32]  # Index into class_ids.
    scores: NDArray[np.float64] | None = None  # Detections only.
    areas: NDArray[np.float64] | None = None  # Width × height when absent.
    crowd: NDArray[np.bool_] | None = None
    difficult: NDArray[np.bool_] | None = None

    def xywh(self) -> NDArray[np.float64]:
        if self.box_format == "xywh":
            return self.boxes
        return np.hstack([self.boxes[:, :2], self.boxes[:, 2:] - self.boxes[:, :2]])

    def xyxy(self) -> NDArray[np.float64]:
        if self.box_format == "xyxy":
            return self.boxes
        return np.hstack([self.boxes[:, :2], self.boxes[:, :2] + self.boxes[:, 2:]])
