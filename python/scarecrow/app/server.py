"""Serving the page to this computer alone."""

import os
from pathlib import Path
from tempfile import TemporaryDirectory


def serve(start: Path | None, port: int | None, browser: bool) -> None:
    """Serve until Ctrl-C. Uploads and models are in a private folder, which then goes."""
    with TemporaryDirectory(prefix="scarecrow-") as folder:
        # Gradio reads these when it is imported. Others of its own could open the page up.
        for name in [name for name in os.environ if name.startswith("GRADIO_")]:
            del os.environ[name]
        os.environ.update(
            GRADIO_ANALYTICS_ENABLED="False", GRADIO_TEMP_DIR=folder, HF_HUB_DISABLE_TELEMETRY="1"
        )
        # Gradio calls its own server, which no proxy could reach.
        os.environ["no_proxy"] = "127.0.0.1,localhost"
        import gradio as gr
        from starlette.middleware import Middleware
        from starlette.middleware.trustedhost import TrustedHostMiddleware

        from scarecrow.app.guard import OnlyThePagesRoutes
        from scarecrow.app.page import MAX_UPLOAD_MB, Page
        from scarecrow.workflow.html import render

        page = Page(Path(folder), start)
        blocks = page.blocks()
        # Or another site could point its own name at this address, and read the table.
        only_local = Middleware(TrustedHostMiddleware, allowed_hosts=["127.0.0.1", "localhost"])
        own_routes = Middleware(OnlyThePagesRoutes, folder=Path(folder))
        try:
            _, address, _ = blocks.launch(
                server_name="127.0.0.1",
                server_port=port,
                share=False,
                inbrowser=browser,
                quiet=True,
                prevent_thread_lock=True,
                footer_links=[],
                run_history=False,
                enable_monitoring=False,
                ssr_mode=False,
                max_file_size=f"{MAX_UPLOAD_MB}mb",
                app_kwargs={"middleware": [only_local, own_routes]},
                # The usual fonts would be fetched from the web.
                theme=gr.themes.Default(font=["system-ui", "sans-serif"], font_mono=["monospace"]),
                css=render("style.css"),
                css_paths=Path(__file__).with_name("page.css"),
            )
        except OSError as error:
            raise ValueError(
                f"Port {port or 7860} is not free. Choose another with --port."
            ) from error
        print(f"The page is at {address} until you press Ctrl-C.", flush=True)
        try:
            blocks.block_thread()
        finally:
            page.close()
