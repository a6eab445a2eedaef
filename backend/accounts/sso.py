"""Which of the people whom the identity provider vouches for may come in."""

from sqlalchemy import select

from backend import settings
from backend.accounts import people
from backend.actor import Actor
from backend.db import Lock, db, transaction
from backend.errors import Forbidden
from backend.fields import Values
from backend.models import User

SINGLE_SIGN_ON = Actor.system("Single sign-on")


def admit(claims: Values) -> User:
    email = str(claims.get("email", "")).lower()
    # Microsoft Entra has a claim of its own for this.
    if not email or claims.get("email_verified", claims.get("xms_edov")) is not True:
        raise Forbidden("Your identity provider has not verified your email address.")
    subject = f"{claims['iss']} {claims['sub']}"
    with transaction(Lock.ACCOUNTS):
        user = (
            db.session.scalar(select(User).filter_by(sso_subject=subject))
            or db.session.scalar(select(User).filter_by(email=email))
            or _join_by_domain(email, str(claims.get("name") or email))
        )
        # An address can pass to someone else; the subject cannot.
        if not user.active or user.sso_subject not in (None, subject):
            raise Forbidden("This account is disabled, or belongs to another identity. Ask an admin.")
        user.sso_subject = subject
    return user


def _join_by_domain(email: str, name: str) -> User:
    domain = settings.current().oidc_domain.lower()
    if not domain or email.rpartition("@")[2] != domain:
        raise Forbidden(f"{email} has not been invited. Ask an admin.")
    return people.add(SINGLE_SIGN_ON, {"name": email if people.find(name) else name, "email": email})
