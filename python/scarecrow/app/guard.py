"""Refusing the routes of Gradio's that the page does not use. Some of them fetch any URL."""

import re
from pathlib import Path

from starlette.responses import PlainTextResponse
from starlette.types import ASGIApp, Receive, Scope, Send

_FRONT_END = r"|config|theme\.css|favicon\.ico|manifest\.json|(assets|static)/.+"
_API = r"startup-events|info|app_id|heartbeat/\w+|upload|component_server/?"


class OnlyThePagesRoutes:
    """ASGI middleware. Files are served only from `folder`."""

    def __init__(self, app: ASGIApp, folder: Path) -> None:
        files = f"file={re.escape(folder.as_posix())}/.+"
        self._app, self._allowed = app, re.compile(f"/({_FRONT_END}|gradio_api/({_API}|{files}))")

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        allowed = scope["type"] == "lifespan" or self._allowed.fullmatch(scope["path"])
        app = self._app if allowed else PlainTextResponse("The page has no such route.", 404)
        await app(scope, receive, send)
