"""Signed calls to WeChat Pay's API v3, through the `wechatpayv3` package, with the checks that it leaves out."""

import hashlib
import threading
import time
from collections.abc import Mapping
from datetime import date
from typing import Any
from urllib.parse import urlsplit

import requests
from wechatpayv3.core import Core
from wechatpayv3.type import RequestType

from pausedesk.errors import BadInput, NotAllowed
from pausedesk.models.data import cut
from pausedesk.models.refunds import Trouble
from pausedesk.models.refunds.interfaces import ProviderUnavailable
from pausedesk.refunds.patience import Busy
from pausedesk.refunds.replies import Name, ProviderReply, expect, well_formed
from pausedesk.sections import WeChatSettings

NAME = "WeChat Pay"
TIMEOUT_SECONDS = 30
QUIET_SECONDS = 60
MAX_AGE_SECONDS = 300
CERTIFICATES_KEPT_SECONDS = 60
_TROUBLES: dict[str, Trouble] = {
    "NOT_ENOUGH": "balance",
    **dict.fromkeys(("SIGN_ERROR", "MCH_NOT_EXISTS", "RESOURCE_NOT_EXISTS", "ORDER_NOT_EXIST"), "set_up"),
}


class Refusal(ProviderUnavailable):
    """An error with one of WeChat Pay's codes. The caller knows which of them are final for its call."""

    def __init__(self, status: int, reason: str, message: str) -> None:
        trouble = _TROUBLES.get(reason) or ("set_up" if status == 401 else "error")
        hint = ". Check the wechat settings, and the clock" if trouble == "set_up" else ""
        super().__init__(f"WeChat Pay answered {status}: {cut(message, 300)} ({reason}){hint}", trouble)
        self.reason = reason


class _Error(ProviderReply):
    code: Name
    message: str = ""


class _Link(ProviderReply):
    download_url: Name
    hash_value: Name


class _Core(Core):  # type: ignore[misc]
    _fetched_at = _limited_at = -float("inf")

    def request(self, path: str, **options: Any) -> tuple[int, str | bytes]:
        """The package hands errors back, and its own call for certificates ignores them."""
        if (left := self._limited_at + QUIET_SECONDS - time.monotonic()) > 0:
            raise Busy("WeChat Pay has asked for fewer calls, so none is made for a minute", left)
        status, content = super().request(path, **options)
        if status // 100 == 2:
            return status, content
        if status != 429:
            with well_formed(NAME):
                error = _Error.model_validate_json(content)
            if error.code not in ("FREQUENCY_LIMITED", "RATELIMIT_EXCEEDED"):
                raise Refusal(status, error.code, error.message)
        self._limited_at = time.monotonic()
        raise Busy("WeChat Pay asks for fewer calls (FREQUENCY_LIMITED)", QUIET_SECONDS)

    def _init_certificates(self) -> None:
        """The package would call the real gateway as it is built. They are fetched once a reply names one."""

    def _update_certificates(self) -> None:
        """Anyone can post a notification that names an unknown certificate, so that must not fetch them each time."""
        if not self._certificates or time.monotonic() > self._fetched_at + CERTIFICATES_KEPT_SECONDS:
            self._fetched_at = time.monotonic()
            with well_formed(NAME):
                super()._update_certificates()

    def _verify_signature(self, headers: Mapping[str, str], body: str) -> bool:
        """The package accepts a reply of any age, and so one that is replayed."""
        signed = requests.structures.CaseInsensitiveDict({"Wechatpay-Signature-Type": "WECHATPAY2-SHA256-RSA2048"})
        signed.update(headers)
        with well_formed(NAME):
            expect(signature := signed["Wechatpay-Signature"])
        if signature.startswith("WECHATPAY/SIGNTEST/"):
            raise ProviderUnavailable("WeChat Pay signed a reply wrongly on purpose, as a test, so it proves nothing")
        if abs(time.time() - int(signed.get("Wechatpay-Timestamp", 0))) > MAX_AGE_SECONDS:
            return False
        # Fetching certificates empties the list that another thread may be searching.
        with _verifying:
            return bool(super()._verify_signature(signed, body))


_verifying = threading.RLock()


class Gateway:
    def __init__(self, settings: WeChatSettings) -> None:
        try:
            self._core = _Core(
                settings.merchant_id,
                settings.serial_no,
                settings.private_key.read_text(),
                settings.apiv3_key.get_secret_value(),
                timeout=TIMEOUT_SECONDS,
                public_key=settings.public_key and settings.public_key.read_text(),
                public_key_id=settings.public_key_id,
            )
        # The package raises nothing more particular for a bad key.
        except Exception as error:
            raise BadInput(f"Bad setting: wechat.private_key and public_key each name a PEM file: {error}") from None
        if settings.api_base:
            self._core._gate_way = settings.api_base.rstrip("/")  # noqa: SLF001

    def call(self, path: str, body: Mapping[str, Any] | None = None) -> str | bytes:
        """A GET, or with a body a POST. Gives the verified reply."""
        return self._request(path, method=RequestType.POST if body else RequestType.GET, data=body)

    def bill(self, day: date, kind: str) -> bytes | None:
        """A download is not signed. The reply that gives its link is, and holds its hash."""
        try:
            reply = self.call(f"/v3/bill/tradebill?bill_date={day}&bill_type={kind}")
        except Refusal as refusal:
            if refusal.reason == "NO_STATEMENT_EXIST":
                return None
            raise
        with well_formed(NAME):
            bill = _Link.model_validate_json(reply)
            link = urlsplit(bill.download_url)
            expect(link.path.startswith("/"))
        # The link can name the standby host. Signed calls go to the one gateway all the same.
        content = self._request(f"{link.path}?{link.query}", skip_verify=True)
        data = content.encode() if isinstance(content, str) else content
        if hashlib.sha1(data).hexdigest() != bill.hash_value.lower():
            raise ProviderUnavailable("A bill does not match the hash that WeChat Pay gave for it", "error")
        return data

    def notification(self, headers: Mapping[str, str], body: bytes) -> Any:
        """The decrypted resource."""
        try:
            return self._core.callback(headers, body)["resource"]
        except Exception:
            raise NotAllowed("The notification is too old, or not signed and encrypted by WeChat Pay") from None

    def _request(self, path: str, **options: Any) -> str | bytes:
        try:
            return self._core.request(path, **options)[1]
        except ProviderUnavailable:
            raise
        except requests.RequestException:
            raise ProviderUnavailable("WeChat Pay could not be reached, or its reply was lost") from None
        except Exception:
            why = (
                "A reply was too old, or not signed by WeChat Pay. If that lasts, check wechat.public_key and the clock"
            )
            raise ProviderUnavailable(why, "set_up") from None
