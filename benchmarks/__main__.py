"""`python -m benchmarks [SUITE...] [--quick]`: time edgebox beside its peers."""

import argparse
import multiprocessing
import os
from concurrent.futures import ProcessPoolExecutor

from benchmarks import publish
from benchmarks.suites import SUITES, run_suite


def main() -> None:
    parser = argparse.ArgumentParser(description="A full run of every suite rewrites docs/performance.md.")
    parser.add_argument("suites", nargs="*", metavar="SUITE", help=", ".join(SUITES))
    parser.add_argument("--quick", action="store_true", help="leave out the large sizes")
    options = parser.parse_args()
    if unknown := set(options.suites) - set(SUITES):
        parser.error(f"no suite is called {min(unknown)}")
    os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")
    measured = {}
    for suite in options.suites or SUITES:
        # A process each, so that no suite runs beside another's thread pools and heap.
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
            measured[suite] = process.submit(run_suite, suite, options.quick).result()
        print(publish.table(measured[suite]), end="\n\n", flush=True)
    if not options.suites and not options.quick:
        publish.publish(measured)


if __name__ == "__main__":
    main()
