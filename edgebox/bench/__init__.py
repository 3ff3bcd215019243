"""Latency of any ONNX model: loading apart from steady state, providers in turn, noise accounted for."""

from edgebox.bench.baseline import Baseline
from edgebox.bench.results import Benchmark, Change, Measurement, OperatorTime, Skipped
from edgebox.bench.run import Setup, benchmark
from edgebox.bench.workloads import Workload, plan_workloads

__all__ = [
    "Baseline",
    "Benchmark",
    "Change",
    "Measurement",
    "OperatorTime",
    "Setup",
    "Skipped",
    "Workload",
    "benchmark",
    "plan_workloads",
]
