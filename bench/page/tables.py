"""Results as Markdown tables."""

from collections.abc import Iterable, Sequence

from bench.page.section import Figure, Section
from bench.results import Comparison, Results, format_amount

Measured = Sequence[tuple[Section, Results]]


def _table(rows: Sequence[dict[str, str]]) -> str:
    """Columns that are empty throughout are left out."""
    names = dict.fromkeys(name for row in rows for name in row)
    columns = [name for name in names if any(row.get(name) for row in rows)]
    lines = [columns, *([row.get(name, "") for name in columns] for row in rows)]
    head, *body = (f"| {' | '.join(cells)} |" for cells in lines)
    return "\n".join([head, "|---" * len(columns) + "|", *body]) if rows else ""


def _sized(results: Results, row: Comparison) -> bool:
    """Whether the side costs give the same two sizes."""
    return row.work.endswith("size") and row.unit == "bytes" and bool(results.costs)


def figures_of(measured: Measured) -> list[Figure]:
    return [
        Figure(section.named(row.work), row, target)
        for section, results in measured
        for row in results.comparisons
        if (target := section.target(row)) or not _sized(results, row)
    ]


def _merged(rows: Iterable[dict[str, str]]) -> list[dict[str, str]]:
    """Rows that differ only in their labels, such as a size on two versions, become one."""
    merged: dict[tuple[str, ...], dict[str, str]] = {}
    for row in rows:
        (column, name), *_ = row.items()
        label, _, work = name.partition(": ")
        first = merged.setdefault((work or label, *list(row.values())[1:]), row)
        if first is not row:
            first[column] = first[column].replace(": ", f" and {label}: ", 1)
    return list(merged.values())


def _target_text(figure: Figure) -> str:
    if figure.target is None:
        return ""
    is_time = figure.row.unit == "seconds"
    bound = f"≥ {round(figure.target, 2):g}x" if is_time else f"≤ {figure.target:.0%}"
    return f"**{bound}, missed**" if figure.is_missed else bound


def figure_table(figures: Sequence[Figure]) -> str:
    def cells(figure: Figure) -> dict[str, str]:
        row = figure.row
        peer = row.amount_text(row.peer_samples)
        turns = dict.fromkeys(len(s) for s in (row.peer_samples, row.our_samples) if s)
        return {
            "Work": figure.name,
            "Peer": peer and f"{row.peer}: {peer}",
            "Ours": f"{row.ours}: {row.amount_text(row.our_samples)}",
            "Ratio": row.ratio_text(),
            "Target": _target_text(figure),
            "`always_flush`": row.flushing_text(),
            "Turns": ", ".join(map(str, turns)),
        }

    return _table(_merged(map(cells, figures)))


def cost_table(measured: Measured) -> str:
    return _table(
        _merged(
            {"Side costs of": f"{section.named(costs.work)}, {costs.side}"}
            | {
                name[0].upper() + name[1:]: format_amount(count, "bytes")
                for name, count in costs.bytes.items()
            }
            for section, results in measured
            for costs in results.costs
        )
    )


def claim_table(measured: Measured) -> str:
    return _table(
        [
            {"Structure": section.label, "Measure": c.line, "Here": here, "In the paper": c.claim}
            for section, results in measured
            for c in section.claims
            if (here := results.facts.get(c.line))
        ]
    )
