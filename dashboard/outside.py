"""The small page that the routes of a sign-in answer with, outside Streamlit."""

from pathlib import Path

from markupsafe import Markup
from starlette.responses import HTMLResponse

_PAGE = Markup(Path(__file__).with_name("sign_in.html").read_text())


def page(title: str, text: str, onward: Markup, status: int) -> HTMLResponse:
    return HTMLResponse(_PAGE % {"title": title, "text": text, "onward": onward}, status, {"Cache-Control": "no-store"})
