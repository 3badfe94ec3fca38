"""The gateway's side of readings that are posted over HTTP."""

import threading

from ..ingest.committer import Committer
from ..ingest.foreign.messages import Message
from ..ingest.reception import FOREIGN_READINGS_A_MINUTE, Reception
from .control import POSTING_S, Answer


def commit_posted(reception: Reception, committer: Committer, device: bytes, body: bytes) -> Answer:
    if trouble := committer.trouble:
        return {"cause": "trouble", "error": f"the gateway cannot commit: {trouble}"}
    if reception.roster.get(device) is None:
        return {"cause": "trouble", "error": "this device's key is missing: see `grainwire status`"}
    committed = threading.Event()
    arrival = reception.receive_foreign(device, Message(body), committed.set)
    if arrival is None:
        limit = f"a device may send {FOREIGN_READINGS_A_MINUTE:,} readings a minute"
        return {"cause": "too fast", "error": limit}
    if not committed.wait(POSTING_S):
        return {"cause": "trouble", "error": "the commit is late: these may still be stored"}
    if error := arrival.refusal:
        return {"cause": "invalid", "error": error.reason, "code": error.code}
    if arrival.stored is None:
        return {"cause": "invalid", "error": "the device was revoked meanwhile"}
    return {"stored": arrival.stored, "repeated": arrival.size - arrival.stored}
