"""The published per-synapse gate."""

from fuze_edge.blueprint import Choice
from fuze_edge.gate import GateConstants
from fuze_edge.planning import Request, most_layers_that_fit

ABLATIONS: tuple[str, ...] = ()


def plan(request: Request) -> tuple[Choice, str]:
    return most_layers_that_fit(request, GateConstants().words())
