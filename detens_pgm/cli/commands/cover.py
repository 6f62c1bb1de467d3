"""`detens cover`: design an ensemble with no image at all."""

from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Exit, Option

from detens_pgm.cli.options import ForceOption
from detens_pgm.cli.output import INTERRUPTED, JsonOption, check_plot, print_json, progress

if TYPE_CHECKING:
    from detens_pgm.covering import Cover, Design

NEIGHBOURS = 4  # tolerances on each side of the one asked for, in the plot


def cover(
    n: Annotated[int, Argument(metavar="N", help="The number of parts.")],
    t: Annotated[int, Argument(metavar="T", help="Any T present parts must hold an edge.")],
    size: Annotated[int, Option(metavar="M", help="Parts in an edge.")] = 3,
    costs: Annotated[
        Path | None,
        Option(help="CSV, a row an edge: its parts from 0, then its cost. No other edge is used."),
    ] = None,
    method: Annotated[str, Option(help="auto, local, exact, greedy or paper.")] = "auto",
    time_limit: Annotated[
        float | None, Option(help="Seconds to search. Default: fixed work, so results repeat.")
    ] = None,
    seed: Annotated[int, Option(help="Seeds the search.")] = 0,
    part_rate: Annotated[float, Option(min=0, max=1, help="Chance that a part is found.")] = 0.8,
    substructure_rate: Annotated[
        float, Option(min=0, max=1, help="Chance that a complete edge is accepted.")
    ] = 0.95,
    plot: Annotated[
        Path | None, Option(help="Draw the cover, and the cost and rate of nearby tolerances.")
    ] = None,
    force: ForceOption = False,
    json: JsonOption = False,
) -> None:
    """Find the cheapest edges that tolerate N - T missing parts."""
    from detens_pgm.covering import Design, SearchInterrupted, find_cover
    from detens_pgm.covering.request import check_search
    from detens_pgm.formats.costs import read_costs
    from detens_pgm.formats.outputs import check_outputs

    check_search(n, t, size)
    check_outputs(check_plot(plot), inputs=[costs] if costs else [], force=force)
    table = read_costs(costs, n, size) if costs else None
    search: dict[str, Any] = {"costs": table, "method": method, "time_limit": time_limit}
    search |= {"size": size, "seed": seed}
    try:
        found, interrupted = find_cover(n, t, **search), False
    except SearchInterrupted as interrupt:
        found, interrupted = interrupt.cover, True
    design = None
    try:
        if not interrupted and (plot or not json):
            design = Design.of(t, found, part_rate, substructure_rate)
    finally:  # The rates can take long too, and Ctrl-C there must not lose the cover.
        if json:
            keys = "edges", "cost", "bound", "optimal", "tolerance"
            print_json({key: getattr(found, key) for key in keys})
        else:
            _summarise(found, design, part_rate, substructure_rate)
    if interrupted:
        raise Exit(INTERRUPTED)
    if plot and design:
        _plot(design, search, part_rate, substructure_rate, plot)


def _summarise(
    found: "Cover", design: "Design | None", part_rate: float, substructure_rate: float
) -> None:
    gap = f"no cover costs less than {found.bound:.10g}"
    groups = sum(len(group) > 1 for group in found.hypergraph.components())
    lines: dict[str, object] = {
        "Edges": f"{len(found.edges)}, in {groups} linked group{'s' * (groups != 1)}",
        "Cost": f"{found.cost:.10g} ({'optimal' if found.optimal else gap})",
        "Tolerance": f"any {found.tolerance} of {found.hypergraph.n} parts may be missing",
    }
    if design:
        rates = f"if a part is found at {part_rate:g} and an edge at {substructure_rate:g}"
        lines["Detection"] = rates
        lines |= {"  guaranteed": design.guaranteed, "  predicted": design.predicted}
    print("\n".join(f"{name:<14}{text}" for name, text in lines.items()), end="\n\n")
    width = len(str(found.hypergraph.n - 1))
    edges = [" ".join(f"{part:>{width}}" for part in edge) for edge in found.edges]
    across = max(80 // (len(edges[0]) + 5), 1)
    for start in range(0, len(edges), across):
        print("  |  ".join(edges[start : start + across]))


def _plot(
    design: "Design", search: dict[str, Any], part_rate: float, substructure_rate: float, path: Path
) -> None:
    from detens_pgm.covering import Design, NoCoverError, find_cover
    from detens_pgm.covering.budget import OutOfBudgetError
    from detens_pgm.plotting.covers import plot_trade_off
    from detens_pgm.plotting.figures import save_figure

    n, designs = design.cover.hypergraph.n, []
    nearby = range(
        min(design.t + NEIGHBOURS, n), max(design.t - NEIGHBOURS, search["size"]) - 1, -1
    )
    # The neighbours are for comparison only, so they get the search that works at any size.
    search = search | {"method": "local", "time_limit": None}
    with suppress(NoCoverError, OutOfBudgetError):  # the pool allows no more tolerance
        for t in progress(nearby, "Nearby tolerances"):
            found = design.cover if t == design.t else find_cover(n, t, **search)
            designs.append(Design.of(t, found, part_rate, substructure_rate))
    save_figure(plot_trade_off(designs or [design], chosen=design), path)
