import base64
import json

import cbor2
import pytest
from cryptography.hazmat.primitives.serialization import load_pem_private_key
from pycose.algorithms import EdDSA, Es256
from pycose.headers import KID, Algorithm
from pycose.keys import EC2Key, OKPKey
from pycose.keys.curves import P256, Ed25519
from pycose.messages import Sign1Message

from grainwire import SigningKey, address, decode, disclose, encode, reveals
from support.memories import denied, fact, fields


def outside_key(key):
    private = load_pem_private_key(key.to_pem(), None)
    if key.algorithm == "Ed25519":
        return OKPKey(Ed25519, private.public_key().public_bytes_raw(), private.private_bytes_raw())
    return EC2Key(P256, d=private.private_numbers().private_value.to_bytes(32, "big"))


@pytest.mark.parametrize(("name", "algorithm"), [("Ed25519", EdDSA), ("ES256", Es256)])
def test_envelopes_agree_with_pycose(name, algorithm):
    key, given = SigningKey.generate(name), fields()
    ours = encode(given, key=key)
    protected, _, payload, signature = cbor2.loads(ours).value
    message = Sign1Message.from_cose_obj([protected, {}, payload, signature], True)
    message.key = outside_key(key)
    assert message.verify_signature()
    headers = {Algorithm: algorithm, KID: key.did.encode()}
    theirs = Sign1Message(headers, payload=payload, key=outside_key(key)).encode()
    assert decode(theirs) == given and address(theirs) == address(ours)
    with denied("ERR_INTEGRITY"):
        decode(theirs.replace(b"door", b"doom"))
    with denied("ERR_SIGNED_MISMATCH"):
        decode(payload)
    with denied("ERR_SIGNED_MISMATCH"):
        decode(Sign1Message(headers, payload=fact(), key=outside_key(key)).encode())


def test_the_commands_make_a_key_sign_and_verify(site):
    did = site.cli("key", "new", "a.pem").strip()
    assert did.startswith("did:key:z6Mk") and site.cli("key", "did", "a.pem").strip() == did
    assert "new file" in site.refusal("key", "new", "a.pem")
    (site.path / "fact.json").write_text(json.dumps(fields()), encoding="utf-8-sig")
    site.cli("sign", "fact.json", "--key", "a.pem", "--out", "a.grain")
    assert did in site.cli("verify", "a.grain", "--did", did)
    assert "not by" in site.refusal("verify", "a.grain", "--did", SigningKey.generate().did)
    web = "did:web:robot.example"
    site.cli("sign", "a.grain", "--key", "a.pem", "--out", "web.grain", "--did", web)
    assert "no DID document" in site.refusal("import", "web.grain")
    public = outside_key(SigningKey.from_pem((site.path / "a.pem").read_bytes())).x
    jwk = {"kty": "OKP", "crv": "Ed25519", "x": base64.urlsafe_b64encode(public).decode()}
    document = {"id": web, "verificationMethod": [{"publicKeyJwk": jwk}]}
    (site.path / "did.json").write_text(json.dumps(document))
    site.cli("key", "trust", "did.json")
    assert "imported 1 " in site.cli("import", "web.grain", "--did", web)


def test_an_elision_can_be_checked():
    whole = fact(subject="Ann")
    shown = disclose(whole, ["subject"])
    assert b"Ann" not in shown and decode(shown)["_disclosure_of"] == "sha256:" + address(whole)
    assert reveals(shown, {"subject": "Ann"}) and not reveals(shown, {"subject": "Bo"})
    with denied("ERR_SCHEMA"):
        disclose(whole, ["relation"])
