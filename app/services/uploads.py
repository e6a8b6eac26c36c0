"""Who may add points and artefacts to a run: a job's lease holder, or an external run's owner."""

from sqlalchemy.orm import Session

from app.services import leases, results
from app.services.access import Caller, require_role
from app.store.tables import Attempt, Run


def require_role_for(caller: Caller, lease: str | None) -> None:
    """Call before looking the run up, so that a stranger learns nothing about it."""
    require_role(caller, "worker" if lease else "researcher")


def authorise(session: Session, caller: Caller, run: Run, lease: str | None) -> Attempt | None:
    if lease:
        return leases.held_attempt(session, run, lease)
    results.require_uploader(caller, run)
    # An external run's curves and files often follow its last result.
    if run.state == "stopped":
        results.require_open(run)
    return None
