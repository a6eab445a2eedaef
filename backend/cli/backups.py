"""`backup` and `restore`."""

import os
from pathlib import Path

import click

from backend.cli.shared import say


@click.command()
@click.argument("file", type=click.Path(dir_okay=False, path_type=Path))
def backup(file: Path) -> None:
    """Write the embedded database and its key to one file. Safe while serving.

    \b
    Example:
      tellrun backup tellrun-backup.zip
    """
    from backend.operations import backup as backups
    from backend.settings import Settings

    backups.write(Settings.from_environment(os.environ), file)
    say(f"Wrote {file}. It holds the key to your providers' credentials, so keep it private.")


@click.command()
@click.argument("file", type=click.Path(exists=True, dir_okay=False, path_type=Path))
def restore(file: Path) -> None:
    """Restore a backup into a data folder that has no database yet.

    \b
    Example:
      TELLRUN_HOME=restored tellrun restore tellrun-backup.zip
    """
    from backend.operations import backup as backups
    from backend.settings import Settings

    settings = Settings.from_environment(os.environ)
    backups.restore(settings, file)
    say(f"Restored into {settings.folder}.")
