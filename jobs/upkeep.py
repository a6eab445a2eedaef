from backend.operations import retention


def purge() -> None:
    retention.purge()
