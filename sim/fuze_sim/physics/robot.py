"""A MuJoCo robot as a plant: actions in, observations out, one control tick at a time."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

import mujoco
import numpy as np
from numpy.typing import ArrayLike, NDArray

from fuze_edge.errors import FuzeError
from fuze_edge.files import PathLike
from fuze_edge.toml_tables import read_toml
from fuze_sim.physics.body import Body
from fuze_sim.physics.terms import build_observation

EXAMPLES = {path.stem: path for path in sorted(Path(__file__).with_name("robots").glob("*.toml"))}
MAX_SUBSTEPS = 10_000
_KEYS = [
    *("model", "keyframe", "rate", "actuators", "home", "action_scale", "kp", "kd"),
    *("start_noise", "command", "observation", "fall", "miscalibration"),
]
_DIVERGED = [
    int(warning)
    for warning in (
        mujoco.mjtWarning.mjWARN_BADQPOS,
        mujoco.mjtWarning.mjWARN_BADQVEL,
        mujoco.mjtWarning.mjWARN_BADQACC,
    )
]


class Robot:
    """`description` is a TOML file or the name of an example; `model` overrides its MJCF path."""

    def __init__(self, description: PathLike, model: PathLike | None = None) -> None:
        example = None if Path(description).is_file() else EXAMPLES.get(str(description).lower())
        path = example or Path(description)
        table = read_toml(path)
        table.allow(*_KEYS)
        self.name = path.stem
        if model is None:
            model = (Path() if example else path.parent) / Path(table.text("model")).expanduser()
        self._body = body = Body(Path(model), table)
        self.action_names = body.joint_names
        self.observation_names, self._observe = build_observation(table, body)
        self.observations, self.actions = len(self.observation_names), len(self.action_names)

        self.rate = table.number("rate")
        timestep = body.model.opt.timestep
        substeps = 1 / (self.rate * timestep) if self.rate > 0 else 0
        self._substeps = round(min(substeps, MAX_SUBSTEPS))
        if self._substeps < 1 or abs(substeps - self._substeps) > 1e-3 * substeps:
            table.refuse(
                f"a tick at rate = {self.rate:g} Hz must last a whole number, from 1 to "
                f"{MAX_SUBSTEPS}, of the model's {timestep:g} s steps"
            )
        self._action_scale = np.array(table.numbers("action_scale", self.actions))
        self._start_noise = abs(table.number("start_noise", 0.05))
        self._gains = None
        if "kp" in table or "kd" in table:
            self._gains = [np.array(table.numbers(gain, self.actions)) for gain in ("kp", "kd")]
        servos = body.model.actuator_biasprm[body.actuators, 1] != 0
        if self._gains and servos.any():
            table.refuse("the model's actuators are position servos already: remove 'kp' and 'kd'")
        if not self._gains and not servos.all():
            table.refuse("the model's actuators are not position servos: give 'kp' and 'kd'")

        fall = table.table("fall")
        fall.allow("height", "tilt")
        self._lowest = fall.number("height", -math.inf, infinite=True)
        if not 0 <= (tilt := fall.number("tilt", 180)) <= 180:
            fall.refuse(f"'tilt' must be from 0 to 180 degrees, not {tilt:g}")
        self._least_upright = math.cos(math.radians(tilt)) - 1e-9
        self.reset()

    @property
    def command(self) -> list[float]:
        return [float(value) for value in self._body.command]

    @command.setter
    def command(self, values: Sequence[float]) -> None:
        self._body.command[:] = self._checked(values, self._body.command.size, "command")

    @property
    def position(self) -> NDArray[np.float64]:
        """Of the trunk, in the world's frame."""
        return np.array(self._body.data.xpos[self._body.trunk])

    @property
    def distance(self) -> float:
        """Metres over the ground, in a straight line from the start."""
        return float(np.linalg.norm((self.position - self._start)[:2]))

    def reset(self, seed: int = 0) -> NDArray[np.float32]:
        body = self._body
        if body.keyframe is None:
            mujoco.mj_resetData(body.model, body.data)
        else:
            mujoco.mj_resetDataKeyframe(body.model, body.data, body.keyframe)
        noise = np.random.default_rng(seed).uniform(-1, 1, self.actions) * self._start_noise
        body.data.qpos[body.position_slots] = body.home + noise
        body.data.time = 0
        body.last_action[:] = 0
        mujoco.mj_forward(body.model, body.data)
        self._start = self.position
        self.fallen = False
        return self._observe().astype(np.float32)

    def step(self, action: ArrayLike) -> NDArray[np.float32]:
        """Holds the action for one tick. Once set, `fallen` stays set until a reset."""
        body, model, data = self._body, self._body.model, self._body.data
        body.last_action[:] = self._checked(action, self.actions, "action")
        goal = body.home + self._action_scale * body.last_action + body.miscalibration
        if self._gains is None:
            data.ctrl[body.actuators] = goal
            mujoco.mj_step(model, data, self._substeps)
        else:
            kp, kd = self._gains
            gear = model.actuator_gear[body.actuators, 0]
            for _ in range(self._substeps):
                error = goal - data.qpos[body.position_slots]
                torque = kp * error - kd * data.qvel[body.velocity_slots]
                data.ctrl[body.actuators] = torque / gear
                mujoco.mj_step(model, data)
        mujoco.mj_forward(model, data)  # mj_step leaves the sensors one physics step behind
        self.fallen |= bool(
            data.xpos[body.trunk, 2] < self._lowest
            or data.xmat[body.trunk, 8] < self._least_upright
            # MuJoCo silently restarts a simulation that blows up, standing upright.
            or data.warning.number[_DIVERGED].any()
        )
        return self._observe().astype(np.float32)

    def _checked(self, values: ArrayLike, size: int, what: str) -> NDArray[np.float64]:
        array = np.asarray(values, dtype=np.float64).ravel()
        if array.size != size:
            raise FuzeError(f"{self.name}'s {what} has {size} numbers, but got {array.size}")
        if not np.isfinite(array).all():
            raise FuzeError(f"{self.name}'s {what} must be finite, but got {array.tolist()}")
        return array


@dataclass(frozen=True)
class Walk:
    observations: NDArray[np.float32]
    actions: NDArray[np.float32]
    distance: float
    fallen: bool


def walk(
    robot: Robot,
    act: Callable[[NDArray[np.float32]], ArrayLike],
    seconds: float,
    command: Sequence[float] | None = None,
    seed: int = 0,
) -> Walk:
    """One closed-loop run from a fresh start, cut short by a fall."""
    if command is not None:
        robot.command = command
    observations, actions = [], []
    observation = robot.reset(seed)
    for _ in range(round(seconds * robot.rate)):
        observations.append(observation)
        actions.append(np.array(act(observation), dtype=np.float32).ravel())
        observation = robot.step(actions[-1])
        if robot.fallen:
            break
    return Walk(np.array(observations), np.array(actions), robot.distance, robot.fallen)
