"""Composing: turning the uids of a request into text, and noting which of them did not arrive.

This happens once for each run, when it starts. Everything later works from the stored result.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import Any, NamedTuple

from sqlalchemy import and_, bindparam, select

from backend.db import execute, while_unchanged
from backend.library import lookup
from backend.library.lookup import Key, Record
from backend.models import DropReason, Revision, RunSource, SourceKind, SystemPrompt
from backend.tools.builtin import READ_SKILL_FILE
from backend.trust import DataClass


class Forced(NamedTuple):
    """A source as a request names it. The revision only serves to notice an edit."""

    kind: SourceKind
    uid: int
    revision: int | None


class Injected(NamedTuple):
    kind: SourceKind
    uid: int
    name: str
    revision: int
    data_class: DataClass | None
    forced: bool
    changed_from: int | None
    text: str = ""
    file_paths: Sequence[str] = ()


class Dropped(NamedTuple):
    kind: SourceKind
    uid: int
    name: str | None
    reason: DropReason
    by: str | None
    at: datetime | None


@dataclass(frozen=True)
class RunAugmentation:
    """Everything that a run adds to its prompt, and what it asked for in vain."""

    system_prompt_uid: int
    system_prompt: str
    tools: Sequence[str]
    max_rounds: int
    injected: Sequence[Injected]
    dropped: Sequence[Dropped] = ()


_SYSTEM_PROMPT = select(SystemPrompt.text).where(SystemPrompt.uid == bindparam("uid"))


def compose(configuration: Any, forced: Sequence[Forced]) -> RunAugmentation:
    asked = {(SourceKind(kind), uid): revision for kind, uid, revision in forced}
    attached = lookup.keys_of(configuration.snippet_uids, configuration.skill_uids)
    wanted = sorted(dict.fromkeys([*attached, *asked]), key=lambda key: key[0] is SourceKind.SKILL)
    found, passed_over = lookup.for_composing(wanted)

    injected = [_injected(record, asked) for record in found]
    arrived = {record.key for record in found}
    absent = {record.key: record for record in passed_over}
    has_files = any(source.file_paths for source in injected)
    return RunAugmentation(
        system_prompt_uid=configuration.system_prompt_uid,
        system_prompt=_system_prompt(configuration.system_prompt_uid),
        tools=list(dict.fromkeys([*configuration.tools, *([READ_SKILL_FILE.name] if has_files else [])])),
        max_rounds=configuration.max_rounds,
        injected=injected,
        dropped=[_dropped(key, absent.get(key)) for key in asked if key not in arrived],
    )


def _injected(record: Record, asked: dict[Key, int | None]) -> Injected:
    asked_revision = asked.get(record.key)
    return Injected(
        record.kind,
        record.uid,
        record.name,
        record.revision,
        record.data_class,
        forced=record.key in asked,
        changed_from=asked_revision if asked_revision != record.revision else None,
        text=record.text,
        file_paths=record.file_paths,
    )


def _dropped(key: Key, record: Record | None) -> Dropped:
    if record is None:
        return Dropped(*key, None, DropReason.GONE, None, None)
    if record.deleted_at:
        return Dropped(*key, record.name, DropReason.GONE, record.deleted_by, record.deleted_at)
    return Dropped(*key, record.name, DropReason.DEACTIVATED, record.switched_by, record.switched_at)


@while_unchanged
def _system_prompt(uid: int) -> str:
    text: str = execute(_SYSTEM_PROMPT, {"uid": uid}).scalar_one()
    return text if text.strip() else ""


class Receipt(NamedTuple):
    injected: list[Injected]
    dropped: list[Dropped]


_LINES = (
    select(*RunSource.__table__.columns)
    .where(RunSource.run_id.in_(bindparam("runs", expanding=True)))
    .order_by(RunSource.run_id, RunSource.position)
)
_LINES_WITH_TEXT = _LINES.add_columns(Revision.text, Revision.file_paths).outerjoin(
    Revision, and_(Revision.source_uid == RunSource.uid, Revision.number == RunSource.revision)
)


def stored_receipts(run_ids: Sequence[int], with_text: bool = False) -> dict[int, Receipt]:
    receipts = {run_id: Receipt([], []) for run_id in run_ids}
    for line in execute(_LINES_WITH_TEXT if with_text else _LINES, {"runs": run_ids}).all():
        injected, dropped = receipts[line.run_id]
        if line.drop_reason:
            dropped.append(
                Dropped(line.kind, line.uid, line.name, line.drop_reason, line.dropped_by, line.dropped_at)
            )
        else:
            injected.append(
                Injected(**{name: getattr(line, name) for name in Injected._fields if hasattr(line, name)})
            )
    return receipts


def stored_augmentation(run_id: int, facts: dict[str, Any]) -> RunAugmentation:
    """The composition of a run that has started, from its receipt and the facts of its `composed` step."""
    return RunAugmentation(
        facts["system_prompt_uid"],
        _system_prompt(facts["system_prompt_uid"]),
        facts["tools"],
        facts["max_rounds"],
        *stored_receipts([run_id], with_text=True)[run_id],
    )
