"""A goal and all that it rests on as one signed .mg file: a delegation, a result or a hand-over."""

from pathlib import Path

from ..exchange import container, content, importing, states
from ..exchange.importing import Kind, kind_of
from ..exchange.records import Blob
from ..oms.errors import GrainError, GrainwireError
from ..oms.grain import Grain, parents
from ..store.files import replacing
from ..store.goals import delegation_of, is_goal
from .delegation import check_delegation, trusted
from .goal_graph import goal_at
from .logbook import Logbook
from .records import load
from .traces import closure


def write_parcel(log: Logbook, address: str, path: Path, with_content: bool) -> None:
    if path.suffix.lower() != ".mg":
        raise GrainwireError(f"a goal is exported to a file that ends in .mg, not to {path.name}")
    with log.reading() as storage, replacing(path) as partial, partial.open("r+b") as file:
        rows = {one: storage.grains.find(one) for one in closure(storage, address)}
        # Whole grains in their order of arrival; before them readings, the board's grain first.
        order = list(reversed(rows))
        order.sort(key=lambda one: row.id if (row := rows[one]) else 0)
        blobs = (Blob(grain.data) for one in order if (grain := load(storage, one)))
        entries = (states.entry_of(one, row.state) for one in sorted(rows) if (row := rows[one]))
        stated = (entry for entry in entries if entry.state)
        container.write(file, blobs, stated, log.key, True, partial.parent)
    if with_content:
        content.send(log.storage, path)


def read_parcel(log: Logbook, path: Path) -> list[str]:
    """Nothing is stored unless its signer is one to listen to. Returns its topmost goals."""
    refusals: list[str] = []
    with log.alone() as storage, path.open("rb") as file:
        if kind_of(file) in (Kind.JSON, Kind.TABLE):
            raise GrainwireError(f"{path} is not a signed .mg file, as a goal's export is")
        signer = importing.check(file, storage.settings.documents(), lambda _count: None).signer
        blobs = (record for record in importing.records(file) if isinstance(record, Blob))
        grains = (storage.settings.read(blob.data, loose=True) for blob in blobs)
        goals = [grain for grain in grains if is_goal(grain.fields)]
        _check_sender(log, path, signer, goals)
        content.receive(storage, path)
        importing.Importer(storage, lambda _count: None, refusals.append).run(file)
    if refused := [text for text in refusals if text.startswith("refused")]:
        raise GrainwireError(f"{path} was stored, but for {len(refused)} changes; {refused[0]}")
    with log.reading() as storage:
        found = {g.address: g for g in filter(None, (goal_at(storage, g.address) for g in goals))}
        below = {one.address for goal in found.values() for one in goal.linked("depends_on")}
        for goal in found.values():
            if any(parent.address in found for parent in goal.linked("parent_goals")):
                below.add(goal.address)
    return [address for address in found if address not in below]


def _check_sender(log: Logbook, path: Path, signer: str | None, goals: list[Grain]) -> None:
    storage = log.storage
    for grain in goals:
        if grain.signer or grain.fields.get("delegate_to") == log.did:
            check_delegation(storage, grain)
    if signer in (log.did, *trusted(storage)):
        return
    rows = {grain.address: storage.grains.find(grain.address) for grain in goals}
    sent = [delegation_of(storage.guard, row) for row in rows.values() if row]
    if (log.did, signer) not in sent:
        who = f"{signer}, which is not trusted: see `grainwire goal trust`" if signer else "nobody"
        raise GrainError("ERR_INTEGRITY", f"{path} is signed by {who}")
    for grain in goals:  # a robot that was given a goal may answer, but not give orders back
        fields = grain.fields
        addressee = fields.get("assigned_agent", fields.get("subject"))
        is_order = "delegate_to" not in fields and addressee in (log.name, log.did)
        answers = any(rows.get(address) for address in parents(fields))
        if not rows[grain.address] and (not grain.signer or (is_order and not answers)):
            raise GrainError("ERR_INTEGRITY", f"{path} has more than a result: it sets a new goal")
