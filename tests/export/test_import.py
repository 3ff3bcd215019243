"""`import edgebox_tf` in a fresh process."""

import os
import subprocess
import sys

import pytest

PROGRAM = """
import sys
import edgebox_tf
import keras
import tensorflow as tf

assert "tf2onnx" not in sys.modules
model = keras.saving.load_model("model.keras")
edgebox_tf.export(model.loss, ["y_true:float32:N,4", "y_pred:float32:N,4"], "loss.onnx")
edgebox_tf.export(lambda x: tf.reshape(x, [-1, 2]) * 2, [tf.TensorSpec([None])], "picky.onnx")
"""


def python(program, folder):
    environment = {key: value for key, value in os.environ.items() if key != "TF_CPP_MIN_LOG_LEVEL"}
    command = [sys.executable, "-c", program]
    return subprocess.run(command, capture_output=True, text=True, cwd=folder, env=environment)


def test_it_is_quiet_loads_our_losses_and_leaves_the_converter_until_export(tmp_path):
    keras = pytest.importorskip("tensorflow").keras
    from edgebox_tf.losses import CIoULoss

    model = keras.Sequential([keras.Input((4,)), keras.layers.Dense(4)])
    model.compile("sgd", CIoULoss(box_format="xyxy"))
    model.save(tmp_path / "model.keras")
    done = python(PROGRAM, tmp_path)
    assert (done.returncode, done.stdout, done.stderr) == (0, "", "")


def test_without_tensorflow_it_says_what_to_install(tmp_path):
    done = python("import sys; sys.modules['tensorflow'] = None; import edgebox_tf", tmp_path)
    assert 'pip install ".[export]"' in done.stderr.splitlines()[-1]
