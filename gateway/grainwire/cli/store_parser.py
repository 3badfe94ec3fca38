"""The commands that move, sign, check and keep grains."""

from pathlib import Path
from typing import Any

from .arguments import command, count, filter_options, group


def _add_file_commands(commands: Any) -> None:
    summary = "store the grains of .mg files, streams, areev bundles or single grains"
    add = command(commands, "import", "exchange:import_files", summary, "import may.mg")
    add("files", metavar="FILE", type=Path, nargs="+")
    add("--did", help="import only what this DID has signed")
    summary = "write grains to a signed .mg file, an .mgs stream or an .mgb bundle for areev"
    add = command(commands, "export", "exchange:export", summary, "export week.mg --since 7d")
    add("file", metavar="FILE", type=Path)
    filter_options(add)
    add("--limit", metavar="N", type=count, help="the oldest so many")
    add("--uncompressed", action="store_true", help="for random access by the file's index")
    add("--overwrite", action="store_true", help="replace FILE")
    summary = "check that the store, an export or a signed grain is whole"
    add = command(commands, "verify", "upkeep:verify", summary, "verify week.mg")
    add("file", metavar="FILE", type=Path, nargs="?")
    add("--did", help="who must have signed it")


def _add_signing_commands(commands: Any) -> None:
    actions = group(commands, "key", "make signing keys, and show and trust identities")
    add = command(
        actions, "new", "signing:new_key", "make a key and print its DID", "key new a.pem"
    )
    add("file", metavar="FILE", type=Path)
    add("--algorithm", choices=["Ed25519", "ES256"], default="Ed25519", help="default: Ed25519")
    add = command(
        actions, "did", "signing:show_did", "print a key's DID, or the gateway's", "key did"
    )
    add("file", metavar="FILE", type=Path, nargs="?")
    summary = "take a did:web's keys from its DID document"
    add = command(actions, "trust", "signing:trust", summary, "key trust did.json")
    add("file", metavar="FILE", type=Path)
    example = "sign goal.json --key a.pem --out goal.grain"
    add = command(commands, "sign", "signing:sign", "sign a grain, given as JSON or bytes", example)
    add("file", metavar="FILE", type=Path)
    add("--key", metavar="FILE", type=Path, required=True, help="a private key in PEM")
    add("--out", metavar="FILE", type=Path, required=True, help="for the signed grain")
    add("--did", help="sign as this did:web (default: the key's own did:key)")


def _add_retention_commands(commands: Any) -> None:
    actions = group(commands, "retention", "remove old grains by rule")
    example = "retention set --type temperature --max-age 90d"
    add = command(actions, "set", "keeping:set_rule", "make or replace a rule", example)
    add("--namespace", help="for this namespace (default: any)")
    add("--type", help="for this sensor type (default: any)")
    add("--max-age", metavar="AGE", help="such as 12h, 90d, 4w or 2y")
    add("--max-size", metavar="SIZE", help="of the readings, such as 500MB")
    add("--off", action="store_true", help="remove the rule")
    command(actions, "list", "keeping:list_rules", "list the rules", "retention list")
    summary = "apply the rules now, as a running gateway does every ten minutes"
    command(actions, "apply", "keeping:apply_rules", summary, "retention apply")
    summary = "print the hourly summaries of removed readings, as lines of JSON"
    add = command(actions, "rollups", "keeping:rollups", summary, "retention rollups")
    add("--device", metavar="NAME", help="from this device")
    add("--observer", metavar="ID", help="from this sensor")


def add_store_commands(commands: Any) -> None:
    _add_file_commands(commands)
    _add_signing_commands(commands)
    _add_retention_commands(commands)
    command(commands, "audit", "upkeep:audit", "print the audit chain, as lines of JSON", "audit")
    add = command(
        commands, "preset", "keeping:preset", "show or set the policy preset", "preset gdpr"
    )
    add("name", nargs="?", choices=["none", "gdpr", "ccpa", "hipaa", "sox"])
    summary = "erase a person's grains for good, in backups too"
    add = command(commands, "erase", "keeping:erase", summary, "erase alice")
    add("user_id", metavar="USER_ID")
    summary = "copy the database, even while the gateway runs"
    add = command(commands, "backup", "keeping:back_up", summary, "backup may.db")
    add("file", metavar="FILE", type=Path)
    summary = "check a backup and put it in place"
    add = command(commands, "restore", "keeping:restore", summary, "restore may.db")
    add("file", metavar="FILE", type=Path)
    add("--overwrite", action="store_true", help="replace the store that is there")
