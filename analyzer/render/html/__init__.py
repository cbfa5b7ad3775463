"""The report as one HTML file that needs no network, and its charts as SVG."""

from memtoll.analyzer.render.html.charts import save_charts
from memtoll.analyzer.render.html.page import render_html

__all__ = ["render_html", "save_charts"]
