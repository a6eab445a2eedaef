"""Against a real OpenID Connect provider on loopback."""

import json
from pathlib import Path
from urllib.parse import urljoin

import pytest
import requests

from tests.support import services
from tests.support.office import Pages, words_of


@pytest.fixture(scope="module")
def issuer(npm_package):
    script, port = Path(services.__file__).with_name("identity_provider.mjs"), services.free_port()
    with services.Service(["node", script, npm_package("oidc-provider@8.8.1"), port], port):
        yield f"http://127.0.0.1:{port}"


@pytest.fixture
def office(open_office, issuer):
    return open_office(
        oidc_issuer=issuer, oidc_client_id="tellrun", oidc_client_secret="secret", oidc_domain="firm.test"
    )


def return_address(office, pages, subject, email, verified=True):
    person = {
        "X-Person": json.dumps(
            {"sub": subject, "email": email, "email_verified": verified, "name": "Newcomer"}
        )
    }
    address, browser = pages.client.get("/sign-in/sso?next=/account").location, requests.Session()
    while address.startswith(office.settings.oidc_issuer):
        address = urljoin(
            address, browser.get(address, headers=person, allow_redirects=False).headers["location"]
        )
    return address


def arrive(office, *identity, **claims):
    pages = Pages(office.app)
    return pages.open(return_address(office, pages, *identity, **claims))


def test_someone_from_the_named_domain_joins_as_a_member(office):
    assert "Use single sign-on" in Pages(office.app).read("/sign-in")
    assert "Newcomermember" in words_of(arrive(office, "1", "New@firm.test"))


def test_an_invited_person_gets_their_role_until_they_are_disabled(office):
    person = {"name": "Guest", "role": "approver", "email": "guest@else.test"}
    office.ada.pages.submit("/people", **person)
    assert "Guestapprover" in words_of(arrive(office, "2", "guest@else.test"))
    assert arrive(office, "someone who got the address later", "guest@else.test").status_code == 403
    office.ada.pages.submit("/people/2", **person)
    assert arrive(office, "2", "guest@else.test").status_code == 403


@pytest.mark.parametrize(
    ("email", "verified"), [("a@else.test", True), ("a@not-firm.test", True), ("a@firm.test", False)]
)
def test_nobody_else_is_admitted(office, email, verified):
    assert arrive(office, "3", email, verified=verified).status_code == 403
    assert office.sql("SELECT uid FROM account") == [(0,)]


def test_an_answer_meant_for_another_browser_is_refused(office):
    address = return_address(office, Pages(office.app), "4", "a@firm.test")
    assert Pages(office.app).open(address).status_code == 403
