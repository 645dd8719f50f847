"""The published per-synapse gate."""

from dataclasses import dataclass

from fuze_edge.blueprint import Choice
from fuze_edge.errors import FuzeError
from fuze_edge.planning import Request, most_layers_that_fit

ABLATIONS: tuple[str, ...] = ()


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


def plan(request: Request) -> tuple[Choice, str]:
    return most_layers_that_fit(request, GateConstants().words())
