"""Who is behind a request."""

from typing import Annotated

from fastapi import Depends, Request

from pausedesk.access import OPERATOR
from pausedesk.desk import Desk
from pausedesk.models.people import Person


def desk_of(request: Request) -> Desk:
    desk: Desk = request.app.state.desk
    return desk


async def caller(request: Request) -> Person:
    return OPERATOR


Who = Annotated[Person, Depends(caller)]
