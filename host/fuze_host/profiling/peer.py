"""`Policy.predict` beside onnxruntime, both called from Python on one thread."""

import tempfile
import time
from array import array
from pathlib import Path

import numpy as np

from fuze_edge.onnx_io import Reference
from fuze_edge.policy import Policy
from fuze_host.profiling.runs import Job, Report, summarise
from fuze_host.profiling.workload import Workload

# They take turns, so that both meet the same noise, in bursts, so that both have warm caches.
_BURST = 64
_WARM_UP = 4


def exported(policy: Policy) -> Reference:
    with tempfile.TemporaryDirectory() as folder:
        policy.to_onnx(path := Path(folder, "policy.onnx"))
        names = policy.notes.get("onnx")
        if not names:
            return Reference.open(path)
        return Reference.open(path, ",".join(names["observations"]), names["action"])


def race(policy: Policy, reference: Reference, workload: Workload, job: Job) -> Report:
    calls = {"predict": policy.predict, "onnxruntime": reference.bound()}
    samples = {name: array("q") for name in calls}
    rows, clock = list(workload.observations), time.perf_counter_ns
    end, done = time.monotonic() + job.seconds, 0
    while not done or (done < job.ticks and time.monotonic() < end):
        count = min(_BURST, job.ticks - done)
        for name, call in calls.items():
            for tick in range(-_WARM_UP, count):
                row = rows[(done + tick) % len(rows)]
                began = clock()
                call(row)
                took = clock() - began
                if tick >= 0:
                    samples[name].append(took)
        done += count
    ours, theirs = (summarise(np.array(samples[name]), 1e3) for name in calls)
    return {"predict": ours, "onnxruntime": theirs, "speedup": theirs["p50"] / ours["p50"]}
