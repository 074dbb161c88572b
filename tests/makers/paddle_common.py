"""Shared by the makers that run Paddle. Answers are NumPy arrays, which become tensors only to be saved."""

import functools

import ml_dtypes  # noqa: F401  (registers bfloat16 and the float8 types with NumPy)
import numpy as np
import paddle
from cases import random_array, seed

PADDLE = f"paddlepaddle {paddle.__version__}"
RELEASE = paddle.__version__.rsplit(".", 1)[0]
FLEX = hasattr(paddle.distributed, "ShardedWeight")

generator = functools.cache(np.random.default_rng)


def rand(dtype, *shape):
    return random_array(generator(seed()), dtype, *shape)


def as_tensor(array):
    if array.dtype.name.startswith("float8"):
        return paddle.to_tensor(array.astype("float32")).astype(array.dtype.name)
    return paddle.to_tensor(array.view("uint16") if array.dtype.name == "bfloat16" else array)


def as_array(tensor):
    return np.array(tensor).view(str(tensor.dtype).removeprefix("paddle."))
