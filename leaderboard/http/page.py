"""The live page: its three files as one document, whose policy lets it run those and call this node alone."""

import base64
import hashlib
from functools import cache
from importlib import resources

from .messages import Response
from .routing import Call, Media, route


@cache
def _document() -> Response:
    html, style, script = (
        resources.files(__package__).joinpath(f"page.{kind}").read_text(encoding="utf-8").encode()
        for kind in ("html", "css", "js")
    )
    policy = (
        b"default-src 'none'; style-src 'sha256-%b'; script-src 'sha256-%b'; connect-src 'self'; img-src data:; "
        b"base-uri 'none'; form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'"
    ) % tuple(base64.b64encode(hashlib.sha256(part).digest()) for part in (style, script))
    headers = (
        b"content-type: text/html; charset=utf-8\r\ncontent-security-policy: %b\r\n"
        b"x-content-type-options: nosniff\r\nreferrer-policy: no-referrer\r\ncache-control: no-cache\r\n"
    ) % policy
    return 200, headers, html.replace(b"/* page.css */", style).replace(b"/* page.js */", script)


@route("GET /ui", None, "server", reply=Media("text/html"))
def live_page(call: Call) -> Response:
    return _document()
