"""One robot's way into its store: who it is, and signed, durable writes from any thread."""

import threading
import unicodedata
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from datetime import date, timedelta
from typing import Any

from ..oms.did import SigningKey
from ..oms.errors import GrainwireError, brief
from ..oms.grain import Grain, signed
from ..store.plain import plain
from ..store.storage import Storage
from ..times import as_time_ms, now_ms

NAMESPACE = "robotics"


def checked_text(what: str, text: object) -> str:
    if not (isinstance(text, str) and text.strip()):
        raise GrainwireError(f"{what} is text that is not empty, not {brief(text)}")
    return unicodedata.normalize("NFC", text)


def _checked_key(key: object) -> SigningKey:
    if not isinstance(key, SigningKey):  # never shown, since it may be the key's own text
        raise GrainwireError("a key is a SigningKey: read a file with SigningKey.from_pem")
    return key


def checked_time(what: str, moment: object) -> int | None:
    """Epoch milliseconds. A number of seconds would silently mean 1970."""
    if isinstance(moment, str | date | timedelta):
        return as_time_ms(moment)
    if moment is None:
        return None
    earliest = min(10**11, now_ms() // 2)  # 1973, unless this host's clock is before that too
    if isinstance(moment, int | float) and earliest < moment < 10**14:
        return int(moment)
    raise GrainwireError(f"{what} is a datetime, a text or epoch milliseconds, not {brief(moment)}")


class Logbook:
    def __init__(
        self,
        storage: Storage,
        name: str | None = None,
        key: SigningKey | None = None,
        namespace: str = NAMESPACE,
    ) -> None:
        self.storage = storage
        self.key = _checked_key(key or storage.keys.gateway)
        self.did = self.key.did
        self.is_named = name is not None
        self.name = self.did if name is None else checked_text("a robot's name", name)
        self.namespace = checked_text("a namespace", namespace)
        self._opened_ms = now_ms()
        self.goal_changes = 0
        self._lock = threading.RLock()
        self._is_writing = False

    @property
    def opened_ms(self) -> int:
        """When this was opened, or first saw that the clock had gone back to before then."""
        self._opened_ms = min(self._opened_ms, now_ms())
        return self._opened_ms

    @contextmanager
    def reading(self) -> Iterator[Storage]:
        with self._lock, self.storage.database.snapshot():
            yield self.storage

    @contextmanager
    def writing(self) -> Iterator[Storage]:
        """All of the outermost block is on the disk when it ends, or none of it."""
        with self._lock:
            if self._is_writing:
                yield self.storage
                return
            self._is_writing = True
            try:
                with self.storage.writing.transaction():
                    yield self.storage
            finally:
                self._is_writing = False

    @contextmanager
    def alone(self) -> Iterator[Storage]:
        """For work that makes its own transactions."""
        with self._lock:
            yield self.storage

    def sign(self, fields: Mapping[str, Any], key: SigningKey | None = None) -> Grain:
        """A field that is None is left out."""
        key = _checked_key(key or self.key)
        usual = {"created_at": now_ms(), "namespace": self.namespace, "author_did": key.did}
        return signed(usual | plain(fields), key)

    def write(
        self,
        fields: Mapping[str, Any],
        supersedes: str | None = None,
        key: SigningKey | None = None,
    ) -> Grain:
        grain = self.sign(fields, key)
        with self.writing() as storage:
            if supersedes:
                storage.writing.supersede(supersedes, grain, grain.fields.get("state_reason"))
            else:
                storage.writing.put(grain)
            self.goal_changes += grain.fields["type"] == "goal"
        return grain
