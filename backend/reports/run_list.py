"""Lists of runs, newest first. Each filter has an index that is already in that order."""

from collections.abc import Collection, Sequence
from datetime import tzinfo
from functools import cache
from typing import Annotated, Any

from pydantic import Field
from sqlalchemy import (
    ColumnElement,
    Executable,
    Text,
    bindparam,
    func,
    literal_column,
    or_,
    select,
    type_coerce,
    union_all,
)

from backend import configurations
from backend.actor import Actor
from backend.batches.control import rows_of
from backend.db import AnySelect, db, execute, unindexed
from backend.fields import Fields, Line, Uid
from backend.models import Configuration, Run, RunSource, Source, Status, User
from backend.paging import Page
from backend.reports.period import Day, Period

MOST_COUNTED = 100


class RunFilter(Fields):
    status: Status | None = None
    has_drops: bool = False
    source: Uid | None = Field(None, description="Runs whose receipt names this source.")
    revision: Uid | None = Field(None, description="With `source`: runs that got this revision.")
    awaiting: Uid | None = Field(
        None, description="Runs that have not started, and will ask for this source."
    )
    configuration: Uid | None = None
    person: Uid | None = None
    batch: Uid | None = None
    since: Day | None = None
    until: Day | None = None
    text: Line = Field("", description="In the prompt or the answer. Without `since`, it covers 30 days.")
    cursor: Uid | None = None
    limit: Annotated[int, Field(ge=1, le=200)] = 50

    def period(self, zone: tzinfo) -> Period:
        if self.text and not self.since:
            return Period.recent(zone, last=self.until)
        return Period(self.since, self.until, zone)


_PERSON = select(User.name).where(User.uid == Run.user_uid)
_CONFIGURATION = select(Configuration.name).where(Configuration.uid == Run.configuration_uid)
LINES: AnySelect = (
    select(Run.id, Run.status, Run.reason, Run.created_at, Run.drop_count, Run.batch_id, Run.batch_row)
    .add_columns(Run.purged, func.substr(Run.prompt, 1, 160).label("prompt"))
    .add_columns(_PERSON.label("person"), _CONFIGURATION.label("configuration"))
    .select_from(Run)
)
HAS_DROPS = Run.drop_count > literal_column("0")  # spelled as in the partial index, or it would not be used
NOT_STARTED = (Run.status == Status.QUEUED) & Run.started_at.is_(None)


def page(actor: Actor, wanted: RunFilter, zone: tzinfo) -> Page:
    query, order = LINES, Run.id
    if wanted.source is not None:
        query, order = query.join(RunSource).where(names_source(wanted.source)), RunSource.run_id
        if wanted.revision is not None:
            query = query.where(RunSource.revision == wanted.revision)
    if wanted.awaiting is not None:
        source = db.session.get(Source, wanted.awaiting)
        query = query.where(NOT_STARTED, asks_for(source) if source else Run.id.is_(None))
    if wanted.batch is not None:
        query, order = query.where(rows_of(wanted.batch)), Run.batch_row  # type: ignore[assignment]
    if wanted.has_drops:
        query = query.where(HAS_DROPS)
    if wanted.text:
        query = query.where(
            or_(*(part.icontains(wanted.text, autoescape=True) for part in (Run.prompt, Run.answer)))
        )
    equal = (
        (Run.status, wanted.status),
        (Run.configuration_uid, wanted.configuration),
        (Run.user_uid, wanted.person),
    )
    query = query.where(*(column == value for column, value in equal if value is not None))
    query = visible(actor, query).where(*wanted.period(zone).conditions(Run.id if wanted.batch else order))

    by_row = wanted.batch is not None  # a batch reads from its first row down
    if wanted.cursor is not None:
        query = query.where(order > wanted.cursor if by_row else order < wanted.cursor)
    rows = execute(query.order_by(order if by_row else order.desc()).limit(wanted.limit + 1)).all()
    return Page.cut(rows, wanted.limit, "batch_row" if by_row else "id")


def lines(run_ids: Collection[int]) -> Sequence[Any]:
    return execute(LINES.where(Run.id.in_(run_ids)).order_by(Run.id.desc())).all()


def visible(actor: Actor, query: AnySelect) -> AnySelect:
    return query if actor.sees_every_run else query.where(Run.user_uid == actor.uid)


def names_source(uid: int) -> ColumnElement[bool]:
    """A run may have asked for this uid as the other kind, which is another source."""
    return (RunSource.uid == uid) & (
        RunSource.kind == select(Source.kind).where(Source.uid == uid).scalar_subquery()
    )


def forces(source: Source) -> ColumnElement[bool]:
    return type_coerce(Run.forced, Text).contains(f'["{source.kind}",{source.uid}]')


def asks_for(source: Source) -> ColumnElement[bool]:
    attached = [configuration.uid for configuration in configurations_with(source)]
    return forces(source) | Run.configuration_uid.in_(attached)


def configurations_with(source: Source) -> list[Configuration]:
    return [found for found in configurations.every() if source.uid in getattr(found, f"{source.kind}_uids")]


def waiting_for(actor: Actor, after: int = 0, limit: int = MOST_COUNTED) -> list[int]:
    """The runs that this person can move on, oldest first."""
    query = _waiting(decides_all=actor.sees_every_run, answers_all=actor.is_admin)
    return sorted(execute(query, {"person": actor.uid, "after": after, "limit": limit}).scalars())[:limit]


@cache
def _waiting(decides_all: bool, answers_all: bool) -> Executable:
    """Every page asks, and building the statement takes longer than running it."""
    parts = []
    for status, takes_all in (
        (Status.WAITING_FOR_APPROVAL, decides_all),
        (Status.WAITING_FOR_INPUT, answers_all),
    ):
        # Few runs wait, and one person may have very many.
        own = [] if takes_all else [unindexed(Run.user_uid) == bindparam("person")]
        part = select(Run.id).where(Run.status == status, Run.id > bindparam("after"), *own)
        parts.append(select(part.order_by(Run.id).limit(bindparam("limit")).subquery()))
    return union_all(*parts)
