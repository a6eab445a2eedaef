import pytest


@pytest.fixture
def run(office):
    return lambda **fields: office.run(
        "Hello", office.add_configuration(tools=["current_time", "ask_user"], **fields)
    )
