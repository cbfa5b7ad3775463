"""The report's charts."""

from pathlib import Path

from memtoll.analyzer.render.html.charts.canvas import Chart
from memtoll.analyzer.render.html.charts.costs import cost_charts
from memtoll.analyzer.render.html.charts.frontier import frontier_charts
from memtoll.analyzer.render.html.charts.gains import gain_charts
from memtoll.analyzer.render.html.charts.positions import position_charts
from memtoll.analyzer.report.model import Report


def charts_of(report: Report) -> list[Chart]:
    """Every chart for which the report has figures."""
    return [*gain_charts(report), *position_charts(report), *frontier_charts(report), *cost_charts(report)]


def save_charts(report: Report, folder: Path) -> list[Path]:
    """Write each chart into `folder` as an SVG file of its own."""
    folder.mkdir(parents=True, exist_ok=True)
    charts = {folder / f"{chart.name}.svg": chart for chart in charts_of(report)}
    for path, chart in charts.items():
        path.write_text(chart.standalone(), encoding="utf-8")
    return list(charts)
