"""The workbench over HTTP: its pages, its static files, and signing in and out."""

from pathlib import PurePath
from typing import Any

import msgspec
from litestar import Response

from ...actors.kernel.envelope import new_id
from ...storage.errors import Error, NotFound, coded
from ..home.runtime import Runtime
from ..operations.base import Caller
from ..operations.names import Names
from ..web import advice, board, goals, meetings, rendering, runs, service, snapshots
from ..web.visit import View, Visit, names_for
from . import errors, sessions
from .errors import as_json
from .reading import Incoming
from .sessions import Sessions

_VIEW_MODULES = (board, goals, meetings, runs, service, snapshots)  # An import registers its views.
# With no name given, a browser takes the last part of the path.
DOWNLOAD = {"Content-Disposition": "attachment", "Content-Security-Policy": "sandbox"}


def _html(text: str, status: int = 200) -> Response[Any]:
    return Response(text.encode(errors="replace"), status_code=status, media_type="text/html")


def render_view(runtime: Runtime, view: View, request: Incoming) -> Response[Any]:
    """Return the page or the download that `view` makes. Call it in a worker thread."""
    caller = Caller(runtime, request.user, new_id())
    caller.require("view", "A page")
    visit = Visit(caller, request.scope["path"], dict(request.query_params.items()))
    content = view(visit, **request.path_params)
    if isinstance(content, bytes):
        return Response(content, media_type="application/octet-stream", headers=DOWNLOAD)
    return _html(content)


def _names(runtime: Runtime, request: Incoming) -> Names:
    return names_for(Caller(runtime, request.user, "")) if request.user else Names(None)


def error_page(runtime: Runtime, request: Incoming, error: Exception) -> Response[Any]:
    problem, status, _ = errors.describe(error)
    page = rendering.render("error", _names(runtime, request), problem=problem, status=status)
    return _html(page, status)


def form_error(runtime: Runtime, request: Incoming, error: Exception) -> Response[Any]:
    """Return the API's error, and in `shown` the text and the links that a page shows for it."""
    problem, status, headers = errors.describe(error)
    text = f"{problem.detail} {problem.hint}".strip()
    shown = [piece._asdict() for piece in advice.in_error(text, _names(runtime, request))]
    return as_json(msgspec.to_builtins(problem) | {"shown": shown}, status, headers)


def asset(request: Incoming) -> Response[Any]:
    path = request.scope["path"]
    if path not in rendering.assets():
        raise NotFound("There is no such file.", "Load the page again.")
    cache_for_good = {"Cache-Control": "max-age=31536000, immutable"}
    media = rendering.MEDIA[PurePath(path).suffix]
    return Response(rendering.assets()[path], media_type=media, headers=cache_for_good)


def sign_in_page() -> Response[Any]:
    return _html(rendering.render("sign-in"))


def opening_page() -> Response[Any]:
    """Return a page that loads itself again with the session's key, which a link cannot send."""
    return _html(rendering.render("opening"))


def sign_in(all_sessions: Sessions, request: Incoming, fields: dict[str, Any]) -> Response[Any]:
    secret = fields.get("secret")
    if not isinstance(secret, str):
        raise Error("Give a token as `secret`.")
    session = all_sessions.begin(secret.strip())
    if not session:
        hint = "A link works once, for five minutes. `folkmoot ui` makes another."
        raise coded("unauthenticated", "That token or link is wrong, used or revoked.", hint)
    return _with_cookie(request, session.cookie, sessions.LIFETIME, session_key=session.key)


def sign_out(all_sessions: Sessions, request: Incoming) -> Response[Any]:
    all_sessions.end(request.user, sessions.cookie_of(request.headers))
    return _with_cookie(request, "", 0)


def _with_cookie(request: Incoming, value: str, seconds: int, **fields: str) -> Response[Any]:
    response = as_json({"ok": True, **fields})
    secure = request.headers.get("origin", "").startswith("https:")
    name = sessions.cookie_name(request.headers)
    response.set_cookie(name, value, max_age=seconds, httponly=True, samesite="lax", secure=secure)
    return response
