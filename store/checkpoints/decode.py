"""Turns stored bytes into data. It never imports or calls a class that a row names, and never unpickles."""

import json
import os
from collections.abc import Callable
from datetime import date, time, timedelta
from functools import cache
from pathlib import PurePosixPath
from typing import TYPE_CHECKING, Any
from uuid import UUID

import ormsgpack

from pausedesk.errors import BadInput, Unreadable
from pausedesk.models.data import MASK
from pausedesk.store.cipher import KEY_VARIABLE

if TYPE_CHECKING:
    from langgraph.checkpoint.serde.base import CipherProtocol

PICKLED = "a value in it is pickled (the saver has pickle_fallback=True), and Pausedesk never unpickles"

# LangGraph's msgpack extension codes. Those up to 5 hold (module, class name, arguments, ...).
_ONE_ARGUMENT, _POSITIONAL, _KEYWORDS, _NUMPY, _DELTA_SNAPSHOT = 0, 1, 2, 6, 7
# LangGraph.js keeps a message's role only in the name of its class.
_ROLES = {f"{name}Message": name.lower() for name in ("AI", "Human", "System", "Tool", "Function")}


def cipher_from_environment() -> "CipherProtocol | None":
    if not os.environ.get(KEY_VARIABLE):
        return None
    from langgraph.checkpoint.serde.encrypted import EncryptedSerializer

    try:
        return EncryptedSerializer.from_pycryptodome_aes().cipher
    except ValueError as error:
        raise BadInput(str(error)) from None


class Decoder:
    """Has the reading half of LangGraph's serializer protocol."""

    def __init__(self, cipher: "CipherProtocol | None") -> None:
        self.cipher = cipher
        self._extension: Callable[[int, bytes], Any] = lambda code, payload: _object(code, self._unpack(payload))

    def remembering(self) -> "Decoder":
        """One that decodes each object once, for checkpoints that repeat a conversation. Its results share parts."""
        decoder = Decoder(self.cipher)
        decoder._extension = cache(decoder._extension)
        return decoder

    def loads_typed(self, data: tuple[str, bytes]) -> Any:
        kind, payload = self._opened(*data)
        try:
            if kind == "msgpack":
                return self._unpack(payload)
            if kind == "json":
                return json.loads(payload, object_hook=_constructor_arguments)
        except (ValueError, TypeError, RecursionError) as error:
            raise Unreadable(f"a row is damaged ({error})") from error
        if kind in ("null", "bytes", "bytearray"):
            return None if kind == "null" else bytes(payload)
        if kind == "pickle":
            raise Unreadable(PICKLED)
        raise Unreadable(f"a row has the unknown encoding {kind!r}")

    def _opened(self, kind: str, payload: bytes) -> tuple[str, bytes]:
        """As it would be stored without encryption."""
        if not (kind and "+" in kind):
            return kind, payload
        kind, _, cipher_name = kind.partition("+")
        return kind, self.decrypt(cipher_name, payload)

    def dumps_typed(self, obj: Any) -> tuple[str, bytes]:
        raise TypeError("Decoded data is for looking at, and is never stored")

    def decrypt(self, cipher_name: str, payload: bytes) -> bytes:
        if cipher_name != "aes":
            raise Unreadable(f"it is encrypted with {cipher_name!r}, and only LangGraph's AES is supported")
        if self.cipher is None:
            raise Unreadable(f"it is encrypted: set {KEY_VARIABLE}")
        try:
            return self.cipher.decrypt(cipher_name, payload)
        except ValueError as error:
            raise Unreadable(f"it is encrypted, and {KEY_VARIABLE} is not its key") from error

    def _unpack(self, payload: bytes) -> Any:
        return ormsgpack.unpackb(payload, ext_hook=self._extension, option=ormsgpack.OPT_NON_STR_KEYS)


def _object(code: int, content: Any) -> Any:
    if code == _DELTA_SNAPSHOT:
        return content
    if code == _NUMPY:
        return f"array of {content[0]}, shape {tuple(content[1])}"
    if code > _DELTA_SNAPSHOT:
        return "unknown: kept outside the checkpoint"
    module, name, arguments = content[:3]
    if code == _ONE_ARGUMENT:
        if (module, name) == ("uuid", "UUID"):
            return str(UUID(arguments))
        if name in ("set", "frozenset"):
            # A set's order differs between processes, and a pause's id must not.
            return sorted(arguments, key=repr)
        return MASK if name.startswith("Secret") else arguments
    if code == _POSITIONAL:
        if (module, name) == ("langgraph.types", "Send"):
            return {"node": arguments[0], "arg": arguments[1]}
        if (module, name) == ("datetime", "date"):
            return date(*arguments).isoformat()
        if (module, name) == ("datetime", "timedelta"):
            return str(timedelta(*arguments))
        if module.startswith("pathlib"):
            return str(PurePosixPath(*arguments))
    if code == _KEYWORDS and (module, name) == ("datetime", "time"):
        return time(*(arguments[part] for part in ("hour", "minute", "second", "microsecond"))).isoformat()
    return arguments


def _constructor_arguments(value: dict[str, Any]) -> Any:
    if value.get("lc") == 2 and value.get("type") in ("undefined", "delta_snapshot"):
        return value.get("value")
    if "lc" in value and value.get("type") == "constructor":
        arguments, kind = value.get("args") or [None], (value.get("id") or [""])[-1].removesuffix("Chunk")
        if kind in _ROLES:
            return {"type": _ROLES[kind], **value["kwargs"]}
        return value.get("kwargs") or (arguments[0] if len(arguments) == 1 else arguments)
    return value
