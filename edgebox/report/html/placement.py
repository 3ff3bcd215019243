"""Where ONNX Runtime put each model's nodes."""

from collections.abc import Iterable, Mapping

from edgebox.report.html.page import Cell, Notes, Section, Table

Placed = tuple[str, str, Mapping[str, int], str]  # Model, provider asked for, node counts, fallback.


def placement_cell(provider: str, counts: Mapping[str, int], fallback: str) -> Cell:
    """The bar is the share of the nodes that are on the provider asked for."""
    text = ", ".join(f"{name} {count:,}" for name, count in counts.items())
    return Cell(text, "warn" if fallback else "", bar=counts.get(provider, 0) / max(sum(counts.values()), 1))


def placement_section(models: Iterable[Placed], *, half: bool = False) -> Section:
    rows: dict[tuple[str | Cell, ...], None] = {}  # A sweep repeats its models.
    notes = {}
    for model, provider, counts, fallback in models:
        rows[model, provider, placement_cell(provider, counts, fallback)] = None
        if fallback:
            notes[model, provider] = Notes(f"{model} is not all on {provider}", [fallback], "warn")
    table = Table(["model", "asked for", "nodes"], list(rows), text_columns=2)
    return Section(
        "Placement", "Nodes per provider, as ONNX Runtime reports them.", [table, *notes.values()], half
    )
