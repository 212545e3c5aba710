"""TensorFlow's operations through its Python package: eagerly, or into the graph that is being traced."""

from typing import Any

import numpy as np
import tensorflow as tf


def run_operation(name: str, /, **arguments: Any) -> Any:
    outputs = getattr(tf.raw_ops, name)(**{key: _converted(value) for key, value in arguments.items()})
    flat = tf.nest.flatten(outputs)
    return flat[0] if len(flat) == 1 else flat


def _converted(value: Any) -> Any:
    """TensorFlow would guess the dtype of an empty array or of a scalar anew."""
    if isinstance(value, np.ndarray | np.generic):
        return tf.constant(value, tf.string if value.dtype == object else value.dtype)
    return list(map(_converted, value)) if isinstance(value, list) else value
