"""Runs a policy over logged rows, with recurrent state as it was on the robot."""

import itertools
from collections.abc import Iterator
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

from fuze_host.logs.rows import Rows

if TYPE_CHECKING:
    from fuze_edge.policy import Policy


def act(policy: "Policy", rows: Rows) -> NDArray[np.float32]:
    """The actions on consecutive rows. Recurrent state moves on; nothing is learned."""
    if not policy.info.recurrent:
        return np.asarray(policy.predict(rows.observations))
    actions = np.empty_like(rows.targets)
    frozen, policy.frozen = policy.frozen, True
    try:
        for index, (observation, start) in enumerate(
            zip(rows.observations, rows.starts, strict=True)
        ):
            if start:
                policy.reset()
            actions[index] = policy.step(observation)
    finally:
        policy.frozen = frozen
    return actions


def chosen_runs(policy: "Policy", rows: Rows, chosen: NDArray[np.bool_]) -> Iterator[Rows]:
    """The chosen rows, for the caller to put through `policy` before it asks for more.

    A recurrent policy acts on the rows between, and is reset at each episode's start.
    """
    if not policy.info.recurrent:
        if chosen.any():
            yield rows.pick(chosen)
        return
    cuts = np.flatnonzero(rows.starts[1:] | (chosen[1:] != chosen[:-1])) + 1
    for start, stop in itertools.pairwise([0, *cuts, len(chosen)]):
        run = rows.pick(slice(start, stop))
        if not chosen[start]:
            act(policy, run)
            continue
        if run.starts[0]:
            policy.reset()
        yield run
