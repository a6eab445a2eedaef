"""The pages of batches."""

from typing import Any

from flask import Blueprint, Response, render_template, request, url_for

from backend import configurations
from backend.batches import control, progress, results, submit
from backend.errors import NotFound
from backend.fields import Fields, Uid
from backend.library import lookup, sources
from backend.models import Status
from backend.reports import run_story, waiting
from backend.runs.submit import RunRequest
from backend.spreadsheets import download
from backend.text import plural
from backend.web.forms import Form, fingerprint, from_query, go, saving, text
from backend.web.guard import actor, takes_upload

blueprint = Blueprint("batches", __name__, url_prefix="/batches")


class Paging(Fields):
    cursor: Uid | None = None


@blueprint.get("")
def index() -> str:
    page = progress.listing(actor(), from_query(Paging).cursor, 20)
    counts = progress.counts([batch.id for batch in page.rows])
    return render_template("batches/index.html", batches=page.rows, counts=counts, following=page.next)


@blueprint.route("/new", methods=["GET", "POST"])
@takes_upload
def new() -> Response:
    form, token, shown = Form.of(RunRequest), text("upload"), dict[str, Any]()
    if chosen := request.files.get("file"):
        token = submit.keep_upload(actor(), chosen.filename or "", chosen.read())
    with form.catching():
        if token or saving():
            upload = submit.kept_upload(actor(), token)
            shown["filename"], content = upload.filename, upload.content
            shown["sheet"] = submit.read_sheet(content, text("prompt"))  # its columns help with the prompt
            if saving() and text("prompt"):
                planned = submit.plan(shown["sheet"], form.values)
                shown["previewed"] = fingerprint(token, form.values)
                if text("action") == "queue" and text("previewed") == shown["previewed"]:
                    return go(
                        url_for(".show", batch_id=submit.queue(actor(), shown["filename"], planned, token).id)
                    )
                shown["preview"] = submit.preview(actor(), planned)
                if text("action") == "queue":
                    form.message = (
                        "You changed something after the preview. Look at the new one, then queue it."
                    )
    form.values["file"] = None
    return form.render("batches/new.html", configurations=configurations.every(), token=token, **shown)


@blueprint.get("/<int:batch_id>")
def show(batch_id: int) -> Response | str:
    batch, counts = control.get(actor(), batch_id), progress.counts([batch_id])[batch_id]
    version = ".".join(map(str, [batch.paused, *counts.by_status.values()]))
    if version == request.args.get("version"):
        return Response(status=204)
    groups = progress.groups(batch_id)
    return render_template(
        "batches/_progress.html" if "version" in request.args else "batches/show.html",
        batch=batch,
        counts=counts,
        version=version,
        groups=groups,
        first_rows=progress.first_rows(batch_id),
        still_off=_still_off(groups),
        wait=waiting.of_batch(batch_id) if not counts.by_status[Status.RUNNING] else None,
        time_left=progress.time_left(batch, counts),
    )


@blueprint.post("/<int:batch_id>/<action>")
def act(batch_id: int, action: str) -> Response:
    if action not in control.ACTIONS:
        raise NotFound("There is nothing at this address.")
    if "switch_on" in request.form:
        for record in _still_off(progress.groups(control.get(actor(), batch_id).id)):
            sources.switch(actor(), record.kind, [record.uid], True)
    queued = control.ACTIONS[action](actor(), batch_id)
    return go(
        url_for(".show", batch_id=batch_id),
        "" if queued is None else f"{plural(queued, 'row')} queued again.",
    )


@blueprint.get("/<int:batch_id>/results.<any(csv, xlsx):extension>")
def results_of(batch_id: int, extension: str) -> Response:
    return download(
        results.table(control.get(actor(), batch_id), request.url_root), f"batch-{batch_id}", extension
    )


def _still_off(groups: list[progress.Group]) -> list[lookup.Record]:
    return run_story.still_off([drop for group in groups for drop in group.receipt.dropped])
