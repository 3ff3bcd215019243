import json

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

import edgebox
from edgebox import EdgeboxError
from edgebox.ops.variants import BOX_LOSSES, CLASS_MASKS, CONVENTIONS
from tests.maths import oracle

SMALL = {"image_size": 64, "boxes_per_cell": 1}


def random_batch(seed, counts, grid=(4, 4), boxes=2, classes=3, image_size=(64, 64)):
    random = np.random.default_rng(seed)
    height, width = image_size
    shape = (len(counts), max(counts))
    predictions = random.uniform(-0.1, 1.1, (len(counts), *grid, classes + 5 * boxes))
    labels = random.uniform([-2, -2, 1, 1], [width + 2, height + 2, width, height], (*shape, 4))
    return (
        np.float32(predictions),
        np.float32(np.dstack([labels, random.integers(0, classes, shape)])),
        counts,
    )


def gradient(tf, edgebox_tf, predictions, *rest, term="total", **options):
    predictions = tf.constant(predictions, tf.float32)
    with tf.GradientTape() as tape:
        tape.watch(predictions)
        value = getattr(edgebox_tf.yolo_loss(predictions, *rest, **options), term)
    return tape.gradient(value, predictions).numpy()


def recorded_cases(data):
    arrays = np.load(data / "yolov1-loss" / "cases.npz")
    cases = json.loads((data / "yolov1-loss" / "expected.json").read_text())
    assert len(cases) == 12
    for name, case in cases.items():
        batch = [arrays[f"{name}.{part}"] for part in ("predicts", "labels", "objects_num")]
        options = {key: case[key] for key in ("image_size", "boxes_per_cell")} | {
            "convention": "tensorflow-yolo"
        }
        terms = [case[key] for key in ("coord_loss", "object_loss", "noobject_loss", "class_loss", "total")]
        yield name, batch, options, terms, arrays[f"{name}.grad"]


def test_tensorflow_yolo_terms_equal_the_original(side, data):
    for name, batch, options, terms, _ in recorded_cases(data):
        assert_allclose(side.yolo_loss(*batch, **options), terms, rtol=1e-5, atol=1e-7, err_msg=name)


def test_tensorflow_yolo_gradient_equals_the_original(tf, edgebox_tf, data):
    for name, batch, options, _, expected in recorded_cases(data):
        assert_allclose(
            gradient(tf, edgebox_tf, *batch, **options), expected, rtol=1e-5, atol=1e-5, err_msg=name
        )


@pytest.mark.parametrize("class_mask", CLASS_MASKS)
@pytest.mark.parametrize("box_loss", BOX_LOSSES)
@settings(max_examples=10)
@given(
    seed=st.integers(0, 1000),
    counts=st.lists(st.integers(0, 6), min_size=1, max_size=3),
    grid=st.tuples(st.integers(1, 5), st.integers(1, 5)),
    boxes=st.integers(1, 3),
    classes=st.integers(1, 4),
    image_size=st.sampled_from([(64, 64), (333, 517), (1, 1)]),
)
def test_standard_equals_a_plain_loop(
    side, class_mask, box_loss, seed, counts, grid, boxes, classes, image_size
):
    batch = random_batch(seed, counts, grid, boxes, classes, image_size)
    options = {"class_mask": class_mask, "box_loss": box_loss}
    weights = {"coord_weight": 3, "noobject_weight": 0.25}
    loss = side.yolo_loss(*batch, image_size=image_size, boxes_per_cell=boxes, **options, **weights)
    assert_allclose(
        loss, oracle.loss(*batch, image_size, boxes, **options, weights=(3, 0.25)), rtol=1e-5, atol=1e-6
    )


@pytest.mark.parametrize("convention", CONVENTIONS)
@settings(max_examples=10)
@given(order=st.permutations(range(5)), padding=st.sampled_from([np.nan, np.inf, -1e30, 99]))
def test_padding_and_label_order_change_nothing(side, convention, order, padding):
    predictions, labels, counts = random_batch(0, [5, 5])
    options = {"image_size": 64, "boxes_per_cell": 2, "convention": convention}
    changed = np.hstack([labels[:, order], np.full((2, 3, 5), padding)])
    expected = side.yolo_loss(predictions, labels, counts, **options)
    assert_allclose(side.yolo_loss(predictions, changed, counts, **options), expected, rtol=1e-6)


def test_standard_is_twice_tensorflow_yolo_for_one_object(side):
    predictions = np.random.default_rng(0).random((1, 5, 5, 13))
    batch, options = (predictions, [[[200, 120, 160, 160, 1]]], [1]), {"image_size": 400, "boxes_per_cell": 2}
    halved = side.yolo_loss(*batch, **options, convention="tensorflow-yolo")
    assert_allclose(side.yolo_loss(*batch, **options), 2 * np.array(halved), rtol=1e-6)


def test_the_lowest_index_wins_a_tie(side):
    predictions = np.float32([0, 0.25, 0.75, *[0.5, 0.5, 0.5, 0.5] * 2]).reshape(1, 1, 1, 11)
    loss = side.yolo_loss(predictions, [[[32, 32, 32, 32, 0]]], [1], image_size=64, boxes_per_cell=2)
    assert_allclose([loss.object, loss.noobject], [0.75**2, 0.5 * 0.75**2])


def size_case(width):
    return np.float32([1, 0, 0.5, 0.5, width, 0.16]).reshape(1, 1, 1, 6), [[[32, 32, 16, 0.36 * 64, 0]]], [1]


@pytest.mark.parametrize("width", [-0.09, 0])
def test_a_size_with_no_square_root(side, width):
    assert_allclose(side.yolo_loss(*size_case(width), **SMALL, coord_weight=1).coord, 0.29, rtol=1e-6)


@pytest.mark.parametrize("width", [-0.09, 0])
@pytest.mark.parametrize("box_loss", BOX_LOSSES)
def test_a_size_with_no_square_root_has_finite_gradients(tf, edgebox_tf, width, box_loss):
    predictions, labels, counts = size_case(width)
    padded = np.hstack([labels, np.full((1, 1, 5), np.nan)])
    assert np.isfinite(
        gradient(tf, edgebox_tf, predictions, padded, counts, **SMALL, box_loss=box_loss)
    ).all()


def test_the_iou_target_carries_no_gradient(tf, edgebox_tf):
    slopes = gradient(tf, edgebox_tf, *size_case(0.3), **SMALL, term="object").ravel()
    assert_array_equal(slopes != 0, [False, True, False, False, False, False])


@pytest.mark.parametrize("rows", [0, 3])
def test_images_with_no_objects(side, rows):
    loss = side.yolo_loss(np.full((2, 2, 2, 8), 0.5), np.zeros((2, rows, 5)), [0, 0], **SMALL)
    assert_array_equal(loss, [0, 0, 0.5, 0, 0.5])


def test_a_batch_with_no_images(side):
    assert_array_equal(
        side.yolo_loss(np.ones((0, 2, 2, 8)), np.ones((0, 3, 5)), np.ones(0, int), **SMALL), [0] * 5
    )


def test_a_predictor_that_serves_two_objects_leaves_the_background_once(side):
    predictions, labels = np.full((1, 4, 4, 8), 0.5), np.float32([[[20, 20, 10, 10, 0], [28, 26, 6, 12, 2]]])
    both = side.yolo_loss(predictions, labels, [2], **SMALL)
    alone = [side.yolo_loss(predictions, labels[:, [row]], [1], **SMALL) for row in (0, 1)]
    assert both.noobject == 15 * 0.5 * 0.25
    assert_allclose(np.array(both)[[0, 1, 3]], np.sum(alone, 0)[[0, 1, 3]], rtol=1e-6)


@pytest.mark.parametrize("column", range(4))
def test_nan_in_a_real_label_gives_a_nan_total(side, column):
    predictions, labels, counts = random_batch(0, [2], boxes=1)
    labels[0, 1, column] = np.nan
    assert np.isnan(side.yolo_loss(predictions, labels, counts, **SMALL).total)


OUT_OF_RANGE = [
    *((category, 2, r"labels\[1, 1\] has class .*from 0 to 2") for category in (3, -1, 0.5, np.nan)),
    *((0, count, r"counts\[1\] is .*from 0 to M, which is 2") for count in (3, -1, 1.5)),
]


def spoilt_batch(category, count, images):
    predictions, labels, counts = random_batch(0, [2] * images, boxes=1)
    labels[1, 1, 4], counts[1] = category, count
    return predictions, labels, counts


@pytest.mark.parametrize("images", [2, 2000])
@pytest.mark.parametrize(("category", "count", "message"), OUT_OF_RANGE)
def test_a_class_or_count_out_of_range_raises_on_the_host(category, count, message, images):
    with pytest.raises(EdgeboxError, match=message):
        edgebox.yolo_loss(*spoilt_batch(category, count, images), **SMALL)


@pytest.mark.parametrize(("category", "count", "_"), OUT_OF_RANGE)
def test_a_class_or_count_out_of_range_gives_nan_in_the_graph(edgebox_tf, category, count, _):
    assert np.isnan(edgebox_tf.yolo_loss(*spoilt_batch(category, count, 2), **SMALL)).all()


@pytest.mark.parametrize(
    ("bad", "message"),
    [
        ({"boxes_per_cell": 2}, r"8 channels; boxes_per_cell=2 needs C \+ 10"),
        ({"boxes_per_cell": 0}, "boxes_per_cell is 0"),
        ({"predictions": np.ones((4, 4, 8))}, r"predictions has shape \[4, 4, 8\]"),
        ({"predictions": np.ones((1, 0, 4, 8))}, "at least one cell"),
        ({"labels": np.ones((1, 2, 4))}, r"labels has shape \[1, 2, 4\]"),
        ({"counts": 1}, r"counts has shape \[\]"),
        ({"counts": [1, 1]}, "for 1, 1 and 2 images"),
        ({"convention": "darknet"}, "convention is 'darknet'"),
        ({"box_loss": "siou"}, "box_loss is 'siou'"),
        ({"convention": "tensorflow-yolo", "box_loss": "ciou"}, "takes only"),
        ({"convention": "tensorflow-yolo", "class_mask": "response"}, "takes only"),
        ({"coord_weight": -1}, "coord_weight is -1"),
        ({"noobject_weight": "0.5"}, "noobject_weight is '0.5'"),
    ],
)
def test_bad_input_is_named(side, bad, message):
    arguments = dict(zip(("predictions", "labels", "counts"), random_batch(0, [2], boxes=1), strict=True))
    with pytest.raises(EdgeboxError, match=message):
        side.yolo_loss(**arguments | SMALL | bad)


def test_the_image_size_and_weights_may_be_tensors(tf, edgebox_tf):
    batch, weight = random_batch(0, [3], boxes=1, image_size=(48, 64)), tf.Variable(0.0)

    @tf.function
    def traced(size):
        sizes = size, (size[0], 64)
        return [
            edgebox_tf.yolo_loss(*batch, image_size=s, boxes_per_cell=1, coord_weight=weight) for s in sizes
        ]

    for value in (1, 3):
        weight.assign(value)
        expected = oracle.loss(*batch, (48, 64), 1, weights=(value, 0.5))
        assert_allclose(traced(tf.constant([48, 64])), [expected] * 2, rtol=1e-5)


def test_sums_over_a_large_grid_keep_their_digits():
    images, cells, score = 8, 80 * 80, float(np.float32(0.1))
    feeds = {
        "predictions": np.full((images, 80, 80, 85), score, np.float32),
        "labels": [[[32, 32, 64, 64, 0]]] * images,
        "counts": [1] * images,
    }
    bare = edgebox.Session("yolo_loss").run(
        feeds | {"image_size": [64, 64], "boxes_per_cell": [0], "weights": [5, 1]}
    )
    expected = [cells * (79 * score**2 + (1 - score) ** 2), (cells - 1) * score**2]
    assert_allclose([bare["classes"], bare["noobject"]], expected, rtol=2e-5)
