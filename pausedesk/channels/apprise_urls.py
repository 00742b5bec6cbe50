"""Sends one message to one Apprise URL, and says what came of it."""

import logging
import re
from collections.abc import Callable
from typing import TYPE_CHECKING
from urllib.parse import unquote

from pausedesk.channels.delivery import Sending
from pausedesk.errors import BadInput
from pausedesk.models.data import MASK, cut, storable

if TYPE_CHECKING:
    from apprise import NotifyBase

MOST_TRIES_FOR_SEVERAL = 8
"""For a URL with several recipients, some of whom may be getting each try though Apprise does not say so."""


class AppriseUrl:
    def __init__(self, url: str, name: str) -> None:
        try:
            from apprise import Apprise
        except ImportError:
            raise BadInput("The notify setting needs the notify extra: install pausedesk with [notify]") from None
        # Keep Apprise's log messages out of ours, because they can quote a URL with its secret.
        # `send` reads them down to INFO.
        logging.getLogger("apprise").propagate = False
        logging.getLogger("apprise").setLevel(logging.INFO)
        if (service := Apprise.instantiate(url)) is None:
            raise BadInput(f"Bad setting: {name} is not a URL that Apprise can use")
        self.name = f"{name} ({service.service_name})"
        self._service, self._apprise = service, Apprise(service)

    def send(self, title: str, body: str, attempt: int) -> Sending:
        with self._apprise.notify(title=title, body=body, body_format="text", log_level=logging.INFO) as result:
            if result:
                return Sending()
            logs = list(result.logs())
        causes = dict.fromkeys(entry.message for entry in logs if entry.level != "INFO")
        error = _without_secrets(" ".join(causes) or "Apprise gave no cause.", self._service)
        # Apprise reports on a URL as a whole. Only its log tells that some of the recipients got the message.
        reached_some = any(entry.message.startswith("Sent ") for entry in logs)
        is_spent = len(self._service) > 1 and attempt >= MOST_TRIES_FOR_SEVERAL
        return Sending(storable(cut(error, 500)), again=not (reached_some or is_spent))


def _without_secrets(text: str, service: "NotifyBase") -> str:
    def parts(url: str) -> set[str]:
        return set(re.findall(r"[\w.~+-]{4,}", unquote(url)))

    url: Callable[..., str] = service.url
    for secret in sorted(parts(url()) - parts(url(privacy=True)), key=len, reverse=True):
        text = text.replace(secret, MASK)
    return text
