"""What the default rule holds beyond the weights, in floats."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

from fuze_edge._core import ffi, lib
from fuze_edge.graph import Input
from fuze_edge.native import CData
from fuze_edge.parameters import get_op
from fuze_edge.rules.retain import ABLATIONS

if TYPE_CHECKING:
    from fuze_edge.policy import Policy

PARTS = ABLATIONS

Floats = NDArray[np.float64]


@dataclass(frozen=True)
class Routing:
    """Which module acts on a raw observation. `scores` is the definition."""

    projection: Floats
    """Observation channels by router axes."""
    offset: Floats
    limit: float
    base: float
    weights: Floats
    means: Floats
    whitening: Floats

    def scores(self, obs: Floats) -> Floats:
        """A score for each module, along the last axis. The lowest acts; the first, on a tie."""
        point = np.clip(obs @ self.projection + self.offset, -self.limit, self.limit)
        whitened = np.einsum("mij,...mj->...mi", self.whitening, point[..., None, :] - self.means)
        scores: Floats = self.weights * (self.base + np.square(whitened).sum(axis=-1))
        return scores


def routing(policy: "Policy") -> Routing | None:
    """None where there is one module, and so nothing to choose."""
    info, handle = policy.info, policy.handle
    if info.modules == 1:
        return None
    size = lib.fuze_router_size(handle)
    axes = np.empty(info.observations, np.uint32)
    factors, offset = _empty(info.observations), _empty(size)
    lib.fuze_router_projection(
        handle, ffi.from_buffer("uint32_t[]", axes), _floats(factors), _floats(offset)
    )
    weights, means = _empty(info.modules, 1), _empty(info.modules, size)
    whitening = _empty(info.modules, size, size)
    for module, territory in enumerate(zip(weights, means, whitening, strict=True)):
        lib.fuze_router_territory(handle, module, *map(_floats, territory))

    normaliser = get_op(handle, 0, 0, {})
    assert isinstance(normaliser, Input)
    projection = np.zeros((info.observations, size))
    projection[np.arange(info.observations), axes] = factors * normaliser.scale
    return Routing(
        projection=projection,
        offset=offset - normaliser.mean @ projection,
        limit=float(lib.FUZE_ROUTER_REACH),
        base=float(lib.FUZE_ROUTER_BASE),
        weights=weights[:, 0].astype(np.float64),
        means=means.astype(np.float64),
        whitening=whitening.astype(np.float64),
    )


def input_gains(policy: "Policy", module: int) -> Floats:
    """The factor that a module puts on each channel. `Policy.graph` includes it."""
    info = policy.info
    gains = np.ones(info.observations, np.float32)
    if info.rule == "retain":
        lib.fuze_retain_input_gains(policy.handle, range(info.modules)[module], _floats(gains))
    return gains.astype(np.float64)


def lessons_by_module(policy: "Policy") -> list[int]:
    """How many targets each module has learned from."""
    info = policy.info
    if info.rule != "retain":
        return [info.lessons]
    return [lib.fuze_retain_lessons(policy.handle, module) for module in range(info.modules)]


def input_memories(policy: "Policy") -> list[Floats]:
    """Each learning layer's P. An eigenvalue near 1 is a free direction, and near 0 a used one."""
    handle = policy.handle
    switched_off = lib.fuze_build_settings(handle).rule_words[0]
    if policy.rule != "retain" or switched_off & lib.FUZE_RETAIN_NO_MEMORY:
        return []
    memories = []
    for learner, op in enumerate(policy.plan.learning_ops):
        size = lib.fuze_build_size(handle, lib.fuze_build_op(handle, op).source) + 1
        matrix = _empty(size, size)
        lib.fuze_retain_memory(handle, learner, _floats(matrix))
        memories.append(matrix.astype(np.float64))
    return memories


def _empty(*shape: int) -> NDArray[np.float32]:
    return np.empty(shape, np.float32)


def _floats(array: NDArray[np.float32]) -> CData:
    return ffi.from_buffer("float[]", array)
