"""The README's chart."""

from collections.abc import Mapping
from pathlib import Path

from contenders import OURS
from harness import figure
from workloads import NAMED


def draw(steps: Mapping[str, Mapping[str, float]], path: Path) -> None:
    """Draw a panel of bars for each workload, from its microseconds a step by library."""
    import matplotlib
    from matplotlib.figure import Figure

    matplotlib.rcParams.update({"font.size": 9, "svg.fonttype": "none", "svg.hashsalt": OURS})
    chart = Figure(figsize=(10, 3.4), layout="constrained")
    panels = list(chart.subplots(2, 4, sharey=True).flat)
    for panel, (name, times) in zip(panels, steps.items(), strict=False):
        colours = ["#d9730d" if library == OURS else "#b4bcc6" for library in times]
        bars = panel.barh(list(times), list(times.values()), color=colours)
        panel.bar_label(bars, [figure(time) for time in times.values()], padding=3)
        panel.set_title(
            f"{name}: {'-'.join(map(str, NAMED[name].widths))}", loc="left", size=9, weight="bold"
        )
        panel.set(xlim=(0, 1.4 * max(times.values())), ylim=(len(times) - 0.5, -0.5), xticks=[])
        panel.tick_params(length=0)
        panel.spines[["top", "right", "bottom"]].set_visible(False)
    panels[-1].set_axis_off()
    panels[-1].text(
        0,
        0.5,
        "Microseconds a\ntraining step.\nShorter is better.",
        size=11,
        va="center",
        transform=panels[-1].transAxes,
    )
    chart.savefig(path, metadata={"Date": None})
