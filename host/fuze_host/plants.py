"""Simulated robots, and episodes in which a device drives them."""

import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING, Protocol

import numpy as np
from numpy.typing import ArrayLike, NDArray

from fuze_edge.errors import FuzeError
from fuze_host.errors import DeviceFault
from fuze_host.teachers import Teacher
from fuze_sim import TICK, Corridor, Outcome, Start, check_fit, exam_starts, is_kept

if TYPE_CHECKING:
    from fuze_sim.physics import Robot as Body

Vector = NDArray[np.float32]
PASSED = "passed"
PHYSICS_EPISODE_SECONDS = 20.0
_TICKS_OF_EXPERIENCE = 2000
_MOST_EPISODES_OF_EXPERIENCE = 500


class Driver(Protocol):
    """A Robot, or something that stands in front of one."""

    def reset(self) -> None: ...

    def step(
        self, obs: ArrayLike, target: ArrayLike | None, mask: ArrayLike | None, *, frozen: bool
    ) -> Vector: ...


class Plant(Protocol):
    name: str
    rate_hz: float

    def check_fit(self, observations: int, actions: int, name: str) -> None: ...

    def reset(self) -> Vector: ...

    def step(self, action: Vector) -> tuple[Vector, str | None]:
        """The next observation and, once the episode is over, how it ended."""

    @property
    def distance(self) -> float: ...


class CorridorPlant:
    """Each episode is on a new layout, or on the next of `starts`."""

    rate_hz = 1 / TICK
    check_fit = staticmethod(check_fit)

    def __init__(self, skill: str, seed: int = 0, starts: Iterator[Start] | None = None) -> None:
        self.name = skill
        self._corridor = Corridor(skill, seed)
        self._starts = starts

    def reset(self) -> Vector:
        return self._corridor.reset(next(self._starts) if self._starts else None)

    def step(self, action: Vector) -> tuple[Vector, str | None]:
        observation, outcome = self._corridor.step(action)
        return observation, None if outcome is Outcome.RUNNING else outcome.name.lower()

    @property
    def distance(self) -> float:
        return float(self._corridor.body.x)


class PhysicsPlant:
    """An episode passes if the robot does not fall."""

    def __init__(self, body: "Body", seed: int = 0) -> None:
        self.name, self.rate_hz = body.name, body.rate
        self._body, self._next_seed = body, seed
        self._ticks_left = 0

    def check_fit(self, observations: int, actions: int, name: str) -> None:
        body = self._body
        if (observations, actions) != (body.observations, body.actions):
            raise FuzeError(
                f"{name} does not fit the robot {body.name}: it takes {observations} observations "
                f"and gives {actions} actions, and the robot has {body.observations} and "
                f"{body.actions}. Check the observation terms in the robot's file"
            )

    def reset(self) -> Vector:
        self._ticks_left = round(PHYSICS_EPISODE_SECONDS * self.rate_hz)
        self._next_seed += 1
        return self._body.reset(self._next_seed - 1)

    def step(self, action: Vector) -> tuple[Vector, str | None]:
        observation = self._body.step(action)
        self._ticks_left -= 1
        return (
            observation,
            "fall" if self._body.fallen else None if self._ticks_left > 0 else PASSED,
        )

    @property
    def distance(self) -> float:
        return self._body.distance


@dataclass(frozen=True)
class Episode:
    outcome: str
    ticks: int
    distance: float

    @property
    def passed(self) -> bool:
        return self.outcome == PASSED


class Pace:
    """Holds a loop to a rate. After a stall it carries on, and does not rush to catch up."""

    def __init__(self, rate_hz: float) -> None:
        self._period = 1 / rate_hz
        self._due = 0.0

    def __call__(self) -> None:
        now = time.monotonic()
        if now < self._due:
            time.sleep(self._due - now)
        self._due = (self._due if now < self._due else now) + self._period


def run_episode(
    driver: Driver,
    plant: Plant,
    teacher: Teacher | None = None,
    frozen: bool = False,
    before_tick: Callable[[], None] = lambda: None,
) -> Episode:
    observation, outcome, ticks = plant.reset(), None, 0
    driver.reset()
    if teacher:
        teacher.reset()
    while outcome is None:
        before_tick()
        target, mask = teacher.advise(observation) if teacher else (None, None)
        try:
            action = driver.step(observation, target, mask, frozen=frozen)
        except DeviceFault:
            return Episode("fault", ticks, plant.distance)
        observation, outcome = plant.step(teacher.mix(action) if teacher else action)
        ticks += 1
    return Episode(outcome, ticks, plant.distance)


def gain_experience(
    driver: Driver,
    plants: list[Plant],
    still_needed: Callable[[], int],
    before_tick: Callable[[], None] = lambda: None,
) -> int:
    """Runs a policy alone until it takes targets, and gives the ticks that took.

    It can keep only what it has seen, so it sees more than the least that it would accept.
    """
    ticks = 0
    for _ in range(_MOST_EPISODES_OF_EXPERIENCE):
        ticks += sum(run_episode(driver, plant, None, False, before_tick).ticks for plant in plants)
        if ticks >= _TICKS_OF_EXPERIENCE * len(plants) and not still_needed():
            return ticks
    raise FuzeError(
        "the policy does not run for long enough to see its old skills: check its envelope, or "
        "start it with --allow-forgetting"
    )


@dataclass(frozen=True)
class Grade:
    passes: int
    starts: int
    kept: bool

    def __str__(self) -> str:
        return f"{self.passes}/{self.starts}"


def examine_skill(
    driver: Driver, skill: str, before_tick: Callable[[], None] = lambda: None
) -> Grade:
    """The corridor's exam, in frozen steps."""
    starts = exam_starts(skill)
    plant = CorridorPlant(skill, starts=iter(starts))
    passed = [run_episode(driver, plant, None, True, before_tick).passed for _ in starts]
    return Grade(sum(passed), len(passed), is_kept(passed))
