"""A Jupyter server extension that saves the course's widgets as their pictures.

A live widget ends with its kernel, and JupyterLab then shows "model not found" in preference to the
picture in the same output. Installing the package enables this, through save_hook.json.
"""

from typing import Any

WIDGET_VIEW = "application/vnd.jupyter.widget-view+json"


def _has_still(output: dict[str, Any]) -> bool:
    """A picture with alt text, as the course's widgets give. ipympl's own picture has none."""
    return "image/png" in output.get("data", {}) and "alt" in output["metadata"].get(
        "image/png", {}
    )


def keep_stills(model: dict[str, Any], **_: Any) -> None:
    """If a malformed notebook makes this raise, Jupyter logs that and saves it all the same."""
    if model.get("type") == "notebook":
        for cell in model["content"]["cells"]:
            for output in filter(_has_still, cell.get("outputs", [])):
                output["data"].pop(WIDGET_VIEW, None)


def _jupyter_server_extension_points() -> list[dict[str, str]]:
    return [{"module": __name__}]


def _load_jupyter_server_extension(server: Any) -> None:
    """Too early for the hook: an extension that loads later, such as jupytext, may replace the
    contents manager.
    """


async def _start_jupyter_server_extension(server: Any) -> None:
    server.contents_manager.register_pre_save_hook(keep_stills)
