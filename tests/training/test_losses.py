import numpy as np
import pytest

import edgebox

tf = pytest.importorskip("tensorflow")
keras = pytest.importorskip("keras")
losses = pytest.importorskip("edgebox_tf.losses")

OVERLAPS = {"iou": "IoULoss", "giou": "GIoULoss", "diou": "DIoULoss", "ciou": "CIoULoss"}
YOLO_OPTIONS = [
    {},
    {"class_mask": "response", "box_loss": "ciou", "coord_weight": 2.0, "noobject_weight": 0.25},
    {"convention": "tensorflow-yolo"},
]
GRID = {"image_size": (64, 48), "boxes_per_cell": 2}


def yolo_batch():
    random = np.random.default_rng(0)
    labels = np.dstack([random.uniform(4, 44, (4, 3, 4)), random.integers(0, 3, (4, 3))]).astype(np.float32)
    counts = np.array([3, 1, 0, 2])
    labels[np.arange(3) >= counts[:, None]] = -1
    return random.random((4, 4, 3, 13), np.float32), labels, counts


@pytest.mark.parametrize(
    ("measure", "value"),
    [("iou", 0.42608696), ("giou", 0.3765002), ("diou", 0.39302912), ("ciou", 0.39302912)],
)
def test_known_values(measure, value):
    loss = getattr(losses, OVERLAPS[measure])(box_format="cxcywh")
    assert float(loss(np.array([[50, 50, 50, 50]]), np.array([[40, 40, 40, 40]]))) == pytest.approx(1 - value)


def test_the_log_form():
    loss = losses.IoULoss(box_format="xyxy", log=True)
    assert float(loss(np.array([[0, 0, 4, 4]]), np.array([[0, 0, 4, 2]]))) == pytest.approx(np.log(2))


def test_overlap_losses_are_per_box_so_that_weights_can_mask_padding():
    truth, predicted = np.random.default_rng(0).uniform(1, 9, (2, 2, 3, 4)).astype(np.float32)
    weights = np.float32([[1, 1, 0], [2, 0, 0]])
    each = 1 - edgebox.ciou(truth, predicted, box_format="xywh")
    np.testing.assert_allclose(
        losses.CIoULoss(box_format="xywh", reduction=None)(truth, predicted), each, atol=1e-5
    )
    summed = losses.CIoULoss(box_format="xywh", reduction="sum")(truth, predicted, weights)
    assert float(summed) == pytest.approx((each * weights).sum(), rel=1e-5)


def test_half_precision_boxes_do_not_overflow():
    truth, predicted = np.float16([[0, 0, 400, 300]]), np.float16([[100, 0, 500, 300]])
    assert float(losses.GIoULoss(box_format="xyxy")(truth, predicted)) == pytest.approx(0.4)


@pytest.mark.parametrize("measure", ["giou", "diou", "ciou"])
@pytest.mark.parametrize(
    ("box_format", "target", "starts"),
    [
        (
            "cxcywh",
            [0.7, 0.6, 0.2, 0.3],
            [[0.1, 0.1, 0.1, 0.05], [0.1, 0.6, 0.2, 0.3], [2.0, -1.0, 0.5, 0.1]],
        ),
        ("xyxy", [0.6, 0.45, 0.8, 0.75], [[0.05, 0.1, 0.15, 0.15], [0.0, 0.45, 0.2, 0.75]]),
    ],
)
def test_gradient_descent_moves_a_disjoint_box_onto_its_target(measure, box_format, target, starts):
    loss = getattr(losses, OVERLAPS[measure])(box_format=box_format, reduction="sum")
    boxes, target = tf.Variable(starts), tf.constant([target])
    assert not edgebox.iou(starts, target, box_format=box_format).any()

    @tf.function(jit_compile=True)
    def descend(rate):
        for _ in tf.range(
            30_000
        ):  # The box first grows to reach its target, and large boxes have small slopes.
            with tf.GradientTape() as tape:
                value = loss(target, tf.identity(boxes))
            boxes.assign_sub(rate * tape.gradient(value, boxes))  # One NaN would stay to the end.

    for rate in (5e-3, 1e-3, 5e-5):
        descend(tf.constant(rate))
    assert edgebox.iou(boxes.numpy(), target, box_format=box_format).min() > 0.99


@pytest.mark.parametrize("options", YOLO_OPTIONS)
def test_yolo_loss_equals_the_shipped_model(options):
    predictions, labels, counts = yolo_batch()
    expected = edgebox.yolo_loss(predictions, labels, counts, **GRID, **options).total
    assert float(losses.YoloLoss(**GRID, **options)(labels, predictions)) == pytest.approx(expected, rel=1e-5)


def test_padding_may_be_zeros_and_may_come_anywhere():
    predictions, labels, _ = yolo_batch()
    loss = losses.YoloLoss(**GRID)
    expected = pytest.approx(float(loss(labels, predictions)), rel=1e-6)
    assert float(loss(labels[:, ::-1], predictions)) == expected
    assert float(loss(np.maximum(labels, 0), predictions)) == expected


def test_yolo_reductions_and_weights_are_per_image():
    predictions, labels, counts = yolo_batch()
    each = [edgebox.yolo_loss(predictions[[n]], labels[[n]], counts[[n]], **GRID).total for n in range(4)]
    weights = np.float32([1, 0, 2, 0.5])
    np.testing.assert_allclose(losses.YoloLoss(**GRID, reduction=None)(labels, predictions), each, rtol=1e-5)
    weighted = losses.YoloLoss(**GRID)(labels, predictions, weights)
    assert float(weighted) == pytest.approx(np.mean(each * weights), rel=1e-5)


def yolo_problem():
    predictions, labels, _ = yolo_batch()
    model = keras.Sequential([keras.Input((4, 3, 13)), keras.layers.Dense(13, activation="sigmoid")])
    return model, predictions, labels


def box_problem():
    start = keras.initializers.Constant(1.0)
    model = keras.Sequential(
        [keras.Input((3,)), keras.layers.Dense(4, kernel_initializer="zeros", bias_initializer=start)]
    )
    return model, np.eye(3, dtype=np.float32), np.float32([[1.2, 1.3, 1.5, 0.7]] * 3)


@pytest.mark.parametrize(
    ("problem", "name", "options", "compiled"),
    [
        (box_problem, "IoULoss", {"box_format": "cxcywh", "log": True}, False),
        (box_problem, "GIoULoss", {"box_format": "xywh", "reduction": "sum"}, False),
        (box_problem, "DIoULoss", {"box_format": "cxcywh", "name": "boxes"}, False),
        (box_problem, "CIoULoss", {"box_format": "cxcywh"}, True),
        (yolo_problem, "YoloLoss", {**GRID, **YOLO_OPTIONS[1]}, True),
        (yolo_problem, "YoloLoss", {**GRID, "convention": "tensorflow-yolo", "reduction": "sum"}, False),
    ],
)
def test_compile_fit_save_and_load(tmp_path, problem, name, options, compiled):
    keras.utils.set_random_seed(0)
    model, x, y = problem()
    loss = getattr(losses, name)(**options)
    model.compile(keras.optimizers.Adam(0.01), loss, jit_compile=compiled)
    history = model.fit(x, y, epochs=5, verbose=0).history["loss"]
    assert history[-1] < history[0]

    model.save(tmp_path / "model.keras")
    loaded = keras.saving.load_model(tmp_path / "model.keras")
    assert loaded.loss.get_config() == loss.get_config()
    assert float(loaded.loss(y, loaded(x))) == pytest.approx(float(loss(y, model(x))))


def test_a_loss_saved_by_the_first_release_loads():
    config = {
        "name": "yolo_loss",
        "reduction": "sum_over_batch_size",
        "image_size": [64, 48],
        "boxes_per_cell": 2,
    }
    config |= {"convention": "standard", "class_mask": "object", "box_loss": "sse"}
    config |= {"dtype": "float32", "coord_weight": 5.0, "noobject_weight": 0.5}
    saved = {"module": "edgebox_tf.losses", "class_name": "YoloLoss", "registered_name": "edgebox>YoloLoss"}
    predictions, labels, _ = yolo_batch()
    loaded = keras.losses.deserialize({**saved, "config": config})
    assert float(loaded(labels, predictions)) == float(losses.YoloLoss(**GRID)(labels, predictions))


@pytest.mark.parametrize(
    ("name", "options", "message"),
    [
        ("CIoULoss", {"box_format": "corners"}, "box_format is 'corners'"),
        ("YoloLoss", {**GRID, "box_loss": "l1"}, "box_loss is 'l1'"),
        ("YoloLoss", {**GRID, "image_size": 0}, "image_size is 0"),
        ("YoloLoss", {**GRID, "boxes_per_cell": 0}, "boxes_per_cell is 0"),
    ],
)
def test_bad_options_are_refused_before_training(name, options, message):
    with pytest.raises(edgebox.EdgeboxError, match=message):
        getattr(losses, name)(**options)


def test_labels_of_the_wrong_shape_are_named():
    predictions, labels, _ = yolo_batch()
    with pytest.raises(edgebox.EdgeboxError, match=r"labels has shape \[4, 5\]"):
        losses.YoloLoss(**GRID)(labels[:, 0], predictions)
