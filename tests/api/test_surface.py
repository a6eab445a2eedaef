import pytest

from tests.support import surface


def test_the_public_surface_is_frozen():
    if problem := surface.judge(surface.SNAPSHOT.read_text().splitlines(), surface.lines()):
        pytest.fail(problem, pytrace=False)


def test_the_failure_tells_an_addition_from_a_break():
    frozen = ["schema A: name string", "schema A: size integer"]
    assert "### Added" in surface.judge(
        frozen, [*frozen, "schema A: colour string", "schema B: id integer REQUIRED"]
    )
    assert "BREAKS" in surface.judge(frozen, frozen[:1])
    assert "BREAKS" in surface.judge(frozen, [*frozen, "schema A: colour string REQUIRED"])
