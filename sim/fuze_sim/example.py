"""The example policy, which can walk the corridor and knows no other skill."""

from pathlib import Path

WALK_POLICY = Path(__file__).with_name("walk.onnx")
