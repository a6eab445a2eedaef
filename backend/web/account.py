"""A person's own password and API tokens."""

from flask import Blueprint, Response, url_for

from backend.accounts import passwords, tokens
from backend.web.forms import Form, go, text
from backend.web.guard import actor, sign_in

blueprint = Blueprint("account", __name__, url_prefix="/account")


@blueprint.get("")
def show(form: Form | None = None, new_token: str | None = None) -> Response:
    form = form or Form()
    form.values = {"current": "", "password": "", "label": ""} | form.values
    owned = tokens.owned_by(actor())
    return form.render("account/show.html", tokens=owned, new_token=new_token, shortest=passwords.SHORTEST)


@blueprint.post("/password")
def change_password() -> Response:
    form = Form()
    with form.catching():
        sign_in(passwords.change(actor(), text("current"), text("password")))
        return go(url_for(".show"), "Your password is changed, and your other sign-ins have ended.")
    return show(form)


@blueprint.post("/tokens")
def create_token() -> Response:
    form = Form({"label": text("label")})
    with form.catching():
        return show(new_token=tokens.create(actor(), actor(), text("label")))
    return show(form)


@blueprint.post("/tokens/<int:uid>/revoke")
def revoke_token(uid: int) -> Response:
    tokens.revoke(actor(), uid)
    return go(url_for(".show"), "The token is revoked.")
