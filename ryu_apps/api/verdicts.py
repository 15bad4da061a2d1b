"""The route by which edges fetch the operator's verdicts."""

from flask import Blueprint, Response, g, request

from flids_core.messages.verdicts import POLL_SECONDS, VerdictPoll
from ryu_apps.controller import Controller

LONGEST_POLL = 32 * 1024


def edge_routes(controller: Controller) -> Blueprint:
    routes = Blueprint("verdicts", __name__)

    @routes.post("/verdicts")
    def poll() -> Response:
        request.max_content_length = LONGEST_POLL
        news = controller.enforcer.verdicts.answer(
            g.edge, VerdictPoll.model_validate_json(request.data), wait=POLL_SECONDS
        )
        if news is None:
            return Response(status=204)
        return Response(news.model_dump_json(), mimetype="application/json")

    return routes
