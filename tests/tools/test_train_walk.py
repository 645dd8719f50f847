import subprocess
import sys
from pathlib import Path

import onnxruntime

from fuze_sim import examine

SCRIPT = Path(__file__).parents[2] / "tools" / "train_walk.py"


def test_trains_a_policy_that_walks(tmp_path):
    out = tmp_path / "walk.onnx"
    subprocess.run([sys.executable, SCRIPT, out, "--demonstrations", "10"], check=True)
    session = onnxruntime.InferenceSession(out)
    assert examine(lambda obs: session.run(None, {"obs": obs})[0], ["walk"]).passes["walk"] == 5
