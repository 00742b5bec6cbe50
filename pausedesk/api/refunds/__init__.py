"""The route on which the payment provider tells of a refund."""

from collections.abc import Mapping

from starlette.responses import Response
from starlette.routing import Route

from pausedesk.api.answers import answer, problem
from pausedesk.api.hooks import hook
from pausedesk.bootstrap.desk import Desk
from pausedesk.errors import DeskError, NotAllowed


def provider_route(desk: Desk) -> Route:
    def notified(body: bytes, headers: Mapping[str, str]) -> Response:
        try:
            desk.refunds.remedies.notified(headers, body)
        except NotAllowed as refusal:
            # This is the form that WeChat Pay asks for. Stripe reads only the status.
            return answer({"code": "FAIL", "message": str(refusal)}, 403)
        except DeskError as error:
            return problem(error)
        return Response(status_code=204)

    return hook(desk.settings.provider, notified)
