"""Runs migrations on the connection that Callshot passes, or else on the configured database."""

from alembic import context
from sqlalchemy import Connection

from app.settings import Settings
from app.store.database import Database
from app.store.tables import Table


def run(connection: Connection) -> None:
    context.configure(connection, target_metadata=Table.metadata, transactional_ddl=True)
    context.run_migrations()


if given := context.config.attributes.get("connection"):
    run(given)
else:
    settings = Settings.load()
    settings.home.mkdir(mode=0o700, parents=True, exist_ok=True)
    with Database(settings).engine.begin() as connection:
        run(connection)
