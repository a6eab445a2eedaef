"""Who has an account, and with which role."""

from collections.abc import Sequence
from typing import Annotated

from pydantic import AfterValidator
from sqlalchemy import delete, select

from backend import audit
from backend.accounts import sign_ins
from backend.actor import COMMAND_LINE, Actor
from backend.db import Lock, db, transaction
from backend.errors import Conflict, Invalid, NotFound
from backend.fields import Count, Fields, Name, Values, apply, parse, parse_changes
from backend.models import ApiToken, PasswordLink, Role, User
from backend.text import fold


def _email(text: str) -> str:
    name, _, domain = text.partition("@")
    if not name or not domain or " " in text:
        raise ValueError("This should be an email address.")
    return text.lower()


class PersonFields(Fields):
    name: Name
    role: Role = Role.MEMBER
    email: Annotated[Name, AfterValidator(_email)] | None = None
    active: bool = True
    daily_token_limit: Count | None = None


_PEOPLE = select(User).where(User.uid != COMMAND_LINE.uid)


def everyone() -> Sequence[User]:
    return db.session.scalars(_PEOPLE.order_by(User.active.desc(), User.folded_name)).all()


def get(uid: int) -> User:
    if user := db.session.scalar(_PEOPLE.where(User.uid == uid)):
        return user
    raise NotFound("There is no such person.")


def find(name: str) -> User | None:
    return db.session.scalar(_PEOPLE.where(User.folded_name == fold(name)))


def named(name: str) -> User:
    user = find(name)
    if user is None or not user.active:
        raise NotFound(f"There is no active user “{name}”. Add one with `tellrun user add`.")
    return user


def has_admin() -> bool:
    return db.session.scalar(_PEOPLE.where(User.active, User.role == Role.ADMIN).limit(1)) is not None


def add(actor: Actor, values: Values) -> User:
    actor.require_admin()
    fields = parse(PersonFields, values)
    with transaction(Lock.ACCOUNTS):
        _require_unique(fields, None)
        user = User(**fields.model_dump(), folded_name=fold(fields.name))
        db.session.add(user)
        db.session.flush()
        audit.record(actor, audit.Action.INVITED, "user", user.uid, user.name, f"as {user.role}")
    return user


def update(actor: Actor, uid: int, changes: Values) -> User:
    actor.require_admin()
    with transaction(Lock.ACCOUNTS):
        user = get(uid)
        fields = parse_changes(PersonFields, user, changes)
        _require_unique(fields, uid)
        was_admin = user.active and user.role is Role.ADMIN
        before = {name: getattr(user, name) for name in PersonFields.model_fields}
        for name in apply(user, fields.model_dump()):
            detail = f"{audit.fields([name])}: {audit.change(before[name], getattr(user, name))}"
            audit.record(actor, audit.Action.EDITED, "user", uid, user.name, detail)
        user.folded_name = fold(user.name)
        if was_admin and not has_admin():
            raise Conflict("This is the last admin. Make someone else an admin first.", "last_admin")
        if not user.active:
            sign_ins.end_all(uid)
            db.session.execute(delete(ApiToken).where(ApiToken.user_uid == uid))
            db.session.execute(delete(PasswordLink).where(PasswordLink.user_uid == uid))
    return user


def _require_unique(fields: PersonFields, uid: int | None) -> None:
    others = select(User.uid).where(User.uid != uid)
    if db.session.scalar(others.where(User.folded_name == fold(fields.name))) is not None:
        raise Invalid({"name": "Someone already has this name."})
    if fields.email and db.session.scalar(others.where(User.email == fields.email)) is not None:
        raise Invalid({"email": "Someone already has this address."})
