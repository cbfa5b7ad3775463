"""The templates, style sheet and script that the saved report and the viewer share.

Users' text reaches a page only through a template's escaping, a `Chart`, or a text node of the script.
"""

import functools
from importlib import resources

import jinja2
import msgspec
from markupsafe import Markup

from memtoll.analyzer.render.compose import split_commands
from memtoll.analyzer.render.html.charts.canvas import NARROW, WIDE
from memtoll.analyzer.render.html.charts.labels import width_of
from memtoll.analyzer.render.html.charts.palette import DARK_STYLE
from memtoll.analyzer.render.html.direction import isolated, isolated_html
from memtoll.proxy.common.text import counted, printable, shortened

_HERE = "memtoll.analyzer.render.html"
_STYLES = ("page.css", "tables.css", "reader.css")
_SCRIPTS = ("page.js", "tables.js", "transcript.js", "reader.js", "grid.js")


def assets(package: str, *names: str) -> str:
    return "\n".join((resources.files(package) / "static" / name).read_text("utf-8") for name in names)


def style_sheet() -> str:
    return assets(_HERE, *_STYLES) + DARK_STYLE


def script() -> str:
    return assets(_HERE, *_SCRIPTS)


def as_script(value: object) -> Markup:
    """Encode as JSON that is safe inside a script element."""
    return Markup(msgspec.json.encode(value).decode().replace("<", "\\u003c"))


def gist(text: str, longest: int = 200, *, from_end: bool = False) -> str:
    """The start of a text on one line; or its end, which is where a long prompt puts its question."""
    words = " ".join(text.split())
    if len(words) <= longest or not from_end:
        return shortened(words, longest)
    lines = text.rstrip()[-longest:].partition("\n")[2]  # whole ones, if any fit
    return f"… {' '.join(lines.split())}" if lines else f"…{words[-longest:]}"


def _shown(value: object) -> object:
    """Spell out control characters, such as those that would reverse the text after a name."""
    return printable(value) if type(value) is str else value


@functools.cache
def environment(*packages: str) -> jinja2.Environment:
    """It finds the templates of `packages`, and the shared ones."""
    made = jinja2.Environment(
        loader=jinja2.ChoiceLoader([jinja2.PackageLoader(package) for package in (*packages, _HERE)]),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        finalize=_shown,
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
    )
    made.filters["text"] = lambda text: isolated_html(printable(text))
    made.filters["option"] = lambda text: Markup.escape(isolated(printable(text)))
    made.filters["width"] = lambda text: round(width_of(text) / width_of("0"))
    made.filters.update(as_script=as_script, gist=gist, exact=Markup.escape)
    made.globals.update(
        counted=counted, split_commands=split_commands, widths={"wide": WIDE, "narrow": NARROW}
    )
    return made
