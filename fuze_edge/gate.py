"""The published Fuze gate, on the core's kernel, for any learner's gradients."""

import functools
import math
import numbers
from dataclasses import dataclass, fields
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from fuze_edge._core import ffi, lib
from fuze_edge.arrays import Float32s, as_numbers
from fuze_edge.errors import FuzeError

_SURPRISE_UNIT, _PERMISSION_UNIT = 2**12, 2**15
# The scale must move far more slowly than a synapse's own average, or it would hide surprises.
_SCALE_HORIZON = 50

_kernel = functools.cache(lib.fuze_gate_kernel)


@dataclass(frozen=True)
class GateConstants:
    """Named as published, with the defaults of the authors' library."""

    tau_s: float = 20
    tau_c: float = 150
    alpha_c: float = 1
    beta_c: float = 1.5
    c_max: float = 1
    g_theta: float = 4

    def words(self) -> tuple[int, ...]:
        """The fields of the core's fuze_gate_rates_t."""
        if not (
            2 < self.tau_s <= 10_000
            and 0 < self.tau_c <= 10_000
            and 0 <= self.alpha_c < self.tau_c / 2
            and 0 <= self.beta_c < self.tau_c / 8
            and 0 <= self.c_max <= 1
            and 0 < self.g_theta < 16
        ):
            raise FuzeError(
                f"{self} is outside what 16 bits hold: it takes 2 < tau_s <= 10000, "
                "tau_c <= 10000, 0 <= alpha_c < tau_c / 2, 0 <= beta_c < tau_c / 8, "
                "0 <= c_max <= 1 and 0 < g_theta < 16"
            )
        signed = (
            2**16 / self.tau_s,
            2**16 * self.alpha_c / self.tau_c,
            2**18 * self.beta_c / self.tau_c,
            2**15 * self.c_max,
        )
        return (*(min(round(x), 2**15 - 1) for x in signed), int(2**12 * self.g_theta))


class Gate:
    """Gives each element of a gradient its own permission to change, from 0 to 1.

        gate = Gate()
        weights -= rate * gate(gradient)

    A gate serves one tensor, whose shape it takes from the first gradient. Gradients are measured
    in units of `scale`: 1 is the gate as published, and None follows their own typical size, so
    that the permissions do not depend on the loss's units. `constants` are `GateConstants`.
    """

    def __init__(self, scale: float | None = None, **constants: float) -> None:
        names = [field.name for field in fields(GateConstants)]
        for name, value in constants.items():
            if name not in names:
                raise FuzeError(f"the gate has no constant {name!r}: it has {', '.join(names)}")
            if not isinstance(value, numbers.Real):
                raise FuzeError(f"the gate's {name} is {value!r}: give a number")
        if scale is not None and not (isinstance(scale, numbers.Real) and 0 < scale < math.inf):
            raise FuzeError(f"the scale is {scale!r}: give a positive number, or None")
        self._rates = GateConstants(**constants).words()
        self._horizon = 0.0 if scale else _SCALE_HORIZON * GateConstants(**constants).tau_s
        self._log_scale = math.log(scale or 1)
        self._steps = self._sizes_seen = 0
        self._shape: tuple[int, ...] = (0,)
        self._state = np.zeros((3, 0), np.int16)

    def __call__(self, gradient: ArrayLike) -> NDArray[np.floating[Any]]:
        """Advances the gate, and returns the gradient times its permission."""
        values = as_numbers(gradient, "gradient")
        gated = values * self.permission(values)
        return np.asarray(gated, values.dtype if values.dtype.kind == "f" else None)

    def permission(self, gradient: ArrayLike) -> Float32s:
        """Advances the gate, and returns theta, to multiply an optimiser's own step by."""
        values = as_numbers(gradient, "gradient")
        if self._steps and values.shape != self._shape:
            raise FuzeError(
                f"the gradient has shape {values.shape}, but this gate's first had shape "
                f"{self._shape}: give each tensor a Gate of its own"
            )
        sizes = np.abs(values.ravel(), dtype=np.float64)
        with np.errstate(over="ignore"):
            total = float(sizes.sum())
        if not math.isfinite(total):
            raise FuzeError("the gradient holds NaN or infinity: the learner has diverged")
        if not self._steps:
            self._shape, groups = values.shape, math.ceil(values.size / lib.FUZE_GATE_GROUP)
            self._state = np.zeros((3, groups * lib.FUZE_GATE_GROUP), np.int16)
        if self._horizon and total:
            # A geometric mean, which one wild gradient hardly moves.
            self._sizes_seen += 1
            log_size = math.log(total) - math.log(sizes.size)
            self._log_scale += (log_size - self._log_scale) / min(self._sizes_seen, self._horizon)
        return self._advance(sizes)

    def _advance(self, sizes: NDArray[np.float64]) -> Float32s:
        with np.errstate(over="ignore"):
            sizes /= self.scale
            sizes *= _SURPRISE_UNIT
        surprise = np.zeros(self._state.shape[1], np.int16)
        surprise[: sizes.size] = np.rint(np.minimum(sizes, 2**15 - 1, out=sizes), out=sizes)
        self._steps += 1
        _kernel()(
            ffi.new("fuze_gate_rates_t *", self._rates),
            ffi.new(
                "fuze_synapses_t *", [ffi.from_buffer("int16_t[]", row) for row in self._state]
            ),
            len(surprise),
            self._steps * 0x9E3779B1 >> 16 & 0xFFFF,
            ffi.from_buffer("int16_t[]", surprise),
        )
        return self._as_floats(surprise)

    def _as_floats(self, row: NDArray[np.int16]) -> Float32s:
        floats = row[: math.prod(self._shape)].astype(np.float32)
        floats /= _PERMISSION_UNIT
        return floats.reshape(self._shape)

    @property
    def scale(self) -> float:
        """The size of gradient that counts as 1. The gate resolves from 1/4096 to 8."""
        return max(math.exp(self._log_scale), math.ulp(0))

    @property
    def reserve(self) -> Float32s:
        """How far each element has consolidated: the published c."""
        return self._as_floats(self._state[0])

    @property
    def memory_bytes(self) -> int:
        return self._state.nbytes
