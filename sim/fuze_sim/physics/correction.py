"""The Go1 correction: can a learner take a correction to one gait and leave another alone?

The learner first acts on backward, sideways and turning commands. It is then taught a forward
walk whose targets are the original policy's actions, moved before the final tanh on four joints.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Protocol

import numpy as np
from numpy.typing import ArrayLike, NDArray

from fuze_sim.physics.robot import Robot, walk

Rows = NDArray[np.float32]

FORWARD, BACKWARD = (1.0, 0.0, 0.0), (-0.8, 0.0, 0.0)
OTHER_GAITS = [
    *(BACKWARD, (0.0, 0.6, 0.0), (0.0, 0.0, 1.0)),
    *((-0.5, 0.0, 0.0), (0.0, -0.6, 0.0), (0.0, 0.0, -1.0)),
]
MOVED_OUTPUTS = [1, 4, 7, 10]
SHIFT = 0.2
PHASE_SECONDS = 60
TEST_SECONDS = 20


class Learner(Protocol):
    def step(self, observation: Rows, target: Rows | None = None, /) -> ArrayLike: ...

    def predict(self, observation: Rows, /) -> ArrayLike: ...


@dataclass(frozen=True)
class Recording:
    """The original policy's walks. Record once, and score any number of learners on them."""

    robot: Robot
    seed: int
    experience: Rows
    lesson_observations: Rows
    lesson_targets: Rows
    forward_observations: Rows
    forward_actions: Rows
    backward_observations: Rows
    backward_actions: Rows
    backward_distance: float


@dataclass(frozen=True)
class Score:
    """`error_left` and `drift` are RMS errors, as shares of the error before learning."""

    error_left: float
    drift: float
    backward_distance: float
    backward_distance_before: float
    fell: bool


def _before_tanh(actions: ArrayLike) -> NDArray[np.float64]:
    return np.arctanh(np.clip(np.asarray(actions, dtype=np.float64), -1 + 1e-6, 1 - 1e-6))


def corrected(actions: Rows) -> Rows:
    moved = _before_tanh(actions)
    moved[..., MOVED_OUTPUTS] += SHIFT
    return np.tanh(moved).astype(np.float32)


def record(robot: Robot, original: Callable[[Rows], ArrayLike], seed: int = 0) -> Recording:
    start = 100 * seed
    experience = [
        walk(robot, original, PHASE_SECONDS / len(OTHER_GAITS), command, start + i).observations
        for i, command in enumerate(OTHER_GAITS)
    ]
    lesson = walk(robot, original, PHASE_SECONDS, FORWARD, start + 10)
    forward = walk(robot, original, TEST_SECONDS, FORWARD, start + 11)
    backward = walk(robot, original, TEST_SECONDS, BACKWARD, start + 12)
    return Recording(
        robot,
        start + 12,
        np.concatenate(experience),
        lesson.observations,
        corrected(lesson.actions),
        forward.observations,
        forward.actions,
        backward.observations,
        backward.actions,
        backward.distance,
    )


def score(learner: Learner, recording: Recording, before_tanh: bool = False) -> Score:
    """Teaches `learner`, a fresh copy of the original, and measures it with learning paused."""
    for observation in recording.experience:
        learner.step(observation)
    for lesson in zip(recording.lesson_observations, recording.lesson_targets, strict=True):
        learner.step(*lesson)

    def gap(actions: ArrayLike, wanted: Rows) -> float:
        view = _before_tanh if before_tanh else np.asarray
        return float(np.sqrt(np.mean(np.square(view(actions) - view(wanted)))))

    targets = corrected(recording.forward_actions)
    before = gap(recording.forward_actions, targets)
    forward = np.array([learner.predict(row) for row in recording.forward_observations])
    backward = np.array([learner.predict(row) for row in recording.backward_observations])
    retried = walk(recording.robot, learner.predict, TEST_SECONDS, BACKWARD, recording.seed)
    return Score(
        error_left=gap(forward, targets) / before,
        drift=gap(backward, recording.backward_actions) / before,
        backward_distance=retried.distance,
        backward_distance_before=recording.backward_distance,
        fell=retried.fallen,
    )
