"""Chooses the payment provider."""

import re
from dataclasses import dataclass
from importlib.util import find_spec
from typing import NoReturn
from urllib.parse import urlsplit

from pausedesk.errors import BadInput
from pausedesk.models.refunds.interfaces import Provider, ProviderUnavailable
from pausedesk.settings import Settings, is_loopback
from pausedesk.store.desk.database import Database
from pausedesk.store.refunds import live_provider
from pausedesk.store.refunds.sandbox import Sandbox


@dataclass
class _NotSetUp(Provider):
    """The desk's live provider, in a process that lacks its settings. A refund then waits for one that has them."""

    name: str

    def _refuse(self, *_: object, **__: object) -> NoReturn:
        raise ProviderUnavailable(
            f"This desk pays through {self.name}, and this process lacks the settings for that. "
            'Give it those, or set provider = "sandbox" to move no money',
            "set_up",
        )

    reference = record_of = send = look_up = period = payouts = notified = _refuse


def provider_for(settings: Settings, database: Database) -> Provider:
    """Once a desk has had a live provider, the sandbox is no longer the default: it would call refunds paid."""
    if settings.provider == "sandbox":
        live = None if "provider" in settings.model_fields_set else live_provider.recall(database)
        return _NotSetUp(live) if live else Sandbox(database)
    provider = _stripe(settings) if settings.provider == "stripe" else _wechat(settings)
    if provider.live:
        live_provider.remember(database, provider.name)
    return provider


def _wechat(settings: Settings) -> Provider:
    if settings.wechat is None:
        raise BadInput("Bad setting: WeChat Pay needs wechat.merchant_id, serial_no, private_key and apiv3_key")
    if settings.wechat.api_base is not None and not _is_private(settings.wechat.api_base):
        raise BadInput("Bad setting: wechat.api_base must be https://, or http:// on loopback")
    if not find_spec("wechatpayv3"):
        raise BadInput("WeChat Pay needs the wechat extra: install pausedesk with [wechat]")
    from pausedesk.refunds.wechat_provider import WeChatPay

    return WeChatPay(settings.wechat)


def _stripe(settings: Settings) -> Provider:
    key, base = settings.stripe.api_key, settings.stripe.api_base
    if key is None or not re.fullmatch(r"[sr]k_(test|live)_[A-Za-z0-9_]+", key.get_secret_value()):
        raise BadInput(
            "Bad setting: stripe.api_key must be a secret or restricted key, which starts with sk_test_, sk_live_, "
            "rk_test_ or rk_live_. Set it as PAUSEDESK_STRIPE__API_KEY"
        )
    if base is not None and not _is_private(base):
        raise BadInput("Bad setting: stripe.api_base is sent the key, so it must be https://, or http:// on loopback")
    if not find_spec("stripe"):
        raise BadInput("Stripe needs the stripe extra: install pausedesk with [stripe]")
    from pausedesk.refunds.stripe_provider import Stripe

    secret = settings.stripe.webhook_secret
    return Stripe(key.get_secret_value(), base, secret.get_secret_value() if secret else None)


def _is_private(url: str) -> bool:
    try:
        parts = urlsplit(url)
    except ValueError:
        return False
    host = parts.hostname or ""
    return bool(host) and (parts.scheme == "https" or (parts.scheme == "http" and is_loopback(host)))
