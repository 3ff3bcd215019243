"""Losses and metrics written the way people write them, with no thought for export."""

import math
from typing import NamedTuple

import keras
import numpy as np
import tensorflow as tf

PAIR = ("y_true:float32:N,5", "y_pred:float32:N,5")
SPARSE = ("y_true:int32:N", "y_pred:float32:N,5")
MASKS = ("y_true:float32:N,H,W,2", "y_pred:float32:N,H,W,2")
BOXES = ("a:float32:N,4", "b:float32:N,4")


def sigmoid_cross_entropy(y_true, y_pred):
    return tf.reduce_mean(tf.nn.sigmoid_cross_entropy_with_logits(labels=y_true, logits=y_pred))


def weighted_cross_entropy(y_true, y_pred):
    return tf.nn.weighted_cross_entropy_with_logits(y_true, y_pred, pos_weight=3.0)


def softmax_cross_entropy(y_true, y_pred):
    return tf.nn.softmax_cross_entropy_with_logits(y_true, y_pred)


def sparse_softmax_cross_entropy(y_true, y_pred):
    return tf.nn.sparse_softmax_cross_entropy_with_logits(y_true, y_pred)


def padded_cross_entropy(y_true, y_pred):
    return -tf.reduce_sum(tf.one_hot(y_true, 5) * tf.nn.log_softmax(y_pred))


def focal(y_true, y_pred, alpha=0.25, gamma=2.0):
    entropy = tf.nn.sigmoid_cross_entropy_with_logits(labels=y_true, logits=y_pred)
    p = tf.sigmoid(y_pred)
    positive = tf.equal(y_true, 1.0)
    weight = tf.where(positive, alpha, 1 - alpha) * tf.pow(1 - tf.where(positive, p, 1 - p), gamma)
    return tf.reduce_sum(weight * entropy, axis=-1)


def centernet_focal(y_true, y_pred):
    positive = -tf.math.log(y_pred) * tf.square(1 - y_pred)
    negative = -tf.math.log(1 - y_pred) * tf.square(y_pred) * tf.pow(1 - y_true, 4)
    peaks = tf.cast(tf.math.count_nonzero(tf.equal(y_true, 1)), tf.float32)
    return tf.reduce_sum(tf.where(tf.equal(y_true, 1), positive, negative)) / tf.maximum(peaks, 1)


def dice(y_true, y_pred, smooth=1.0):
    truth, predicted = tf.reshape(y_true, [-1]), tf.reshape(tf.sigmoid(y_pred), [-1])
    shared = tf.reduce_sum(truth * predicted)
    return 1 - (2 * shared + smooth) / (tf.reduce_sum(truth**2) + tf.reduce_sum(predicted**2) + smooth)


def lovasz_hinge(y_true, y_pred):
    labels = tf.cast(tf.reshape(y_true, [-1]) > 0.5, tf.float32)
    errors = 1 - tf.reshape(y_pred, [-1]) * (2 * labels - 1)
    errors, order = tf.nn.top_k(errors, k=tf.shape(errors)[0])
    labels = tf.gather(labels, order)
    total = tf.reduce_sum(labels)
    jaccard = 1 - (total - tf.cumsum(labels)) / (total + tf.cumsum(1 - labels))
    steps = tf.concat([jaccard[:1], jaccard[1:] - jaccard[:-1]], 0)
    return tf.tensordot(tf.nn.relu(errors), steps, 1)


def smooth_l1(y_true, y_pred):
    error = tf.abs(y_true - y_pred)
    return tf.reduce_sum(tf.where(error < 1, 0.5 * error**2, error - 0.5), axis=-1)


def wing(y_true, y_pred, width=2.0, curvature=0.5):
    error = tf.abs(y_true - y_pred)
    offset = width - width * math.log(1 + width / curvature)
    return tf.where(error < width, width * tf.math.log1p(error / curvature), error - offset)


def l2(y_true, y_pred):
    return tf.nn.l2_loss(y_true - y_pred)


def entropy(p):
    return -tf.reduce_sum(tf.where(p > 0, p * tf.math.log(p), 0.0), axis=-1)


def masked_mean_error(y_true, y_pred):
    return tf.reduce_mean(tf.boolean_mask(tf.abs(y_true - y_pred), y_true > 0))


def hard_negatives(y_true, y_pred):
    loss = tf.nn.softplus(y_pred) * tf.cast(y_true <= 0, tf.float32)
    rank = tf.argsort(tf.argsort(loss, direction="DESCENDING"))
    wanted = 3 * tf.reduce_sum(tf.cast(y_true > 0, tf.int32), axis=1, keepdims=True)
    return tf.reduce_sum(tf.where(rank < wanted, loss, 0.0), axis=1)


def triplet(anchor, positive, negative):
    near, far = tf.norm(anchor - positive, axis=1), tf.norm(anchor - negative, axis=1)
    return tf.reduce_mean(tf.maximum(near - far + 0.2, 0))


def angle_error(y_true, y_pred):
    return 1 - tf.cos(tf.atan2(y_true[:, 0], y_true[:, 1]) - tf.atan2(y_pred[:, 0], y_pred[:, 1]))


def _geometry(a, b):
    size_a, size_b = a[:, 2:] - a[:, :2], b[:, 2:] - b[:, :2]
    shared = tf.maximum(tf.minimum(a[:, 2:], b[:, 2:]) - tf.maximum(a[:, :2], b[:, :2]), 0)
    intersection = tf.reduce_prod(shared, axis=-1)
    union = tf.reduce_prod(size_a, -1) + tf.reduce_prod(size_b, -1) - intersection
    hull = tf.maximum(a[:, 2:], b[:, 2:]) - tf.minimum(a[:, :2], b[:, :2])
    offset = (b[:, :2] + b[:, 2:] - a[:, :2] - a[:, 2:]) / 2
    return tf.math.divide_no_nan(intersection, union), size_a, size_b, hull, offset


def ciou(a, b):
    iou, size_a, size_b, hull, offset = _geometry(a, b)
    distance = tf.reduce_sum(offset**2, -1) / (tf.reduce_sum(hull**2, -1) + 1e-7)
    angles = [tf.atan(size[:, 0] / (size[:, 1] + 1e-7)) for size in (size_a, size_b)]
    v = 4 / math.pi**2 * tf.square(angles[0] - angles[1])
    return 1 - iou + distance + tf.stop_gradient(v / (1 - iou + v + 1e-7)) * v


def eiou(a, b):
    iou, size_a, size_b, hull, offset = _geometry(a, b)
    distance = tf.reduce_sum(offset**2, -1) / (tf.reduce_sum(hull**2, -1) + 1e-7)
    sides = tf.math.squared_difference(size_a, size_b) / (hull**2 + 1e-7)
    return 1 - iou + distance + tf.reduce_sum(sides, -1)


def siou(a, b):
    iou, size_a, size_b, hull, offset = _geometry(a, b)
    sines = tf.abs(offset) / (tf.norm(offset, axis=-1, keepdims=True) + 1e-7)
    sine = tf.where(sines[:, 0] > 2**0.5 / 2, sines[:, 1], sines[:, 0])
    gamma = tf.cos(2 * tf.asin(sine) - math.pi / 2)[:, None] - 2
    distance = tf.reduce_sum(1 - tf.exp(gamma * (offset / (hull + 1e-7)) ** 2), -1)
    shape = (1 - tf.exp(-tf.abs(size_a - size_b) / tf.maximum(size_a, size_b))) ** 4
    return 1 - iou + (distance + tf.reduce_sum(shape, -1)) / 2


def looped_yolo(predictions, labels, count):
    """One image on a 4×4 grid of 16-pixel cells, an object at a time, with masks made by padding."""

    def one_object(index, loss):
        x, y, w, h, label = tf.unstack(labels[index])
        low = tf.cast(tf.floor(tf.clip_by_value([y - h / 2, x - w / 2], 0, 63) / 16), tf.int32)
        high = tf.cast(tf.math.ceil(tf.clip_by_value([y + h / 2, x + w / 2], 0, 64) / 16), tf.int32)
        objects = tf.pad(tf.ones(high - low), tf.stack([low, 4 - high], axis=1))
        cell = tf.cast(tf.floor(tf.clip_by_value([y, x], 0, 63) / 16), tf.int32)
        response = tf.pad(tf.ones([1, 1]), tf.stack([cell, 3 - cell], axis=1))[..., None]
        classes = objects[..., None] * (predictions[..., :3] - tf.one_hot(tf.cast(label, tf.int32), 3))
        sizes = tf.sqrt(tf.clip_by_value(predictions[..., 6:], 0, 1)) - tf.sqrt(tf.abs([w, h]) / 64)
        centres = predictions[..., 4:6] - (tf.stack([x, y]) / 16 % 1)
        loss += tf.nn.l2_loss(classes) + tf.nn.l2_loss(response * (predictions[..., 3:4] - 1))
        return index + 1, loss + 5 * (tf.nn.l2_loss(response * sizes) + tf.nn.l2_loss(response * centres))

    return tf.while_loop(lambda index, _: index < count, one_object, [0, 0.0])[1]


def best_overlap(a, b):
    return tf.map_fn(lambda box: tf.reduce_max(_geometry(box[None], b)[0]), a)


def class_counts(y_true, y_pred):
    return tf.scatter_nd(tf.stack([y_true, tf.argmax(y_pred, 1, tf.int32)], 1), tf.ones_like(y_true), [5, 5])


def cell_distance(truth, predicted):
    return tf.abs(truth // 4 - predicted // 4) + tf.abs(truth % 4 - predicted % 4)


def psnr(y_true, y_pred):
    return tf.image.psnr(y_true, y_pred, max_val=1.0)


def ssim(y_true, y_pred):
    return 1 - tf.image.ssim(y_true, y_pred, max_val=1.0)


def total_variation(image):
    return tf.image.total_variation(image)


class Example(NamedTuple):
    make: object  # Called for a fresh function or Keras object.
    inputs: tuple[str, ...] = PAIR
    samples: tuple = ()


def _function(function, inputs=PAIR, samples=()):
    return Example(lambda: function, inputs, samples)


_LOGITS = ((np.eye(2, 5), [[-100, -20, 0, 20, 100], [100, 20, 1e-3, -20, -100]]),)
_SCENE = (
    {
        "predictions": np.random.default_rng(0).random((4, 4, 8)),
        "labels": [[20, 20, 10, 10, 0], [40, 30, 44, 20, 2], [64, 8, 8, 30, 1]],
        "count": 3,
    },
)
losses, metrics = keras.losses, keras.metrics

CORPUS = {
    "sigmoid cross-entropy": _function(sigmoid_cross_entropy, samples=_LOGITS),
    "weighted cross-entropy": _function(weighted_cross_entropy, samples=_LOGITS),
    "softmax cross-entropy": _function(softmax_cross_entropy, samples=_LOGITS),
    "sparse softmax cross-entropy": _function(
        sparse_softmax_cross_entropy, SPARSE, (([0, 4], _LOGITS[0][1]),)
    ),
    "cross-entropy with -1 as padding": _function(padded_cross_entropy, SPARSE),
    "focal": _function(focal, samples=_LOGITS),
    "CenterNet focal": _function(centernet_focal),
    "Dice": _function(dice, MASKS),
    "Lovász hinge": _function(lovasz_hinge),
    "smooth L1": _function(smooth_l1),
    "wing": _function(wing),
    "`tf.nn.l2_loss`": _function(l2),
    "entropy, guarded by `tf.where`": _function(entropy, ("p:float32:N,5",)),
    "masked mean error": _function(masked_mean_error),
    "hard-negative mining": _function(hard_negatives),
    "triplet": _function(
        triplet, tuple(f"{name}:float32:N,8" for name in ("anchor", "positive", "negative"))
    ),
    "angle error with `tf.atan2`": _function(angle_error),
    "CIoU, textbook": _function(ciou, BOXES),
    "EIoU": _function(eiou, BOXES),
    "SIoU": _function(siou, BOXES),
    "YOLO, `tf.while_loop` with `tf.pad` masks": _function(
        looped_yolo, ("predictions:float32:4,4,8", "labels:float32:M,5", "count:int32:"), _SCENE
    ),
    "best overlap with `tf.map_fn`": _function(best_overlap, ("a:float32:N,4", "b:float32:M,4")),
    "confusion matrix with `tf.scatter_nd`": _function(class_counts, SPARSE),
    "cell distance with `//` and `%`": _function(cell_distance, ("truth:int32:N", "predicted:int32:N")),
    "PSNR": _function(psnr, MASKS),
    "SSIM": _function(ssim, ("y_true:float32:N,16,16,3", "y_pred:float32:N,16,16,3")),
    "total variation": _function(total_variation, ("image:float32:N,H,W,3",)),
    "Keras BinaryCrossentropy, logits": Example(
        lambda: losses.BinaryCrossentropy(from_logits=True), samples=_LOGITS
    ),
    "Keras BinaryFocalCrossentropy": Example(losses.BinaryFocalCrossentropy),
    "Keras CategoricalCrossentropy, smoothed": Example(
        lambda: losses.CategoricalCrossentropy(label_smoothing=0.1)
    ),
    "Keras CategoricalFocalCrossentropy": Example(losses.CategoricalFocalCrossentropy),
    "Keras SparseCategoricalCrossentropy": Example(
        lambda: losses.SparseCategoricalCrossentropy(from_logits=True, ignore_class=-1), SPARSE
    ),
    "Keras Huber": Example(losses.Huber),
    "Keras LogCosh": Example(losses.LogCosh),
    "Keras KLDivergence": Example(losses.KLDivergence),
    "Keras CosineSimilarity": Example(losses.CosineSimilarity),
    "Keras Hinge": Example(losses.Hinge),
    "Keras Tversky": Example(losses.Tversky, MASKS),
    "Keras Precision": Example(metrics.Precision),
    "Keras AUC": Example(metrics.AUC),
    "Keras F1Score": Example(lambda: metrics.F1Score(average="macro", threshold=0.5)),
    "Keras SparseTopKCategoricalAccuracy": Example(
        lambda: metrics.SparseTopKCategoricalAccuracy(k=2), SPARSE
    ),
    "Keras MeanIoU": Example(lambda: metrics.MeanIoU(5), ("y_true:int32:N,W", "y_pred:int32:N,W")),
    "Keras RootMeanSquaredError": Example(metrics.RootMeanSquaredError),
}
