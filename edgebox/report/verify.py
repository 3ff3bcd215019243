"""What `edgebox verify` prints."""

from collections import Counter

from edgebox.report.terminal import print_table, say
from edgebox.verify import Result, all_passed

_FAILURES_SHOWN = 3  # For each model; --json has them all.


def print_results(results: list[Result]) -> None:
    columns = ["model", "provider", "result", "placement", "cases", "max error"]
    print_table(columns, map(_row, results), text_columns=4)
    for result in results:
        if lines := details(result):
            say(f"{result.model} on {result.provider}:")
            for line in lines:
                say(f"  {line}")
    say(summary(results))


def _row(result: Result) -> list[str]:
    return [
        result.model,
        result.provider,
        "FAILED" if result.status == "failed" else result.status,
        str(result.placement or "-"),
        str(result.cases or "-"),
        "-" if result.max_abs_error is None else f"{result.max_abs_error:.1e}",
    ]


def details(result: Result) -> list[str]:
    """What a row leaves unsaid: why it failed, and which nodes went to another provider."""
    lines = [str(failure) for failure in result.failures[:_FAILURES_SHOWN]]
    if (more := len(result.failures) - _FAILURES_SHOWN) > 0:
        lines.append(f"and {more} more")
    if result.tolerance and any(failure.mismatch for failure in result.failures):
        lines.append(f"allowed: {result.tolerance}")
    if result.divergence:
        lines.append(f"first to diverge from the CPU: {result.divergence}")
    if result.cases and result.placement and not result.placement.clean:
        lines.append(f"fallback, allowed: {result.placement.problem}")
    if result.note and result.status in ("passed", "failed"):
        lines.append(result.note)
    return lines


def summary(results: list[Result]) -> str:
    counts = "; ".join(f"{count} {status}" for status, count in Counter(r.status for r in results).items())
    checked = any(result.status != "not applicable" for result in results)
    return counts if checked else f"{counts}, so nothing was checked"


def as_json(results: list[Result]) -> dict[str, object]:
    return {"passed": all_passed(results), "results": list(map(_result_json, results))}


def _result_json(result: Result) -> dict[str, object]:
    placement = result.placement
    return {
        "model": result.model,
        "provider": result.provider,
        "status": result.status,
        "passed": None if result.status == "not applicable" else result.passed,
        "cases": result.cases,
        "max_abs_error": result.max_abs_error,
        "tolerance": result.tolerance,
        "placement": placement.counts if placement else {},
        "fallback_nodes": [node._asdict() for node in placement.fallback_nodes] if placement else [],
        "shape_nodes": [node._asdict() for node in placement.shape_nodes] if placement else [],
        "copies": placement.copies if placement else [],
        "failures": result.failures,
        "divergence": result.divergence,
        "note": result.note,
    }
