"""Calls Slack's Web API, and turns each way of failing into one error."""

import logging
from datetime import timedelta
from http.client import HTTPException
from typing import Any

from pausedesk.errors import BadInput, Unavailable
from pausedesk.models.data import cut, storable
from pausedesk.sections import SlackSettings

try:
    from slack_sdk import WebClient
    from slack_sdk.errors import SlackApiError, SlackClientError
except ImportError:
    raise BadInput("The slack setting needs the slack extra: install pausedesk with [slack]") from None

TIMEOUT_SECONDS = 10
LOGGER = logging.Logger("slack", logging.CRITICAL)
"""For Slack's libraries, whose messages quote whole payloads."""


class SlackFailed(Unavailable):
    def __init__(self, method: str, cause: str, rest: timedelta | None = None, *, is_refusal: bool = False) -> None:
        super().__init__(f"Slack's {method} failed: {cause}")
        self.cause, self.rest, self.is_refusal = cause, rest, is_refusal


class Web:
    def __init__(self, settings: SlackSettings) -> None:
        # Its own retries would post a message twice.
        self.client = WebClient(
            settings.bot_token.get_secret_value(), settings.api_base, TIMEOUT_SECONDS, logger=LOGGER, retry_handlers=[]
        )

    def call(self, method: str, **arguments: Any) -> Any:
        try:
            return getattr(self.client, method.replace(".", "_"))(**arguments).data
        except SlackApiError as error:
            status, headers = error.response.status_code, {k.lower(): v for k, v in error.response.headers.items()}
            if status == 429:
                seconds = str(headers.get("retry-after"))
                rest = timedelta(seconds=min(int(seconds), 3600) if seconds.isdecimal() else 60)
                raise SlackFailed(method, "ratelimited", rest) from None
            cause = storable(cut(str(error.response.get("error")), 80)) if status == 200 else f"status {status}"
            raise SlackFailed(method, cause, is_refusal=status == 200) from None
        except (OSError, HTTPException, SlackClientError) as error:
            raise SlackFailed(method, f"no answer ({type(error).__name__})") from None
