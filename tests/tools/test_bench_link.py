import json
import subprocess
import sys
from pathlib import Path

SCRIPT = Path(__file__).parents[2] / "tools/bench_link.py"


def test_every_arm_is_timed_and_every_device_learns_on_each_tick():
    command = [sys.executable, SCRIPT, "--shape", "S", "--blocks", "1", "--rate", "5000", "--json"]
    done = subprocess.run(command, capture_output=True, text=True, timeout=120)
    assert done.returncode == 0, done.stderr
    peer, *devices = json.loads(done.stdout).values()
    assert peer["median_speedup"] == 1
    assert [row["targets_taken"] for row in devices] == [270] * 3
    assert all(0 < row["median_us"] <= row["p99_us"] for row in devices)
