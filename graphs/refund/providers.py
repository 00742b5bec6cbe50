"""Chooses the payment provider."""

from pausedesk.models.refunds import Provider
from pausedesk.settings import Settings


def provider_for(settings: Settings, sandbox: Provider) -> Provider:
    return sandbox
