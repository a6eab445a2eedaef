"""The database connection. Reads hold no transaction; every write happens inside `transaction()`."""

import sqlite3
import threading
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, nullcontext
from enum import IntEnum
from pathlib import Path
from typing import Any

from flask import Flask
from flask_sqlalchemy import SQLAlchemy
from sqlalchemy import URL, Connection, CursorResult, Executable, Select, event, make_url
from sqlalchemy.exc import ArgumentError

from backend.errors import StartupError
from backend.settings import Settings

db = SQLAlchemy()

AnySelect = Select[*tuple[Any, ...]]

SQLITE_WAIT_SECONDS = 120

# SQLite's own waiting is a sleep-and-retry loop. Writers in one process queue here instead.
_sqlite_writer = threading.Lock()


class Lock(IntEnum):
    """Work that only one transaction may do at a time. On SQLite, that is true of every write."""

    SCHEMA = 7_311_001
    CLAIM = 7_311_002
    ACCOUNTS = 7_311_003
    PROVIDERS = 7_311_004
    IMPORT = 7_311_005


@contextmanager
def transaction(lock: Lock | None = None) -> Iterator[None]:
    """Commit at the end and return the connection to the pool. An inner use joins the outer one."""
    session = db.session()
    if session.info.get("writing"):
        yield
        return
    session.rollback()  # forget what was read before, and wait for the lock empty-handed
    sqlite = is_sqlite()
    with _sqlite_writer if sqlite else nullcontext():
        session.info["writing"] = True
        try:
            connection().exec_driver_sql(_begin(sqlite, lock))
            yield
            session.commit()
        except BaseException:
            session.rollback()
            raise
        finally:
            session.info["writing"] = False


def _begin(sqlite: bool, lock: Lock | None) -> str:
    if sqlite:
        return "BEGIN IMMEDIATE"  # a deferred transaction that reads and then writes can fail at once
    return f"BEGIN; SELECT pg_advisory_xact_lock({lock.value})" if lock else "BEGIN"


def connection() -> Connection:
    return db.session.connection()


def execute(
    statement: Executable, values: Mapping[str, Any] | list[dict[str, Any]] | None = None
) -> CursorResult[*tuple[Any, ...]]:
    """Run a statement without the ORM's bookkeeping, which costs more than most of a run's statements."""
    return connection().execute(statement, values)


def release() -> None:
    """Return the connection to the pool before a slow call."""
    db.session.rollback()


def is_sqlite() -> bool:
    return db.engine.dialect.name == "sqlite"


def sqlite_file(settings: Settings) -> Path | None:
    url = database_url(settings)
    return Path(url.database or "") if url.get_backend_name() == "sqlite" else None


def database_url(settings: Settings) -> URL:
    if not settings.database_url:
        return URL.create("sqlite", database=str(settings.folder / "tellrun.db"))
    try:
        url = make_url(settings.database_url)
    except (ArgumentError, ValueError):
        url = URL.create("unreadable")
    if url.get_backend_name() in ("postgresql", "postgres"):
        return url.set(drivername="postgresql+psycopg")
    if url.get_backend_name() == "sqlite" and url.database not in (None, "", ":memory:"):
        return url.set(database=str(Path(url.database or "").absolute()))
    raise StartupError(
        "TELLRUN_DATABASE_URL must look like postgresql://user@host/name or sqlite:///file.db."
    )


def init_app(app: Flask, settings: Settings) -> None:
    options: dict[str, Any] = {
        "isolation_level": "AUTOCOMMIT",
        "hide_parameters": True,
        "pool_use_lifo": True,
        "pool_size": 20,
    }
    if path := sqlite_file(settings):
        if not settings.database_url:
            settings.create_folder()
        if not path.exists():
            path.touch(mode=0o600)  # SQLite gives its side files the same mode
        options |= {"max_overflow": -1, "connect_args": {"timeout": SQLITE_WAIT_SECONDS}}
    else:
        options |= {"max_overflow": 0, "pool_pre_ping": True, "connect_args": {"connect_timeout": 5}}
    app.config.update(SQLALCHEMY_DATABASE_URI=database_url(settings), SQLALCHEMY_ENGINE_OPTIONS=options)
    try:
        db.init_app(app)
    except ImportError:
        raise StartupError(
            "PostgreSQL needs its driver: install Tellrun with the [postgresql] extra."
        ) from None
    with app.app_context():
        prepare = _prepare_sqlite if path else _prepare_postgresql
        event.listen(db.engine, "connect", lambda driver, _: prepare(driver, settings))


def _prepare_sqlite(driver: sqlite3.Connection, settings: Settings) -> None:
    driver.executescript("PRAGMA synchronous = FULL; PRAGMA foreign_keys = ON; PRAGMA secure_delete = ON")
    # SQLite's own lower() knows only ASCII, and searches must find “Ärger” under “ärger”.
    driver.create_function("lower", 1, lambda text: text and text.lower(), deterministic=True)


def _prepare_postgresql(driver: Any, settings: Settings) -> None:
    # A process that freezes inside a transaction must not hold its locks for ever.
    driver.execute(f"SET idle_in_transaction_session_timeout = {int(max(settings.lease_seconds, 10) * 1000)}")
    # Every statement here is short. Compiling one costs more than it saves.
    driver.execute("SET jit = off")
