"""Makes the database itself refuse to edit or delete the record."""

from alembic import op

revision = "0002"
down_revision = "0001"

APPEND_ONLY = (
    "versions", "results", "points", "logs", "artefacts", "environments", "verdicts", "ledger",
)  # fmt: skip
# These rows change while work goes on, and are fixed once the condition holds.
FIXED_WHEN = {
    "attempts": "OLD.ended_at IS NOT NULL",
    "runs": "OLD.state IN ('complete', 'abandoned')",
}
NEVER_DELETED = (*APPEND_ONLY, *FIXED_WHEN, "studies", "jobs")
REFUSAL = "the record is append-only"


def upgrade() -> None:
    postgresql = op.get_bind().dialect.name == "postgresql"
    if postgresql:
        op.execute(
            "CREATE FUNCTION refuse_change() RETURNS trigger LANGUAGE plpgsql AS "
            f"$$ BEGIN RAISE integrity_constraint_violation USING MESSAGE = '{REFUSAL}'; END $$"
        )
        refuse = "EXECUTE FUNCTION refuse_change()"
    else:
        refuse = f"BEGIN SELECT RAISE(ABORT, '{REFUSAL}'); END"

    def forbid(event: str, table: str, scope: str = "FOR EACH ROW") -> None:
        op.execute(f"CREATE TRIGGER {table}_no_{event} BEFORE {event} ON {table} {scope} {refuse}")

    for table in APPEND_ONLY:
        forbid("update", table)
    for table, condition in FIXED_WHEN.items():
        forbid("update", table, f"FOR EACH ROW WHEN ({condition})")
    for table in NEVER_DELETED:
        forbid("delete", table)
        if postgresql:
            forbid("truncate", table, "FOR EACH STATEMENT")
