"""The widget of every lesson: a few controls, named presets, a picture and a sentence."""

import html
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import ipywidgets as widgets

from companion.course.feedback import as_html
from companion.course.figures import Caption, Picture, render

_LOOK = {"style": {"description_width": "9em"}, "layout": {"width": "27em"}}
_NOT_LIVE = "This is a still picture. Run the cell to get its controls."


def slider(label: str, values: Sequence[Any]) -> Any:
    return widgets.SelectionSlider(
        description=label, options=values, continuous_update=False, **_LOOK
    )


def menu(label: str, options: Sequence[Any]) -> Any:
    return widgets.Dropdown(description=label, options=options, **_LOOK)


class Explorer:
    """Shows `draw(figure, **values)` for the controls' values. It opens on the first preset.

    Where widgets are not live, as on GitHub or after a restart, that first picture stands in.
    """

    def __init__(
        self,
        draw: Callable[..., Caption],
        height_inches: float,
        controls: Mapping[str, Any],
        presets: Mapping[str, Mapping[str, Any]],
    ) -> None:
        self.draw, self.height_inches = draw, height_inches
        self.controls, self.presets = controls, presets
        self.view = widgets.HTML()
        self._applying = False
        self.apply(next(iter(presets)))
        self.buttons = [
            widgets.Button(description=name, layout={"width": "auto"}) for name in presets
        ]
        for button in self.buttons:
            button.on_click(lambda clicked: self.apply(clicked.description))
        for control in controls.values():
            control.observe(self._on_change, "value")
        rows = [widgets.Label("Presets:"), *self.buttons], list(controls.values())
        boxes = [widgets.Box(row, layout={"flex_flow": "row wrap"}) for row in rows]
        self.widget = widgets.VBox([*boxes, self.view])

    def picture(self) -> Picture:
        values = {name: control.value for name, control in self.controls.items()}
        return render(self.draw, self.height_inches, **values)

    def apply(self, preset: str) -> None:
        self.set(**self.presets[preset])

    def set(self, **values: Any) -> None:
        self._applying = True  # one redraw, not one for each control
        try:
            for name, value in values.items():
                self.controls[name].value = value
        finally:
            self._applying = False
        self._redraw()

    def _redraw(self) -> None:
        self._shown = picture = self.picture()
        self.view.value = (
            f'{picture.html}<div class="tex2jax_ignore mathjax_ignore" '
            f'style="max-width:60em;line-height:1.5">{as_html(picture.caption.sentence)}</div>'
        )

    def _on_change(self, _: Any) -> None:
        if self._applying:
            return
        try:
            self._redraw()
        except Exception as error:  # JupyterLab would show it only in its log console
            self.view.value = f"<pre>Could not draw this: {html.escape(repr(error))}</pre>"
            raise

    def _repr_mimebundle_(self, **options: Any) -> tuple[dict[str, Any], dict[str, Any]]:
        data, metadata = self._shown._repr_mimebundle_()
        data["text/html"] = f"{self.view.value}<p><i>{_NOT_LIVE}</i></p>"
        return self.widget._repr_mimebundle_(**options) | data, metadata
