"""Mistakes to put into the product on purpose, to show that the simulator catches them."""

from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from typing import Any
from unittest.mock import patch

from grainwire.downlink import commands
from grainwire.ingest import runs
from grainwire.ingest.committer import Committer
from grainwire.store.jumps import Jumps
from grainwire.store.sqlite.retention import Expiry

from . import firmware


def _ack_before_commit() -> Any:
    enter = Committer._enter

    def enter_and_ack(self: Committer, *arguments: Any) -> Any:
        receipts, reborn = enter(self, *arguments)
        self._acknowledge(receipts)
        return [], reborn

    return patch.object(Committer, "_enter", enter_and_ack)


def _store_duplicates() -> Any:
    def never_the_same(_ledger: Any, boot: Any, run: Any, _verdicts: Any) -> bool | None:
        return None if run.first >= boot.next_seq else False

    return patch.object(runs, "_same_as_stored", never_the_same)


def _believe_late_acks() -> Any:
    return patch.object(firmware.module("_session"), "_PROMPT_MS", 1 << 29)


def _forget_tombstones() -> Any:
    return patch.object(firmware.module("_spool"), "_MAX_TOMBSTONES", 0)


def _obey_twice() -> Any:
    orders = firmware.module("_orders").Orders
    answering = orders._answering

    def forget_the_last(self: Any, order: bytes) -> Any:
        self._number = max(self._number - 1, 0)
        return answering(self, order)

    return patch.object(orders, "_answering", forget_the_last)


def _obey_late() -> Any:
    return patch.object(commands, "_SLOWEST_CLOCK", 10)


def _try_before_switching() -> Any:
    switch = firmware.trial._switch

    def begin_the_trial_first() -> None:
        firmware.trial.advance(firmware.trial.TRIALS[0])
        switch()

    return patch.object(firmware.trial, "_switch", begin_the_trial_first)


def _count_jumps_as_age() -> Any:
    return patch.object(Jumps, "earliest_now_ms", lambda self, _age_ms: self.seen_ms)


def _expire_by_the_earliest_time() -> Any:
    return patch.object(Expiry, "_latest_ms", lambda _self, stored, _: max(stored.segment.times))


BUGS: dict[str, Callable[[], AbstractContextManager[Any]]] = {
    "ack-before-commit": _ack_before_commit,
    "store-duplicates": _store_duplicates,
    "believe-late-acks": _believe_late_acks,
    "forget-tombstones": _forget_tombstones,
    "obey-twice": _obey_twice,
    "obey-late": _obey_late,
    "try-before-switching": _try_before_switching,
    "count-jumps-as-age": _count_jumps_as_age,
    "expire-by-the-earliest-time": _expire_by_the_earliest_time,
}


def with_bug(name: str | None) -> AbstractContextManager[Any]:
    return BUGS[name]() if name else nullcontext()
