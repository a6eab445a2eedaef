"""Backups of the embedded database: one zip with a consistent copy of it, and the key to its credentials."""

import os
import shutil
import sqlite3
import tempfile
import zipfile
import zlib
from contextlib import closing
from pathlib import Path

from backend import vault
from backend.engines import sqlite_file
from backend.errors import Conflict, TellrunError
from backend.operations.schema import require_known
from backend.settings import Settings

DATABASE, KEY = "tellrun.db", "secret.key"


def write(settings: Settings, target: Path) -> None:
    database = _embedded(settings)
    if not database.exists():
        raise TellrunError(f"There is no database at {database}. Check TELLRUN_HOME.")
    if target.exists():
        raise Conflict(f"{target} exists already. Choose another name.")
    with tempfile.TemporaryDirectory(dir=target.parent) as scratch:
        copy, draft = Path(scratch, DATABASE), Path(scratch, "backup.zip")
        with closing(sqlite3.connect(database)) as live, closing(sqlite3.connect(copy)) as snapshot:
            live.backup(snapshot)  # in one step, which reads one state while others go on writing
            snapshot.executescript("DELETE FROM worker")  # they serve the original, not its copy
        with zipfile.ZipFile(draft, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
            archive.write(copy, DATABASE)
            archive.writestr(KEY, vault.load_secret_key(settings))
        draft.chmod(0o600)
        draft.replace(target)


def restore(settings: Settings, source: Path) -> None:
    """Only into a data folder without a database, so that a restore can never destroy anything."""
    database = _embedded(settings)
    if database.exists() or Path(f"{database}-wal").exists():
        fix = "Move that folder away, or set TELLRUN_HOME to a new one"
        raise Conflict(f"{database.parent} has a database already. {fix}.")
    settings.create_folder()
    with tempfile.TemporaryDirectory(dir=database.parent) as scratch:
        copy = Path(scratch, DATABASE)
        try:
            with (
                zipfile.ZipFile(source) as archive,
                archive.open(DATABASE) as packed,
                copy.open("wb") as unpacked,
            ):
                shutil.copyfileobj(packed, unpacked)
                key = archive.read(KEY)
            with closing(sqlite3.connect(copy)) as restored:
                require_known(restored.execute("SELECT version_num FROM alembic_version").fetchone()[0])
        except (zipfile.BadZipFile, zlib.error, KeyError, sqlite3.DatabaseError):
            raise TellrunError(f"{source} is not a Tellrun backup, or it is damaged.") from None
        key_file = vault.key_file(settings)
        if key_file.exists() and key_file.read_bytes().strip() != key:
            raise Conflict(f"{key_file} holds another key. Set TELLRUN_HOME to a new folder.")
        key_file.touch(mode=0o600)
        key_file.write_bytes(key)
        os.chmod(copy, 0o600)
        copy.replace(database)


def _embedded(settings: Settings) -> Path:
    if path := sqlite_file(settings):
        return path
    raise TellrunError(
        "This command is for the embedded database. For PostgreSQL, use pg_dump and keep the secret key."
    )
