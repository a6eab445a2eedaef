"""What every request passes first. A page needs a sign-in unless it is marked `public`."""

import ipaddress
import socket
from collections.abc import Callable
from contextlib import suppress
from datetime import timedelta
from typing import Any, TypeVar
from urllib.parse import urlsplit

from flask import Flask, Response, current_app, request, session
from flask_login import LoginManager, UserMixin, current_user, login_user, logout_user
from flask_wtf import CSRFProtect
from werkzeug.exceptions import BadRequest, Unauthorized
from werkzeug.middleware.proxy_fix import ProxyFix
from werkzeug.routing import BaseConverter, IntegerConverter, Map

from backend import limits, settings
from backend.accounts import sign_ins
from backend.actor import Actor
from backend.models import SourceKind, User

View = TypeVar("View", bound=Callable[..., Any])


def public(view: View) -> View:
    vars(view)["public"] = True
    return view


def admin_only(view: View) -> View:
    vars(view)["admin_only"] = True
    return view


def takes_upload(view: View) -> View:
    vars(view)["takes_upload"] = True
    return view


class SignedIn(UserMixin):  # type: ignore[misc]
    def __init__(self, token: str, holder: Actor) -> None:
        self.id = token
        self.actor = holder


def actor() -> Actor:
    found: Actor = current_user.actor
    return found


def sign_in(user: User) -> None:
    holder = Actor.of(user)
    login_user(SignedIn(sign_ins.start(holder.uid), holder))


def sign_out() -> None:
    sign_ins.end(current_user.id)
    logout_user()
    session.clear()


def way_back(default: str = "/") -> str:
    """The page that the request names as `next`, if it is one of this site."""
    target = request.values.get("next", "")
    is_local = target.startswith("/") and not target.startswith("//") and "\\" not in target
    return target if is_local and target.isprintable() else default


class _Number(IntegerConverter):
    regex = r"[0-9]{1,19}"

    def __init__(self, url_map: Map) -> None:
        super().__init__(url_map, max=limits.UID)


class _Kind(BaseConverter):
    regex = "snippets|skills"

    def to_python(self, value: str) -> SourceKind:
        return SourceKind(value.removesuffix("s"))

    def to_url(self, value: str) -> str:
        return f"{value}s"


def init_app(app: Flask, configured: settings.Settings) -> None:
    scheme = urlsplit(configured.url).scheme
    app.config.update(
        MAX_CONTENT_LENGTH=limits.REQUEST_BYTES,
        MAX_FORM_MEMORY_SIZE=limits.REQUEST_BYTES,
        MAX_FORM_PARTS=4 * limits.SOURCES_PER_KIND,
        PERMANENT_SESSION_LIFETIME=sign_ins.LIFETIME,
        SEND_FILE_MAX_AGE_DEFAULT=timedelta(hours=1),
        SESSION_COOKIE_NAME="tellrun",
        SESSION_COOKIE_SAMESITE="Lax",
        SESSION_COOKIE_SECURE=scheme == "https",
        WTF_CSRF_TIME_LIMIT=None,  # a form may stay open for as long as its sign-in lasts
    )
    app.url_map.converters.update(int=_Number, kind=_Kind)
    app.wsgi_app = _behind_proxy(app.wsgi_app, configured)  # type: ignore[method-assign]
    LoginManager(app).user_loader(_load_user)
    app.before_request(_check_host)
    app.before_request(_check_access)
    CSRFProtect(app)
    app.after_request(_add_headers)


def _behind_proxy(application: Any, configured: settings.Settings) -> Any:
    """With TELLRUN_URL set, links use that address, whatever the proxy passes on."""
    address = urlsplit(configured.url)

    def at_public_address(environ: dict[str, Any], start_response: Any) -> Any:
        environ["tellrun.host"] = environ.get("HTTP_HOST", "")
        if configured.url:
            environ |= {"HTTP_HOST": address.netloc, "wsgi.url_scheme": address.scheme}
        return application(environ, start_response)

    return ProxyFix(at_public_address, x_for=configured.proxy_count, x_proto=0)


def _load_user(token: str) -> SignedIn | None:
    holder = sign_ins.holder_of(token)
    return SignedIn(token, holder) if holder else None


def _check_host() -> None:
    """A foreign name that resolves to this machine would let another site read these pages."""
    with suppress(ValueError):
        host = urlsplit(f"//{request.environ['tellrun.host']}").hostname or ""
        known = ("localhost", socket.gethostname().lower(), urlsplit(settings.current().url).hostname)
        if host in known or request.path == "/healthz" or ipaddress.ip_address(host):
            return
    raise BadRequest("Tellrun does not answer to this host name. Its operator can set TELLRUN_URL to it.")


def _check_access() -> None:
    if request.endpoint in (None, "static") or request.blueprint == "api":
        return
    marks = vars(current_app.view_functions[request.endpoint or ""])
    if marks.get("public"):
        return
    if not current_user.is_authenticated:
        raise Unauthorized
    if marks.get("admin_only"):
        actor().require_admin()
    if marks.get("takes_upload"):
        request.max_content_length = limits.UPLOAD_BYTES + limits.MB


def _add_headers(response: Response) -> Response:
    htmx = settings.current().htmx_url.partition("?")[0]
    response.headers["Content-Security-Policy"] = (
        f"default-src 'self'; script-src 'self' {'' if htmx.startswith('/') else htmx}; "
        "base-uri 'none'; form-action 'self'; frame-ancestors 'none'; object-src 'none'"
    )
    response.headers["X-Content-Type-Options"] = "nosniff"
    response.headers["Referrer-Policy"] = "same-origin"
    response.headers.setdefault("Cache-Control", "no-store")
    return response
