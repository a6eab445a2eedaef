"""The ceiling: may what this transcript carries go to this provider, as both stand now?"""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

from backend.actor import Actor
from backend.audit import Action
from backend.library import lookup
from backend.models import StepKind
from backend.providers.messages import Endpoint
from backend.runs.compose import RunAugmentation
from backend.runs.conditions import Conditions
from backend.runs.trace import RunTrace
from backend.runs.transcript import Transcript
from backend.tools import catalog
from backend.trust import Carried, Verdict, strictest

TELLRUN = Actor.system("Tellrun")


@dataclass(frozen=True)
class Ruling:
    verdict: Verdict
    refused: bool
    deleted: list[Carried]  # with their last class; they count for nothing in the verdict

    @property
    def withheld(self) -> list[Carried]:
        """Deleting a source is no way past the ceiling: its text stays behind instead."""
        return [source for source in self.deleted if not self.verdict.zone.admits(source.data_class)]


def judge(
    augmentation: RunAugmentation,
    transcript: Transcript,
    conditions: Conditions,
    endpoint: Endpoint,
    about_to_call: Iterable[Carried] = (),
) -> Ruling:
    existing, deleted = lookup.for_text_already_sent(
        [(source.kind, source.uid) for source in augmentation.injected]
    )
    items = [*map(carried, existing), *_tools_with_results(transcript), *about_to_call]
    if augmentation.system_prompt:
        configuration = conditions.configuration
        replaced = augmentation.system_prompt_uid != configuration.system_prompt_uid
        name = configuration.name + (" (an earlier wording)" if replaced else "")
        items.insert(0, Carried("system prompt", configuration.uid, name, conditions.system_prompt_class))
    verdict = Verdict(endpoint.name, endpoint.zone, strictest(items))
    return Ruling(verdict, conditions.enforced and not verdict.allowed, [*map(carried, deleted)])


def judge_resume(trace: RunTrace, conditions: Conditions, denied: Iterable[str] = ()) -> Ruling:
    """A resume also answers for the results that its calls are about to add."""
    calls = [
        call for call in trace.transcript.open_calls if not (call.error or call.denied or call.key in denied)
    ]
    tools = catalog.find({call.tool for call in calls} & set(conditions.configuration.tools))
    upcoming = [tools[call.tool].carried for call in calls if call.tool in tools]
    return judge(trace.augmentation, trace.transcript, conditions, conditions.endpoint, upcoming)


def record_refusal(
    trace: RunTrace, verdict: Verdict, actor: Actor | None = None, reopened: bool = False
) -> None:
    by = actor.name if actor else None
    trace.add(StepKind.REFUSED, by=by, reopened=reopened, **facts_of(verdict))
    trace.audit(actor or TELLRUN, Action.REFUSED, verdict.message)


def facts_of(verdict: Verdict) -> dict[str, Any]:
    source = vars(verdict.strictest) if verdict.strictest else None
    return {"message": verdict.message, "zone": verdict.zone, "source": source}


def carried(record: lookup.Record) -> Carried:
    return Carried(record.kind, record.uid, record.name, record.data_class)


def _tools_with_results(transcript: Transcript) -> list[Carried]:
    results = [call.result.facts for call in transcript.calls.values() if call.result]
    served = [facts for facts in results if facts["server_uid"]]
    classes = catalog.server_classes({facts["server_uid"] for facts in served})
    return [
        Carried("tool", facts["server_uid"], facts["tool"], classes[facts["server_uid"]]) for facts in served
    ]
