"""The playground: one form that previews, sends, queues or compares."""

from typing import Any

from flask import Blueprint, Response, url_for

from backend import configurations
from backend.errors import Invalid
from backend.fields import Fields, Uid, parse
from backend.reports import run_story
from backend.runs import access, submit
from backend.runs.submit import RunRequest
from backend.web.forms import Form, from_query, go, is_htmx, moment, submission_key, text
from backend.web.guard import actor

blueprint = Blueprint("playground", __name__, url_prefix="/playground")


class Opening(Fields):
    configuration: Uid | None = None
    like: Uid | None = None  # fill the form from this run
    run: Uid | None = None  # the same, and show it


@blueprint.get("")
def show() -> Response:
    opening = from_query(Opening)
    form = Form.of(RunRequest, configuration_uid=opening.configuration)
    if run_id := opening.run or opening.like:
        form.values |= submit.request_of(access.get(actor(), run_id))
    return _page(form, story=run_story.load(actor(), opening.run) if opening.run else None)


@blueprint.post("")
def act() -> Response:
    form, action, result = Form.of(RunRequest), text("action"), {}
    values = form.values | {"not_before": moment(form.values["not_before"])}
    key = submission_key(action, form.values, text("variant"))
    with form.catching():
        if action == "preview":
            result["preview"] = submit.preview(actor(), values)
        elif action == "compare":
            return _compare(values, key)
        elif action != "find":
            run_id = (submit.queue if action == "queue" else submit.send)(actor(), values, key)
            if not is_htmx():
                return go(url_for(".show", run=run_id, _anchor="result"))
            answer = form.render("playground/_answer.html", story=run_story.load(actor(), run_id))
            answer.content_location = url_for(".show", run=run_id)  # our script shows it, so a reload works
            return answer
    return form.render("playground/_answer.html", **result) if is_htmx() else _page(form, **result)


@blueprint.post("/ceiling")
def ceiling() -> Response:
    form = Form.of(RunRequest)
    return Form().render(
        "playground/_ticked.html", standing=_standing(form.values), configurations=configurations.every()
    )


def _page(form: Form, **result: Any) -> Response:
    every = configurations.every()
    form.values["configuration_uid"] = form.values["configuration_uid"] or (every[0].uid if every else None)
    return form.render(
        "playground/show.html", configurations=every, standing=_standing(form.values), **result
    )


def _standing(values: dict[str, Any]) -> submit.Preview | None:
    """The verdict on what is ticked, whatever the prompt will be."""
    try:
        return submit.preview(actor(), values | {"prompt": "…", "not_before": None})
    except Invalid:
        return None


def _compare(values: dict[str, Any], key: str | None) -> Response:
    first = parse(RunRequest, values)
    what, _, uid = text("variant").partition(":")
    if what == "configuration":
        changed: dict[str, Any] = {"configuration_uid": uid}
    elif what in ("snippet", "skill") and uid in values[f"{what}_uids"]:
        changed = {f"{what}_uids": [other for other in values[f"{what}_uids"] if other != uid]}
    else:
        raise Invalid({"variant": "Choose another configuration, or a ticked source to go without."})
    second = parse(RunRequest, values | changed)
    submit.preview(actor(), second)  # so that neither starts unless both can
    a, b = (submit.send(actor(), asked, key and f"{key}{n}") for n, asked in enumerate((first, second)))
    return go(url_for("agent_run.compare", a=a, b=b))
