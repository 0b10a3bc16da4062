"""Plotly's figure, with the upload button off wherever it is shown."""

from collections.abc import Mapping
from typing import Any

from plotly import graph_objects

from eigenlens.plot.style import CONFIG


def as_plotly(spec: Mapping[str, Any]) -> Any:
    """A ``plotly.graph_objects.Figure`` that never offers to upload itself."""
    return PrivateFigure({**spec, "layout": {"template": "none", **spec["layout"]}})


class PrivateFigure(graph_objects.Figure):
    """The toolbar is set when a figure is shown, not stored with it, so each way out sets it."""

    def show(self, *args: Any, **options: Any) -> Any:
        return super().show(*args, **_private(options))

    def to_html(self, *args: Any, **options: Any) -> Any:
        return super().to_html(*args, **_private(options))

    def write_html(self, *args: Any, **options: Any) -> Any:
        return super().write_html(*args, **_private(options))

    def _ipython_display_(self) -> None:
        self.show()

    def _repr_mimebundle_(self, *args: Any, **options: Any) -> Any:
        return super()._repr_mimebundle_(*args, **_private(options))


def _private(options: dict[str, Any]) -> dict[str, Any]:
    return {**options, "config": {**CONFIG, **(options.get("config") or {})}}
