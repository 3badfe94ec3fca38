"""`Store`: the operations of OMS §28.4, for any thread or process, beside a running gateway."""

import logging
import os
import threading
import unicodedata
import weakref
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import closing, contextmanager
from dataclasses import replace
from datetime import timedelta, tzinfo
from functools import partial
from itertools import islice
from typing import TYPE_CHECKING, Any

from ..oms.errors import GrainError, GrainwireError, NotFoundError, brief
from ..oms.fields import standard_type
from ..oms.grain import Grain, parents, parse_address, read_trusted
from ..times import When, as_time_ms, parse_zone
from . import stats
from .filter import EXACT, Filter
from .grains import STATUSES, State
from .opening import Place, open_storage
from .queries import typed_address
from .readings.lens import Lens
from .storage import Storage

if TYPE_CHECKING:
    from .following import Follower

Fields = dict[str, Any]

_MAX_LIMIT = 100_000
_TIMES = {"since": "since_ms", "until": "until_ms", "as_of": "as_of_ms"}
_SHOWN_STATE = (
    "superseded_by",
    "system_valid_to",
    "contradicted",
    "verification_status",
    "justification",
)

_log = logging.getLogger(__name__)


class Store:
    """All stored grains and readings. Threads and processes may share it with a running gateway.

    `path` is a data folder, a hub's postgresql:// URL, or a file named *.db, *.sqlite or *.sqlite3,
    whose keys then lie in NAME.keys/. An address may be cut short, to its first eight digits or
    more.

    A grain's `invalidation_policy` binds every change to it. A change that the policy forbids
    raises `GrainError` with the code ERR_INVALIDATION_DENIED, and is audited.
    """

    def __init__(self, path: str | os.PathLike[str]) -> None:
        self._begin(open_storage(path), path)

    def _begin(self, storage: Storage, place: Place | None) -> None:
        self._storage, self._place = storage, place
        self._lock = threading.RLock()
        self._followers: weakref.WeakSet[Follower] = weakref.WeakSet()

    @classmethod
    def over(cls, folder: Storage) -> "Store":
        """For this package: a store on a folder that is open already, which it will close."""
        store = cls.__new__(cls)
        store._begin(folder, None)
        return store

    def close(self) -> None:
        """Close it, as leaving `with` does."""
        for follower in list(self._followers):
            follower.close()
        with self._lock:
            self._storage.close()

    def __enter__(self) -> "Store":
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def put(self, blob: bytes) -> str:
        """Verify and store a grain. Returns its address.

        A signed grain comes in its envelope. Storing a grain again does nothing.
        """
        return self.put_batch([blob])[0]

    def put_batch(self, blobs: Iterable[bytes]) -> list[str]:
        """Store all the grains, or none."""
        addresses = []
        with self._writing() as storage:
            for blob in blobs:
                storage.writing.put(grain := storage.settings.read(blob))
                addresses.append(grain.address)
        return addresses

    def get(self, address: str) -> Fields | None:
        """Return a grain's fields, or None."""
        blob = self.get_blob(address)
        return None if blob is None else read_trusted(blob).fields

    def get_batch(self, addresses: Iterable[str]) -> list[Fields | None]:
        """Do `get` for each address."""
        with self._reading():
            return [self.get(address) for address in addresses]

    def get_blob(self, address: str) -> bytes | None:
        """Return a grain's bytes, or None."""
        with self._reading() as storage:
            whole = self._address(address)
            return storage.queries.grain(whole) if whole else None

    def exists(self, address: str) -> bool:
        """Tell whether a grain is stored."""
        return self.get_blob(address) is not None

    def state(self, address: str) -> Fields:
        """Tell who signed a grain, and whether it has ended.

        The keys are `signer`, `superseded_by`, `system_valid_to`, `contradicted`,
        `verification_status` and `justification`.
        """
        with self._reading() as storage:
            grain = self._grain(address)
            row = storage.grains.find(grain.address)
            state = (row.state if row else State())._asdict()
            signer = storage.settings.read(grain.data, loose=True).signer
            return {name: state[name] for name in _SHOWN_STATE} | {"signer": signer}

    def supersede(self, old: str, new_blob: bytes, justification: str | None = None) -> str:
        """Replace a grain with a newer one.

        It stores the new one and ends the old one, both or neither, if the old one's policies
        allow.
        """
        with self._writing() as storage:
            new = storage.settings.read(new_blob)
            storage.writing.supersede(self._known(old), new, justification)
            return new.address

    def contradict(
        self, address: str, by: bytes | None = None, justification: str | None = None
    ) -> None:
        """End a grain with no successor.

        `by` is a grain that says why. If it is signed, it may carry the authority that a policy
        asks for.
        """
        with self._writing() as storage:
            proof = None if by is None else storage.settings.read(by)
            storage.writing.contradict(self._known(address), proof, justification)

    def set_status(self, address: str, status: str, justification: str | None = None) -> None:
        """Set a grain's `verification_status`.

        The grain's policy must allow it. The status `retracted` ends the grain.
        """
        if status not in STATUSES:
            raise ValueError(f"the status is one of {', '.join(STATUSES)}")
        with self._writing() as storage:
            storage.writing.contradict(
                self._known(address), None, justification, verification_status=status
            )

    def lift_hold(self, address: str, by: bytes) -> None:
        """Release a grain from a legal hold.

        `by` is a grain derived from the held one, and signed by a DID that its policy authorises.
        """
        with self._writing() as storage:
            storage.writing.lift_hold(self._known(address), storage.settings.read(by))

    def delete(self, address: str, justification: str | None = None) -> None:
        """Remove a grain for good.

        Its policies must allow it. A grain that is absent is no error.
        """
        with self._writing() as storage:
            if self.exists(address):
                storage.writing.delete(self._known(address), justification)

    def erase(self, user_id: str, *, everywhere: bool = False) -> int:
        """Remove a person's grains, and destroy their keys.

        Grains derived from them go too. Returns how many went. `everywhere` adds the grains and
        readings whose subject, object, session or run is that person. Without it, a warning is
        logged if there are any.
        """
        person = unicodedata.normalize("NFC", user_id)
        with self._lock, self._storage.database.urgently(), self._writing() as storage:
            erased = storage.erasure.erase(person, everywhere=everywhere)
        for shortfall in erased.left.shortfalls("everywhere=True"):
            _log.warning("%s", shortfall)
        return erased.grains

    def trust(self, document: Mapping[str, Any]) -> str:
        """Take a `did:web` signer's keys from its document.

        Returns the DID. Nothing is ever fetched.
        """
        with self._writing() as storage:
            return storage.writing.trust(document)

    def query(
        self, *, limit: int = 100, cursor: str | None = None, order: str = "oldest", **filters: Any
    ) -> Fields:
        """Return one page of matching grains, in order of time. The filters are `since`, `until`,
        `as_of`, `device`, `place`, `observer_id`, `observer_type`, `type`, `namespace`, `subject`,
        `relation`, `object`, `tags`, `frame_id`, `sync_group`, `session_id`, `run_id`, `user_id`
        and `superseded`.

        The answer has `results`, `total` and `next_cursor` (OMS §28.1). Pass that as `cursor` for
        the next page. `order` is "oldest" or "newest".

        The three times take epoch milliseconds, or a time as the commands write it, such as "7d".
        `as_of` gives what this store held in force then; a board's reading counts from its own
        time. A grain must have all of `tags`. `superseded=True` adds the grains that are no longer
        in force. The other filters must match exactly.
        """
        if order not in ("oldest", "newest"):
            raise ValueError("the order is oldest or newest")
        wanted, newest = self._filter(filters, limit), order == "newest"
        after = _numbers(cursor, 3)
        rest = wanted
        if after:
            bound = {"until_ms": after[0] + 1} if newest else {"since_ms": after[0]}
            rest = replace(wanted, **bound)  # type: ignore[arg-type]
        with (
            self._reading() as storage,
            storage.database.skips.watched() as skipped,
            closing(storage.queries.query(rest, newest=newest)) as found,
        ):
            unseen = (f for f in found if not after or (f[:3] < after if newest else f[:3] > after))
            page = list(islice(unseen, limit + 1))
            total = storage.queries.count(wanted)
            lens, matched = storage.lens(), list(wanted.exact())
            grains = (read_trusted(found.grain) for found in page[:limit])
            results = [_result(grain, 1.0, matched) | lens.remark(grain) for grain in grains]
        more = ":".join(map(str, page[limit - 1][:3])) if len(page) > limit > 0 else None
        return _envelope(results, total, more, skipped)

    def blobs(self, **filters: Any) -> Iterator[bytes]:
        """Yield every matching grain's bytes.

        It takes `query`'s filters. The grains come oldest first, from one snapshot.
        """
        wanted = self._filter(filters, 0)
        with self._reading() as storage, closing(storage.queries.query(wanted)) as found:
            yield from (one.grain for one in found)

    def follow(self, *, live: bool = False, **filters: Any) -> "Follower":
        """Return a `Follower` of new readings.

        It gives each reading once, corrected, after its commit. It takes `query`'s filters, apart
        from those of time.

        With `live`, a reading comes as soon as the gateway has verified it, and a reader that falls
        5,000 behind skips the oldest. Even then, these come only with their commit: readings taken
        before the board had the time or in an earlier boot, those of the host's own sensors, and
        those of another maker's device beyond 32 messages between two commits. So one that waited
        for its time may come after later ones. A live reading's address changes if its device is
        renamed or moved before the commit.
        """
        from .following import Follower

        for name in filters.keys() & {*_TIMES, "superseded"}:
            raise TypeError(f"follow takes no {name}: it begins now, and `query` has the past")
        if filters.get("type") and not standard_type(filters["type"]):
            filters["observer_type"] = filters.pop("type")
        with self._reading() as storage:
            place = storage.path or self._place
        if live and storage.path is None:
            raise GrainwireError("a hub has readings only after their commit: leave out `live`")
        if place is None:
            raise GrainwireError("to follow a hub, open a Store with its URL")
        self._followers.add(follower := Follower(place, self._filter(filters, 0), live=live))
        return follower

    def search(
        self, text: str, *, limit: int = 100, cursor: str | None = None, **filters: Any
    ) -> Fields:
        """Find the grains that have every word.

        The best come first, in pages as for `query`, whose filters it takes. Boards' readings are
        not searched. Case, width and accents are ignored, but words are not stemmed.

        A word of a script without spaces is found anywhere in a text. For that it reads through
        every text with other than plain Latin letters, and ranks those after the rest.
        """
        wanted = self._filter(filters, limit)
        start = max(0, (_numbers(cursor, 1) or (0,))[0])
        with self._reading() as storage, storage.database.skips.watched() as skipped:
            hits, total = storage.queries.search(text, wanted, start + limit)
        results = [_result(hit.row.grain, hit.score, hit.matched_fields) for hit in hits[start:]]
        more = str(start + limit) if total > start + limit and limit else None
        return _envelope(results, total, more, skipped)

    def history(self, address: str) -> list[str]:
        """List a grain's versions, oldest first."""
        with self._reading() as storage:
            row = storage.grains.find(address := self._grain(address).address)
            return [r.grain.address for r in storage.guard.lineage(row)] if row else [address]

    def provenance(self, address: str) -> dict[str, list[str] | None]:
        """Map a grain and its ancestors to their sources.

        A grain that is not in this store has None.
        """
        found: dict[str, list[str] | None] = {}
        with self._reading():
            queue = [self._grain(address).address]
            for current in queue:
                if current not in found:
                    fields = self.get(current)
                    found[current] = sources = None if fields is None else _sources(fields)
                    queue += sources or ()
        return found

    def conflicts(self) -> list[Fields]:
        """List grains that two gateways replaced differently.

        Each comes with its rival successors.
        """
        with self._reading() as storage:
            return [conflict.as_fields() for conflict in storage.conflicts()]

    def rollups(self, *, device: str | None = None, observer_id: str | None = None) -> list[Fields]:
        """List the hourly summaries of removed readings.

        Each has a minimum, a mean, a maximum and a count.
        """
        with self._reading() as storage:
            return stats.rollups(storage, device, observer_id)

    def stats(
        self,
        *,
        every: str | timedelta | None = None,
        by: str | None = None,
        timezone: str | tzinfo | None = None,
        raw: bool = False,
        **filters: Any,
    ) -> list[Fields]:
        """Return statistics of readings, as `grainwire stats` does.

        There is a row for each sensor, or `by` each "device", "place" or "type", in `every` span
        such as "1d". It takes `query`'s filters, where `type` may also be a sensor's. Days and
        dates are those of `timezone`, or else of the store's. With `raw`, no correction counts.
        """
        with self._reading() as storage:
            zone = parse_zone(timezone) if isinstance(timezone, str) else timezone
            zone = zone or storage.settings.zone()
            if filters.get("type") and not standard_type(filters["type"]):
                filters["observer_type"] = filters.pop("type")
            wanted = _filter(filters, 0, partial(as_time_ms, zone=zone, dates_too=True))
            span = f"{every.total_seconds():f}s" if isinstance(every, timedelta) else every
            return stats.statistics(storage, wanted, span, by, zone, raw=raw)

    def _filter(self, given: Mapping[str, Any], limit: int) -> Filter:
        with self._lock:
            zone = self._storage.settings.zone() if given.keys() & _TIMES.keys() else None
        return _filter(given, limit, partial(as_time_ms, zone=zone))

    def _address(self, given: str) -> str | None:
        """The whole of an address that may be short. None if no address starts so."""
        if not isinstance(given, str):
            raise GrainError("ERR_HASH_FORMAT", f"an address is text, not {brief(given)}")
        if len(given) == 64 or given != given.lower() or not (start := typed_address(given)):
            return parse_address(given).hex()
        return self._storage.queries.whole_address(start)

    def _known(self, given: str) -> str:
        if (address := self._address(given)) is None:
            raise NotFoundError(f"no grain has the address {given}")
        return address

    def _grain(self, address: str) -> Grain:
        blob = self.get_blob(address)
        if blob is None:
            raise NotFoundError(f"no grain has the address {address}")
        return read_trusted(blob)

    @contextmanager
    def _reading(self) -> Iterator[Storage]:
        with self._lock, self._storage.database.snapshot():
            yield self._storage

    @contextmanager
    def _writing(self) -> Iterator[Storage]:
        with self._lock, self._storage.writing.transaction():
            yield self._storage


def lens_of(store: Store) -> Lens:
    """For this package's own views of a `Store`."""
    with store._reading() as storage:
        return storage.lens()


def _sources(fields: Fields) -> list[str]:
    chain = fields.get("provenance_chain")
    steps = (
        [step.get("source_hash") for step in chain if isinstance(step, dict)]
        if isinstance(chain, list)
        else []
    )
    return list(dict.fromkeys(parents(fields) + parents({"derived_from": steps})))


def _envelope(results: list[Fields], total: int, cursor: str | None, skipped: list[str]) -> Fields:
    found = {"results": results, "total": total, "next_cursor": cursor}
    return found | {"skipped": skipped} if skipped else found


def _result(grain: Grain, score: float, matched: list[str]) -> Fields:
    return {
        "grain": grain.fields,
        "score": score,
        "matched_fields": matched,
        "content_address": grain.address,
    }


def _numbers(cursor: str | None, count: int) -> tuple[int, ...] | None:
    if cursor is None:
        return None
    parts = cursor.split(":")
    if len(parts) != count or not all(
        p.removeprefix("-").isdecimal() and len(p) < 18 for p in parts
    ):
        raise ValueError(f"{brief(cursor)} is not a cursor that this call gave")
    return tuple(map(int, parts))


def _filter(given: Mapping[str, Any], limit: int, time_of: Callable[[When], int]) -> Filter:
    if not (type(limit) is int and 0 <= limit <= _MAX_LIMIT):
        raise ValueError(f"the limit is a whole number from 0 to {_MAX_LIMIT}")
    found: dict[str, Any] = {}
    for name, value in given.items():
        name = "observer_id" if name == "observer" else name
        if name not in (*EXACT, *_TIMES, "tags", "user_id", "superseded"):
            raise TypeError(f"{name} is not a filter")
        if value is None:
            continue
        if name in _TIMES:
            found[_TIMES[name]] = time_of(value)
        elif name == "tags":
            listed = [value] if isinstance(value, str) else value
            found[name] = tuple(unicodedata.normalize("NFC", tag) for tag in listed)
        elif name == "superseded":
            found[name] = bool(value)
        else:
            text = unicodedata.normalize("NFC", value)
            found[name] = (standard_type(text) or text) if name == "type" else text
    return Filter(**found)
