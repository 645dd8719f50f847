"""Knows that the front left hip is 0.4 rad off, and what the pup should do about it."""

from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from fuze_edge import Policy

HIP, ERROR, ACTION_SCALE = 0, 0.4, 0.5
healthy = Policy.from_onnx(Path(__file__).with_name("pup.onnx"))


def teacher(observation: NDArray[np.float32]) -> NDArray[np.float32]:
    action = healthy.predict(observation)
    action[HIP] -= ERROR / ACTION_SCALE
    return action
