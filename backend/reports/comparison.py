"""Why did these two runs differ? The causes, most likely first."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

from backend.models import Key, StepKind
from backend.reports import difference
from backend.reports.difference import Piece
from backend.reports.run_story import Story
from backend.runs.compose import system_prompt
from backend.runs.wording import drop_cause, drop_name
from backend.text import to_json

ABSENT = "not asked for"


@dataclass(frozen=True)
class Cause:
    kind: str
    subject: str
    a: str = ""
    b: str = ""
    differences: dict[str, list[Piece]] = field(default_factory=dict)


def causes(a: Story, b: Story) -> list[Cause]:
    if not (a.run.started_at and b.run.started_at):
        return []
    return [
        *_sources(a, b),
        *_order(a, b),
        *_classes(a, b),
        *_zones(a, b),
        *_texts(a, b),
        *_circumstances(a, b),
    ]


def _sources(a: Story, b: Story) -> Iterator[Cause]:
    fates_a, fates_b = _fates(a), _fates(b)
    for (kind, uid), (name, _, _) in (fates_a | fates_b).items():
        _, fate_a, old = fates_a.get((kind, uid), (name, ABSENT, None))
        _, fate_b, new = fates_b.get((kind, uid), (name, ABSENT, None))
        if fate_a != fate_b:
            purged = a.run.purged or b.run.purged
            differences = difference.between_revisions(uid, old, new) if old and new and not purged else {}
            yield Cause(kind, name, fate_a, fate_b, differences)


def _order(a: Story, b: Story) -> Iterator[Cause]:
    shared = {line.uid for line in a.receipt.injected} & {line.uid for line in b.receipt.injected}
    order_a, order_b = ([line for line in story.receipt.injected if line.uid in shared] for story in (a, b))
    if [line.uid for line in order_a] != [line.uid for line in order_b]:
        names_a, names_b = (", ".join(line.name for line in order) for order in (order_a, order_b))
        yield Cause("order", "Order of sources", names_a, names_b)


def _classes(a: Story, b: Story) -> Iterator[Cause]:
    later = {line.uid: line.data_class for line in b.receipt.injected}
    for line in a.receipt.injected:
        if (other := later.get(line.uid, line.data_class)) != line.data_class:
            yield Cause("setting", f"Class of {line.name}", line.data_class or "none", other or "none")


def _zones(a: Story, b: Story) -> Iterator[Cause]:
    zones_a, zones_b = _providers_by_zone(a), _providers_by_zone(b)
    if zones_a and zones_b and zones_a.keys() != zones_b.keys():
        in_a, in_b = (
            ", ".join(f"{zone} ({name})" for zone, name in zones.items()) for zones in (zones_a, zones_b)
        )
        yield Cause("setting", "Zone", in_a, in_b)


def _providers_by_zone(story: Story) -> dict[str, str]:
    """Where the run was sent, or was refused to be sent."""
    places = (step.destination or step.facts for step in story.of_kind(StepKind.MODEL, StepKind.REFUSED))
    return {place["zone"]: place["provider"] for place in places}


def _fates(story: Story) -> dict[Key, tuple[str, str, int | None]]:
    withheld = {
        source["uid"] for step in story.of_kind(StepKind.WITHHELD) for source in step.facts["sources"]
    }
    fates: dict[Key, tuple[str, str, int | None]] = {}
    for line in story.receipt.injected:
        later = ", later withheld" if line.uid in withheld else ""
        fates[line.kind, line.uid] = (line.name, f"revision {line.revision}{later}", line.revision)
    for drop in story.receipt.dropped:
        fates[drop.kind, drop.uid] = (drop_name(drop), f"dropped: {drop_cause(drop)}", None)
    return fates


def _texts(a: Story, b: Story) -> Iterator[Cause]:
    pairs = {"System prompt": (_system_prompt(a), _system_prompt(b))}
    if not (a.run.purged or b.run.purged):
        pairs["Prompt"] = (a.run.prompt, b.run.prompt)
    for subject, (old, new) in pairs.items():
        if old != new:
            yield Cause("text", subject, differences={"Text": difference.between(old, new)})


def _system_prompt(story: Story) -> str:
    return system_prompt(story.of_kind(StepKind.COMPOSED)[0].facts["system_prompt_uid"])


def _circumstances(a: Story, b: Story) -> Iterator[Cause]:
    facts_a, facts_b = _facts(a), _facts(b)
    for subject in facts_a:
        if subject in facts_b and facts_a[subject] != facts_b[subject]:
            yield Cause("setting", subject, facts_a[subject] or "none", facts_b[subject] or "none")


def _facts(story: Story) -> dict[str, str]:
    sends = [step.facts for step in story.of_kind(StepKind.MODEL)]
    decisions = [step.content for step in story.of_kind(StepKind.DECISION) if step.content]
    decided = [call for decision in decisions for call in decision["calls"]]
    refusals = [step.facts["message"] for step in story.of_kind(StepKind.REFUSED)]
    return {
        "Configuration": story.of_kind(StepKind.COMPOSED)[0].facts["configuration"],
        "Refusal by the ceiling": refusals[-1] if refusals else "",
        **(_facts_of_sends(sends) if sends else {}),
        "Edited tool arguments": "; ".join(
            f"{c['tool']} {to_json(c['edited'])}" for c in decided if "edited" in c
        ),
        "Denied calls": ", ".join(
            call["tool"] for call in decided if not call["approve"] and not call["happened"]
        ),
        "Answers given": "; ".join(
            to_json(step.content["values"]) for step in story.of_kind(StepKind.INPUT) if step.content
        ),
    }


def _facts_of_sends(sends: list[dict[str, Any]]) -> dict[str, str]:
    """A run that never reached a model has none of these, and that is an effect, not a cause."""
    return {
        "Model": ", ".join(dict.fromkeys(f"{send['model']} at {send['provider']}" for send in sends)),
        "Options": "; ".join(f"{name} {value}" for name, value in sends[0]["options"].items()),
        "Tools offered": ", ".join(sends[0]["tools"]),
    }
