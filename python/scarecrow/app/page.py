"""The page: one Gradio component, whose script sends a visitor's choices and shows the reply.

Its controls are the browser's own. Gradio's each fire events of their own, in no fixed order, and
its dropdown picks another option than the one typed.
"""

from collections import OrderedDict
from hashlib import sha256
from pathlib import Path
from threading import Lock
from typing import Any

import gradio as gr

from scarecrow.app.choices import Choices
from scarecrow.app.html import part
from scarecrow.app.regions import Regions
from scarecrow.app.user_session import UserSession

MAX_SESSIONS = 16  # each holds a table and a model
MAX_UPLOAD_MB = 500


class Page:
    """Every visitor's session.

    Args:
        folder: For uploads, examples and models.
        start: A file to show at first.
    """

    def __init__(self, folder: Path, start: Path | None) -> None:
        self._folder, self._start, self._lock = folder, start, Lock()
        self._sessions: OrderedDict[str, tuple[UserSession, Regions]] = OrderedDict()

    def blocks(self) -> gr.Blocks:
        """Return the Gradio app."""

        def reply(request: dict[str, Any]) -> dict[str, Any]:  # Gradio cannot take a method
            return self._reply(request)

        blocks = gr.Blocks(title="scarecrow", analytics_enabled=False, fill_width=True)
        with blocks:
            gr.HTML(
                part("layout", f"{MAX_UPLOAD_MB} MB"),
                js_on_load=Path(__file__).with_name("page.js").read_text(encoding="utf-8"),
                server_functions=[reply],
                apply_default_css=False,
            )
        return blocks

    def _reply(self, request: dict[str, Any]) -> dict[str, Any]:
        """Return a digest of each region, and the HTML of those that the tab does not yet show."""
        choices = Choices(request["choices"])
        session, regions = self._session(request["visitor"])
        state = session.state(self._path(choices), choices, request["action"])
        html = regions.of(state)
        digests = {name: sha256(each.encode()).hexdigest() for name, each in html.items()}
        changed = {name: html[name] for name in html if request["shown"].get(name) != digests[name]}
        return {"digests": digests, "html": changed, "training": state.training}

    def close(self) -> None:
        """Stop every run."""
        with self._lock:
            for session, _ in self._sessions.values():
                session.close()

    def _session(self, visitor: str) -> tuple[UserSession, Regions]:
        with self._lock:
            found = self._sessions.pop(visitor, None) or (UserSession(self._folder), Regions())
            self._sessions[visitor] = found
            if len(self._sessions) > MAX_SESSIONS:
                _, (oldest, _) = self._sessions.popitem(last=False)
                oldest.close()
            return found

    def _path(self, choices: Choices) -> Path | None:
        if choices["upload"]:
            path = Path(choices["upload"]).resolve()
            # The tab names the file, so it must not be able to name just any.
            return path if path.is_relative_to(self._folder.resolve()) else None
        if not choices.example:
            return self._start
        path = self._folder / f"{choices['example']}.csv"
        with self._lock:
            if not path.exists():
                choices.example.table().to_csv(path, index=False, float_format="%.10g")
        return path
