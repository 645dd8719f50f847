"""The pieces from which a robot's description builds its observation."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from fuze_edge.graph import Floats
from fuze_edge.toml_tables import Table
from fuze_sim.physics.body import Body


class Term(NamedTuple):
    names: list[str]
    read: Callable[[], Floats]


def _numbered(stem: str, count: int) -> list[str]:
    return [f"{stem}_{i}" for i in range(count)]


def _by_joint(stem: str, body: Body) -> list[str]:
    return [f"{joint}_{stem}" for joint in body.joint_names]


def _sensor(table: Table, body: Body) -> Term:
    sensor = body.data.sensor(body.find("sensor", table.text("name"), table))
    values: Floats = sensor.data
    return Term(_numbered(sensor.name, values.size), lambda: values)


def _gravity(table: Table, body: Body) -> Term:
    if "site" in table:
        rotation = body.data.site_xmat[body.find("site", table.text("site"), table)]
    else:
        rotation = body.data.xmat[body.trunk]
    return Term(_numbered("gravity", 3), lambda: -rotation[6:])


def _joint_positions(_: Table, body: Body) -> Term:
    # An encoder that is off misleads the policy just as it misleads the servo.
    positions, zero = body.data.qpos, body.home + body.miscalibration
    return Term(_by_joint("position", body), lambda: positions[body.position_slots] - zero)


def _joint_velocities(_: Table, body: Body) -> Term:
    velocities = body.data.qvel
    return Term(_by_joint("velocity", body), lambda: velocities[body.velocity_slots])


def _last_action(_: Table, body: Body) -> Term:
    return Term(_by_joint("last_action", body), lambda: body.last_action)


def _command(table: Table, body: Body) -> Term:
    if not body.command.size:
        table.refuse("a command term needs `command = [...]` at the top of the file")
    return Term(_numbered("command", body.command.size), lambda: body.command)


def _phase(wave: np.ufunc) -> Callable[[Table, Body], Term]:
    def build(table: Table, body: Body) -> Term:
        frequency = table.number("frequency")
        offsets = np.array(table.numbers("offsets", default=0.0))
        return Term(
            _numbered(f"phase_{wave.__name__}", offsets.size),
            lambda: wave(2 * np.pi * (frequency * body.data.time + offsets)),
        )

    return build


def _constant(table: Table, _: Body) -> Term:
    values = np.array(table.numbers("values"))
    return Term(_numbered("constant", values.size), lambda: values)


# Each term's builder, and the keys it takes besides `term` and `scale`.
_TERMS: dict[str, tuple[Callable[[Table, Body], Term], list[str]]] = {
    "sensor": (_sensor, ["name"]),
    "gravity": (_gravity, ["site"]),
    "joint_positions": (_joint_positions, []),
    "joint_velocities": (_joint_velocities, []),
    "last_action": (_last_action, []),
    "command": (_command, []),
    "phase_cos": (_phase(np.cos), ["frequency", "offsets"]),
    "phase_sin": (_phase(np.sin), ["frequency", "offsets"]),
    "constant": (_constant, ["values"]),
}


def build_observation(description: Table, body: Body) -> Term:
    """All the description's terms, scaled and laid end to end."""
    terms: list[Term] = []
    scales: list[float] = []
    for table in description.tables("observation"):
        build, keys = _TERMS[table.choice("term", _TERMS)]
        table.allow("term", "scale", *keys)
        terms.append(build(table, body))
        scales += table.numbers("scale", len(terms[-1].names), 1.0)
    if not scales:
        description.refuse("'observation' is missing: list the terms that the policy reads")
    scale = np.array(scales)
    return Term(
        [name for term in terms for name in term.names],
        lambda: np.concatenate([term.read() for term in terms]) * scale,
    )
