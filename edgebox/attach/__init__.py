"""One ONNX file in which a detector's outputs feed a loss or a metric."""

from edgebox.attach.attachment import Attachment, attach

__all__ = ["Attachment", "attach"]
