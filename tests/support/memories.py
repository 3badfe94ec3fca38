"""Grains for the store's tests."""

import itertools

import pytest

from grainwire import GrainError, encode

_times = itertools.count(1768471200000)


def fields(**more):
    claim = {"subject": "door", "relation": "is", "object": "open", "confidence": 1.0}
    return {"type": "fact", **claim, "created_at": next(_times)} | more


def fact(key=None, **more):
    return encode(fields(**more), key=key)


def guarded(mode, **policy):
    return fact(invalidation_policy={"mode": mode, **policy})


def consent(**more):
    parties = {"subject_did": "did:web:ann.example", "grantee_did": "did:web:robot.example"}
    given = {"type": "consent", **parties, "scope": ["store"], "is_withdrawal": False}
    return encode(given | {"created_at": next(_times)} | more)


def denied(code="ERR_INVALIDATION_DENIED"):
    return pytest.raises(GrainError, check=lambda error: error.code == code)


def addresses(envelope):
    return [result["content_address"] for result in envelope["results"]]
