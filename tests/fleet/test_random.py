"""Whatever a gateway does between passes, the hub ends up answering as the gateway does."""

import contextlib
import random

import pytest

from grainwire import GrainError
from grainwire.store.sqlite import replica as replica_outbox
from support.memories import addresses, fact


class StoppedError(Exception):
    pass


def stop(_count):
    raise StoppedError


@pytest.mark.parametrize("seed", range(3))
def test_the_hub_follows_a_random_history(fleet, north, monkeypatch, seed):
    monkeypatch.setattr(replica_outbox, "_ENTRIES_A_BATCH", 3)
    chance, store, counted, blobs = random.Random(seed), north.store, 0, [fact()]
    for _ in range(70):
        held = chance.choice(addresses(store.query(superseded=True)) or [store.put(fact())])
        step = chance.choice(
            ["count", "seal", "put", "again", "supersede", "end", "delete", "erase", "sync", "cut"]
        )
        with contextlib.suppress(GrainError, StoppedError):
            if step == "count":
                north.count(counted, counted := counted + chance.randint(1, 9))
            elif step == "seal":
                north.seal()
            elif step == "put":
                blobs.append(fact(**chance.choice([{}, {"user_id": "ann"}])))
                store.put(blobs[-1])
            elif step == "again":
                store.put(chance.choice(blobs))
            elif step == "supersede":
                store.supersede(held, fact(derived_from=[held]))
            elif step == "end":
                store.set_status(held, chance.choice(["verified", "retracted"]))
            elif step == "delete":
                store.delete(held)
            elif step == "erase":
                store.erase("ann")
            else:
                north.sync(**({"on_sent": stop} if step == "cut" else {}))
    north.sync()
    for filters in ({}, {"superseded": True}, {"device": "north-board"}):
        assert fleet.store.query(limit=999, **filters) == store.query(limit=999, **filters)
    everything = addresses(store.query(limit=999, superseded=True))
    assert list(map(fleet.store.state, everything)) == list(map(store.state, everything))
    assert not fleet.faults() and north.sync().removed == 0
