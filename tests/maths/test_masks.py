import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_array_equal

from edgebox import EdgeboxError
from tests.maths import oracle


def block(rows, columns, grid=4):
    mask = np.zeros((grid, grid))
    mask[rows, columns] = 1
    return mask


def test_known_value(side):
    masks = side.yolo_masks([200, 120, 160, 160], image_size=400, grid=5)
    assert_array_equal(masks.objects, block(slice(0, 3), slice(1, 4), 5))
    assert_array_equal(masks.response, block(1, 2, 5))


def test_a_centre_on_the_far_edge_is_in_the_last_cell(side):
    masks = side.yolo_masks([[64, 64, 8, 8], [64, 20, 8, 8]], image_size=64, grid=4)
    assert_array_equal(masks.response, [block(3, 3), block(1, 3)])


def test_boxes_past_the_image_do_not_wrap(side):
    masks = side.yolo_masks([[5, 4, 50, 32], [70, 50, 40, 20]], image_size=64, grid=4)
    assert_array_equal(masks.objects, [block(slice(0, 2), slice(0, 2)), block(slice(2, 4), 3)])
    assert_array_equal(masks.response, [block(0, 0), block(3, 3)])


def test_objects_in_one_cell_keep_their_own_masks(side):
    masks = side.yolo_masks([[20, 20, 10, 10], [28, 26, 6, 12]], image_size=64, grid=4)
    assert_array_equal(masks.objects, [block(slice(0, 2), slice(0, 2)), block(1, 1)])
    assert_array_equal(masks.response, [block(1, 1)] * 2)


@pytest.mark.parametrize(("size", "grid"), [(400, 28), (100, 15), (416, 39), (1000, 55), (640, 35)])
def test_borders_are_exact_when_the_cell_size_is_not_representable(side, size, grid):
    borders = [k * size // grid for k in range(grid + 1) if k * size % grid == 0]
    boxes = [[(low + high) / 2, low, high - low, 0] for low in borders for high in borders if low < high]
    boxes += [[x, x, w, w] for x, _, w, _ in boxes]
    expected = [oracle.masks(box, (size, size), (grid, grid)) for box in boxes]
    assert_array_equal(np.stack(side.yolo_masks(boxes, image_size=size, grid=grid), 1), expected)


@given(
    boxes=st.lists(
        st.tuples(*[st.integers(-40, 240).map(lambda half: half / 2)] * 4), min_size=1, max_size=6
    ),
    image_size=st.tuples(st.integers(1, 100), st.integers(1, 100)),
    grid=st.tuples(st.integers(1, 9), st.integers(1, 9)),
)
def test_equals_exact_fractions(side, boxes, image_size, grid):
    masks = side.yolo_masks(boxes, image_size=image_size, grid=grid)
    assert_array_equal(np.stack(masks, 1), [oracle.masks(box, image_size, grid) for box in boxes])


def test_nan_in_a_box_gives_nan_masks(side):
    assert np.isnan(side.yolo_masks(np.where(np.eye(4), np.nan, 20), image_size=64, grid=4)).all()


@pytest.mark.parametrize("leading", [(), (0,), (2, 3), (2, 0)])
def test_shapes(side, leading):
    masks = side.yolo_masks(np.ones((*leading, 4)), image_size=[48, 64], grid=np.array([3, 4]))
    assert masks.objects.shape == masks.response.shape == (*leading, 3, 4)


@pytest.mark.parametrize(
    "bad",
    [{"grid": value} for value in (0, 2.5, True, (1, 2, 3), "7", 10**6)]
    + [{"image_size": value} for value in (0, -1, float("nan"), (64,), None)]
    + [{"boxes": [1, 2, 3]}],
    ids=str,
)
def test_bad_input_is_named(side, bad):
    with pytest.raises(EdgeboxError, match=f"{next(iter(bad))} .*expected"):
        side.yolo_masks(**{"boxes": [1, 2, 3, 4], "image_size": 64, "grid": 4} | bad)
