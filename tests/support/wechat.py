"""A stand-in for WeChat Pay on loopback. It verifies each signature, signs its replies, and can misbehave.

It shares no code with the `wechatpayv3` package, so that each is a check on the other.
"""

import base64
import hashlib
import json
import re
import secrets
import threading
import time
from datetime import UTC, datetime, timedelta, timezone
from functools import cache
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, unquote, urlsplit

from cryptography import x509
from cryptography.exceptions import InvalidSignature
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import padding, rsa
from cryptography.hazmat.primitives.ciphers.aead import AESGCM

MERCHANT, SERIAL, APIV3_KEY, KEY_ID = (
    "1900000001",
    "5157F09EFDC096DE",
    "generated-for-tests-32-character",
    "PUB_KEY_ID_0001",
)
BEIJING = timezone(timedelta(hours=8))
PEM = serialization.Encoding.PEM
COLUMNS = (
    "交易时间,公众账号ID,商户号,特约商户号,设备号,微信订单号,商户订单号,用户标识,交易类型,交易状态,付款银行,货币种类,应结订单金额,"
    "代金券金额,微信退款单号,商户退款单号,退款金额,充值券退款金额,退款类型,退款状态,商品名称,商户数据包,手续费,费率,订单金额,"
    "申请退款金额,费率备注"
)
_STATUSES = {"NOT_ENOUGH": 403, "USER_ACCOUNT_ABNORMAL": 403, "FREQUENCY_LIMITED": 429, "SYSTEM_ERROR": 500}


@cache
def key(name):
    return rsa.generate_private_key(65537, 2048)


def bill(*rows):
    """A trade bill as it is downloaded. Each row gives some columns, by name."""
    usual = {"交易时间": "2026-03-04 08:26:00", "交易类型": "JSAPI", "交易状态": "SUCCESS", "货币种类": "CNY"}
    usual |= dict.fromkeys(("微信退款单号", "商户退款单号"), "0") | {"商品名称": '生成的"商品\\ 一'}
    usual |= dict.fromkeys(("应结订单金额", "退款金额", "订单金额", "申请退款金额"), "0.00")
    lines = [",".join(f"`{(usual | row).get(column, '')}" for column in COLUMNS.split(",")) for row in rows]
    totals = ["总交易单数,应结订单总金额,退款总金额", f"`{len(rows)},`0.00,`0.00"]
    return ("\ufeff" + "\r\n".join([COLUMNS, *lines, *totals, ""])).encode()


class Error(Exception):
    def __init__(self, status, code):
        self.answer = status, {"code": code, "message": "生成的错误"}


class FaultyWeChat(ThreadingHTTPServer):
    """Each entry of `faults` befalls one request for a refund: an error code, a state, "drop", "lost reply",
    "forged" or "sign test". `garble` can replace any reply before it is signed, given its path, status and content."""

    def __init__(self, *, certificates=False):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url, self.lock = f"http://127.0.0.1:{self.server_port}", threading.Lock()
        self.orders, self.refunds, self.faults, self.posts, self.paths = {}, {}, [], [], []
        self.garble = None
        self.certificates, self.signer, self.age, self.bill_hash, self.busy = certificates, "platform", 0, None, 0

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()

    def settings(self, folder, **changes):
        private = key("merchant").private_bytes(PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption())
        (folder / "merchant.pem").write_bytes(private)
        public = key("platform").public_key().public_bytes(PEM, serialization.PublicFormat.SubjectPublicKeyInfo)
        (folder / "platform.pem").write_bytes(public)
        wechat = {"merchant_id": MERCHANT, "serial_no": SERIAL, "apiv3_key": APIV3_KEY, "api_base": self.url}
        wechat |= {} if self.certificates else {"public_key": folder / "platform.pem", "public_key_id": KEY_ID}
        return {"provider": "wechat", "wechat": wechat | {"private_key": folder / "merchant.pem"} | changes}

    def order(self, number, total, days_ago=3, state=None, combined=False):
        """Without a `state` it is paid. The order query does not have a sub-order of a `combined` payment."""
        at = datetime.now(BEIJING).replace(microsecond=0) - timedelta(days=days_ago)
        ids = {"transaction_id": f"4200000000{at:%Y%m%d}{len(self.orders):010}", "out_trade_no": number}
        self.orders[number] = ids | {"total": total, "at": at, "state": state, "combined": combined}
        return self.orders[number]

    def refund(self, order_number, amount, number, status="SUCCESS", days_ago=2):
        order = self.orders[order_number]
        self.refunds[number] = {
            "refund_id": f"503{len(self.refunds):026}",
            "out_refund_no": number,
            "transaction_id": order["transaction_id"],
            "out_trade_no": order_number,
            "status": status,
            "user_received_account": "支付用户零钱",
            "amount": {"refund": amount, "payer_refund": amount - 1, "total": order["total"], "currency": "CNY"},
            "day": str((datetime.now(UTC) - timedelta(days=days_ago)).date()),
            "status_that_day": "SUCCESS" if status == "SUCCESS" else "PROCESSING",
        }
        return self.refunds[number]

    def paid(self):
        return [refund["amount"]["refund"] for refund in self.refunds.values() if refund["status"] != "CLOSED"]

    def signed(self, body, signer=None):
        if signer == "sign test":
            return (headers := self.signed(body)) | {
                "Wechatpay-Signature": f"WECHATPAY/SIGNTEST/{headers['Wechatpay-Signature']}"
            }
        timestamp, nonce, signer = str(int(time.time()) - self.age), secrets.token_hex(8), signer or self.signer
        signature = key(signer).sign(
            f"{timestamp}\n{nonce}\n".encode() + body + b"\n", padding.PKCS1v15(), hashes.SHA256()
        )
        return {
            "Wechatpay-Timestamp": timestamp,
            "Wechatpay-Nonce": nonce,
            "Wechatpay-Signature": base64.b64encode(signature).decode(),
            "Wechatpay-Serial": self.signer.encode().hex().upper() if self.certificates else KEY_ID,
        }

    def notification(self, refund, signer=None):
        resource = self._encrypted(json.dumps(refund | {"refund_status": refund["status"]}).encode())
        body = json.dumps({"event_type": "REFUND.SUCCESS", "resource_type": "encrypt-resource", "resource": resource})
        return self.signed(body.encode(), signer), body.encode()

    def read(self, path, query):
        if self.busy:
            self.busy -= 1
            raise Error(429, "FREQUENCY_LIMITED")
        *_, kind, name = map(unquote, path.split("/"))
        if name == "certificates":
            return {"data": [self._certificate()]}
        if kind == "refunds" and name in self.refunds:
            return self.refunds[name]
        if kind in ("id", "out-trade-no") and query.get("mchid") == MERCHANT:
            for order in self.orders.values():
                if name == order["transaction_id" if kind == "id" else "out_trade_no"] and not order["combined"]:
                    return self._order(order)
            raise Error(404, "ORDER_NOT_EXIST")
        if kind == "billdownload":
            return bill(*self._rows(query["token"], query["type"]))
        if name == "tradebill":
            if not (rows := self._rows(day := query["bill_date"], query["bill_type"])):
                raise Error(400, "NO_STATEMENT_EXIST")
            # The link names another host, as the real one can. Nothing listens there.
            link = f"http://127.0.0.1:1/v3/billdownload/file?token={day}&type={query['bill_type']}"
            return {"download_url": link, "hash_value": self.bill_hash or hashlib.sha1(bill(*rows)).hexdigest()}
        raise Error(404, "RESOURCE_NOT_EXISTS")

    def create(self, request, fault):
        self.posts.append(request)
        if fault in _STATUSES:
            raise Error(_STATUSES[fault], fault)
        order = next((o for o in self.orders.values() if o["transaction_id"] == request["transaction_id"]), None)
        if not order:
            raise Error(404, "RESOURCE_NOT_EXISTS")
        number, amount = request["out_refund_no"], request["amount"]
        if not re.fullmatch(r"[\w*@|-]{1,64}", number, re.ASCII) or (amount["total"], amount["currency"]) != (
            order["total"],
            "CNY",
        ):
            raise Error(400, "PARAM_ERROR")
        if fault != "drop" and number not in self.refunds:
            if len(self._refunds_of(order)) >= 50 or datetime.now(UTC) - order["at"] > timedelta(days=365):
                raise Error(400, "INVALID_REQUEST")
            self.refund(
                order["out_trade_no"], amount["refund"], number, fault if fault and fault.isupper() else "SUCCESS"
            )
        return None if fault in ("drop", "lost reply") else self.refunds[number]

    def _refunds_of(self, order):
        return [refund for refund in self.refunds.values() if refund["transaction_id"] == order["transaction_id"]]

    def _order(self, order):
        if order["state"]:
            return {"out_trade_no": order["out_trade_no"], "trade_state": order["state"]}
        return {
            "transaction_id": order["transaction_id"],
            "out_trade_no": order["out_trade_no"],
            "trade_state": "REFUND" if self._refunds_of(order) else "SUCCESS",
            "success_time": order["at"].isoformat(),
            "payer": {"openid": "o-generated"},
            "amount": {"total": order["total"], "currency": "CNY"},
        }

    def _rows(self, day, kind):
        if kind == "SUCCESS":
            return [
                {
                    "交易时间": f"{order['at']:%Y-%m-%d %H:%M:%S}",
                    "微信订单号": order["transaction_id"],
                    "商户订单号": order["out_trade_no"],
                    "用户标识": "o-generated",
                    "订单金额": f"{order['total'] / 100:.2f}",
                }
                for order in self.orders.values()
                if str(order["at"].date()) == day and not order["state"]
            ]
        return [
            {
                "交易状态": "REFUND",
                "微信订单号": refund["transaction_id"],
                "商户订单号": refund["out_trade_no"],
                "微信退款单号": refund["refund_id"],
                "商户退款单号": refund["out_refund_no"],
                "退款状态": refund["status_that_day"],
                "申请退款金额": f"{refund['amount']['refund'] / 100:.2f}",
            }
            for refund in self.refunds.values()
            if refund["day"] == day
        ]

    def _certificate(self):
        name, own, at = x509.Name([]), key(self.signer), datetime.now(UTC)
        serial, days = int(self.signer.encode().hex(), 16), timedelta(days=1)
        certificate = x509.CertificateBuilder(name, name, own.public_key(), serial, at - days, at + days).sign(
            own, hashes.SHA256()
        )
        times = {"effective_time": "2026-01-01T00:00:00+08:00", "expire_time": "2031-01-01T00:00:00+08:00"}
        return {
            "serial_no": f"{serial:X}",
            **times,
            "encrypt_certificate": self._encrypted(certificate.public_bytes(PEM)),
        }

    def _encrypted(self, content):
        nonce = secrets.token_hex(6)
        ciphertext = base64.b64encode(
            AESGCM(APIV3_KEY.encode()).encrypt(nonce.encode(), content, b"generated")
        ).decode()
        return {
            "algorithm": "AEAD_AES_256_GCM",
            "nonce": nonce,
            "associated_data": "generated",
            "ciphertext": ciphertext,
        }


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        url = urlsplit(self.path)
        self._answer(b"", lambda: self.server.read(url.path, dict(parse_qsl(url.query))))

    def do_POST(self):
        body = self.rfile.read(int(self.headers["Content-Length"]))
        fault = self.server.faults.pop(0) if self.server.faults else None
        signer = {"forged": "forger", "sign test": "sign test"}.get(fault)
        self._answer(body, lambda: self.server.create(json.loads(body), fault), signer)

    def _answer(self, body, work, signer=None):
        with self.server.lock:
            self.server.paths.append(self.path)
            try:
                self._verify(body)
                status, content = 200, work()
            except Error as error:
                status, content = error.answer
            if content is None:
                return
            if self.server.garble:
                status, content = self.server.garble(self.path, status, content)
            is_json = not isinstance(content, bytes)
            content = json.dumps(content, ensure_ascii=False).encode() if is_json else content
        self.send_response(status)
        headers = {"Content-Type": "application/json" if is_json else "text/plain", "Content-Length": len(content)}
        for header in (headers | (self.server.signed(content, signer) if is_json and status == 200 else {})).items():
            self.send_header(*header)
        self.end_headers()
        self.wfile.write(content)

    def _verify(self, body):
        given = dict(re.findall(r'(\w+)="([^"]*)"', self.headers["Authorization"]))
        message = f"{self.command}\n{self.path}\n{given['timestamp']}\n{given['nonce_str']}\n".encode() + body + b"\n"
        try:
            key("merchant").public_key().verify(
                base64.b64decode(given["signature"]), message, padding.PKCS1v15(), hashes.SHA256()
            )
        except InvalidSignature:
            raise Error(401, "SIGN_ERROR") from None
        if given["serial_no"] != SERIAL:
            raise Error(401, "SIGN_ERROR")
        if given["mchid"] != MERCHANT:
            raise Error(404, "RESOURCE_NOT_EXISTS")

    def log_message(self, *_):
        pass
