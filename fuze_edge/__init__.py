"""Run an ONNX control policy on a fixed-point core, and teach it there without forgetting."""

from fuze_edge.errors import FuzeError
from fuze_edge.gate import Gate
from fuze_edge.policy import Policy

__all__ = ["FuzeError", "Gate", "Policy"]
