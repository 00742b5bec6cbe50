"""The route on which the payment provider tells of a refund. Its signature stands in for a token."""

from starlette.concurrency import run_in_threadpool
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

from pausedesk.api.answers import answer, problem
from pausedesk.api.callers import MAX_BODY
from pausedesk.bootstrap.desk import Desk
from pausedesk.errors import DeskError, NotAllowed


def provider_route(desk: Desk) -> Route:
    async def notified(request: Request) -> Response:
        body = b""
        async for chunk in request.stream():
            if len(body := body + chunk) > MAX_BODY:
                return problem(HTTPException(413, f"A notification has at most {MAX_BODY:,} bytes"))
        try:
            await run_in_threadpool(desk.refunds.remedies.notified, request.headers, body)
        except NotAllowed as refusal:
            # This is the form that WeChat Pay asks for. Stripe reads only the status.
            return answer({"code": "FAIL", "message": str(refusal)}, 403)
        except DeskError as error:
            return problem(error)
        return Response(status_code=204)

    return Route(f"/hooks/{desk.settings.provider}", notified, methods=["POST"])
