"""What a device does with an attached loss. Needs ONNX Runtime and NumPy, and nothing else.

python examples/validation_loss.py out/training/shapes_with_loss.onnx out/training/validation.npz
"""

import argparse
import os
from pathlib import Path

import numpy as np

os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")

import onnxruntime


def validation_loss(model: Path, validation: Path) -> float:
    session = onnxruntime.InferenceSession(model, providers=["CPUExecutionProvider"])
    with np.load(validation) as arrays:  # images, labels, counts
        return float(session.run(["total"], dict(arrays))[0])


def main() -> None:
    parser = argparse.ArgumentParser(description="Print a detector's loss on saved validation arrays.")
    parser.add_argument("model", type=Path)
    parser.add_argument("validation", type=Path)
    arguments = parser.parse_args()
    print(f"{validation_loss(arguments.model, arguments.validation):.6f}")


if __name__ == "__main__":
    main()
