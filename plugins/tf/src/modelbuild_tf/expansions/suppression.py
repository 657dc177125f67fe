"""Soft non-max suppression, as a loop that chooses the best box and lowers the scores of its neighbours."""

from __future__ import annotations

from typing import Any

import tensorflow as tf

from modelbuild_tf.graph.splicing import Expansion, NotApplicable, static

_GONE = tf.float32.min


def _loop(attrs: Any, boxes: tf.Tensor, scores: Any, most: Any, _: Any, least: Any, sigma: Any) -> list[Any]:
    if static(sigma) <= 0:
        raise NotApplicable
    first, second = tf.split(boxes, 2, 1)
    low, high = tf.minimum(first, second), tf.maximum(first, second)
    areas = tf.reduce_prod(high - low, 1)
    places, slots = tf.range(tf.shape(boxes)[0]), tf.range(most)

    def overlaps(best: tf.Tensor) -> tf.Tensor:
        sides = tf.minimum(high, tf.gather(high, best)) - tf.maximum(low, tf.gather(low, best))
        shared = tf.reduce_prod(tf.maximum(sides, 0.0), 1)
        return tf.math.divide_no_nan(shared, areas + tf.gather(areas, best) - shared)

    # TensorFlow updates a box's rank only once it is the best, which shows when a negative score rises.
    def step(count: tf.Tensor, ranks: tf.Tensor, fresh: tf.Tensor, chosen: tf.Tensor, kept: tf.Tensor) -> Any:
        best = tf.argmax(ranks, output_type=tf.int32)
        score, is_best = tf.gather(fresh, best), tf.equal(places, best)
        is_due = tf.equal(score, tf.gather(ranks, best))
        fresh *= tf.exp(overlaps(best) ** 2 * tf.where(is_due, -0.5 / static(sigma), 0.0))
        ranks = tf.where(is_best, tf.where(is_due, _GONE, score), tf.minimum(ranks, fresh))
        slot = tf.equal(slots, count) & is_due
        count += tf.cast(is_due, tf.int32)
        return count, ranks, fresh, tf.where(slot, best, chosen), tf.where(slot, score, kept)

    def goes_on(count: tf.Tensor, ranks: tf.Tensor, *_: Any) -> tf.Tensor:
        return (count < most) & (tf.reduce_max(ranks) > tf.maximum(least, _GONE))

    start = (0, scores, scores, tf.zeros_like(slots), tf.zeros_like(slots, tf.float32))
    count, _, _, chosen, kept = tf.while_loop(goes_on, step, start)
    return (
        [chosen, kept, count] if attrs["pad_to_max_output_size"].b else [chosen[:count], kept[:count], count]
    )


EXPANSIONS: dict[str, Expansion] = {"NonMaxSuppressionV5": _loop}
