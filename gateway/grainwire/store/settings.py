"""The operator's choices that bind every door: a compliance preset, and supplied DID documents."""

import json
from collections.abc import Mapping
from datetime import tzinfo
from typing import Any, NamedTuple

from ..oms.did import Documents, public_keys
from ..oms.errors import GrainwireError
from ..oms.grain import Grain, read
from ..times import parse_zone
from .audit import Audit
from .database import Database

YEAR_MS = 31_557_600_000
AUDITED = ("preset", "documents", "retention", "delegators", "timezone")


class Preset(NamedTuple):
    personal: tuple[str, ...] = ()  # tags that need a user_id, so that the grain is encrypted
    needs_consent: bool = False
    keep_years: int = 0
    keep_tags: tuple[str, ...] | None = None  # which grains are kept that long; None for all


PRESETS = {
    "none": Preset(),
    "gdpr": Preset(("pii:", "phi:"), needs_consent=True),
    "ccpa": Preset(("pii:", "phi:")),
    "hipaa": Preset(("phi:",), keep_years=6, keep_tags=("phi:",)),
    "sox": Preset(keep_years=7),
}


class Settings:
    def __init__(self, database: Database, audit: Audit) -> None:
        self._database = database
        self._audit = audit

    def get(self, name: str, default: Any) -> Any:
        text = self._database.setting(name)
        return default if text is None else json.loads(text)

    def set(self, name: str, value: Any) -> None:
        with self._database.transaction():
            self._database.set(name, json.dumps(value))
            self._audit.append("setting", name, json.dumps(value))

    def preset(self) -> Preset:
        return PRESETS[self.get("preset", "none")]

    def zone(self) -> tzinfo | None:
        name = self.get("timezone", None)
        return parse_zone(name) if name else None

    def set_zone(self, name: str) -> str:
        """Returns the name as it is kept."""
        if (kept := str(parse_zone(name))) != self.get("timezone", None):
            self.set("timezone", kept)
        return kept

    def documents(self) -> Documents:
        return dict(self.get("documents", {}))

    def read(self, data: bytes, *, loose: bool = False) -> Grain:
        """A grain, with any signature checked against the keys that this store knows."""
        return read(data, documents=self.documents(), loose=loose)

    def trust(self, document: Mapping[str, Any]) -> str:
        did = document.get("id") if isinstance(document, dict) else None
        if not (isinstance(did, str) and did.startswith("did:web:")):
            raise GrainwireError("a DID document is a JSON object whose id starts with did:web:")
        public_keys(did, {did: document})
        with self._database.transaction():
            self.set("documents", {**self.documents(), did: document})
        return did
