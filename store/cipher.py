"""The key that the desk shares with LangGraph, and the cipher of the desk database's own values."""

import os
from base64 import b64decode, b64encode
from functools import cache

from pausedesk.errors import BadInput, Unreadable

KEY_VARIABLE = "LANGGRAPH_AES_KEY"
_NONCE = 12
OVERHEAD = _NONCE + 16
"""How many bytes a value grows by, before Base64 adds a third."""


class KeyMissing(BadInput):
    """The desk database is encrypted, and this process has no key."""


class Cipher:
    """AES-SIV, under a key that is derived from LangGraph's. Stored values depend on all of this."""

    def __init__(self, key: bytes) -> None:
        from cryptography.exceptions import InvalidTag
        from cryptography.hazmat.primitives.ciphers.aead import AESSIV
        from cryptography.hazmat.primitives.hashes import SHA256
        from cryptography.hazmat.primitives.kdf.hkdf import HKDF

        self._siv, self._invalid = AESSIV(HKDF(SHA256(), 64, None, b"pausedesk desk database").derive(key)), InvalidTag

    def seal(self, text: str, *, findable: bool = False) -> str:
        """A `findable` text always gives the same result, so that a query can compare it."""
        nonce = bytes(_NONCE) if findable else os.urandom(_NONCE)
        return b64encode(self._siv.encrypt(nonce + text.encode(errors="surrogatepass"), None)).decode()

    def open(self, sealed: str) -> str:
        try:
            return self._siv.decrypt(b64decode(sealed), None)[_NONCE:].decode(errors="surrogatepass")
        except (self._invalid, ValueError, TypeError):
            raise Unreadable("An encrypted value in the desk database is damaged") from None


_cipher_for = cache(Cipher)


def desk_cipher() -> Cipher | None:
    """The same object for the same key, and None if the environment has no key."""
    if not (key := os.fsencode(os.environ.get(KEY_VARIABLE, ""))):
        return None
    if len(key) not in (16, 24, 32):
        raise BadInput(f"{KEY_VARIABLE} must be 16, 24, or 32 bytes long")
    return _cipher_for(key)
