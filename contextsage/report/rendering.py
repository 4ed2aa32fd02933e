"""Fills in the templates, and gives the policy that lets a page run nothing but its own script."""

import base64
import hashlib
from collections.abc import Iterable
from datetime import UTC, datetime
from functools import cache
from importlib.resources import files
from typing import Any

from jinja2 import ChoiceLoader, Environment, PackageLoader, StrictUndefined
from markupsafe import Markup

from contextsage.report import wording
from contextsage.report.chart import Chart, Column, lay_out_chart
from contextsage.report.quoting import quote_opening, split_opening
from contextsage.report.story import lacks_earlier_messages, lacks_later_messages
from contextsage.report.timeline import Step, list_runs


class Renderer:
    """Renders the templates of the report's package and of one other, with one inline script."""

    def __init__(self, package: str, script: str) -> None:
        self._style = _read_asset(__package__, "style.css")
        self._script = _read_asset(__package__, "page.js") + _read_asset(package, script)
        self.policy = (
            f"default-src 'none'; style-src {_hash_source(self._style)}; "
            f"script-src {_hash_source(self._script)}; base-uri 'none'; "
            "require-trusted-types-for 'script'"
        )
        self._environment = _make_environment(package)

    def compile_all(self) -> None:
        """Compiles the templates now, which takes longer than any page does."""
        for name in self._environment.list_templates(["html"]):
            self._environment.get_template(name)

    def render(self, template: str, **values: Any) -> str:
        """Returns a page that any encoder can write."""
        page = self._environment.get_template(template)
        html = page.render(style=Markup(self._style), script=Markup(self._script), **values)
        # A message or an ID can hold a lone surrogate, which no file can.
        return html.encode("utf-8", "replace").decode()


@cache
def load_renderer(package: str, script: str) -> Renderer:
    """Returns the one renderer of a package, which compiles each template once."""
    return Renderer(package, script)


def _make_environment(package: str) -> Environment:
    environment = Environment(
        loader=ChoiceLoader([PackageLoader(package), PackageLoader(__package__)]),
        autoescape=True,
        undefined=StrictUndefined,
        lstrip_blocks=True,
        auto_reload=False,
    )
    environment.globals |= {"say": wording, "count": wording.count}
    environment.tests |= {
        "starting_late": lacks_earlier_messages,
        "ending_early": lacks_later_messages,
    }
    environment.filters |= {
        "number": "{:,}".format,
        "time": _format_time,
        "opening": split_opening,
        "excerpt": quote_opening,
        "runs": list_runs,
        "size_chart": _chart_sizes,
    }
    return environment


def _chart_sizes(steps: Iterable[Step]) -> Chart:
    return lay_out_chart(
        [Column(one.name, one.record.input_tokens, one.record.output_tokens) for one in steps]
    )


def _format_time(moment: datetime, *, seconds: bool = False) -> str:
    moment = moment.astimezone(UTC)
    return f"{moment.day} {moment:%b %Y, %H:%M}{f':{moment:%S}' if seconds else ''} UTC"


def _read_asset(package: str, name: str) -> str:
    return (files(package) / "templates" / name).read_text(encoding="utf-8")


def _hash_source(inline: str) -> str:
    """Returns the Content-Security-Policy hash source that allows this text and no other."""
    return f"'sha256-{base64.b64encode(hashlib.sha256(inline.encode()).digest()).decode()}'"
