"""The commands that move, sign, check and keep grains."""

from pathlib import Path
from typing import Any

from .arguments import command, count, filter_options, group


def _table_options(add: Any) -> None:
    many = {"metavar": "COLUMN", "action": "append", "default": []}
    add("--device", metavar="NAME", help="whose readings a CSV file holds (default: imported)")
    add("--timezone", "--tz", metavar="ZONE", help="of times with none, such as Europe/Berlin")
    add("--date-order", choices=["dmy", "mdy", "ymd"], help="for dates such as 01/02/2026")
    add("--decimal", choices=["point", "comma"], help="the mark in numbers such as 1,234")
    add("--encoding", help="such as cp1251 (default: UTF-8 or UTF-16, else Windows-1252)")
    add("--separator", metavar="CHARACTER", help="between cells; also tab or space")
    add("--header-line", metavar="N", type=count, help="the line that has the headings")
    add("--headings", metavar="A,B,...", help="for a file with none, or in place of its own")
    add("--time-column", **many, help="holds the time, or a part of it; may be repeated")
    add("--time-format", metavar="FORMAT", help="a strptime pattern, excel, or s or ms for a count")
    add("--start", metavar="TIME", help="when a count began; the time of JSON grains with none")
    add("--by", metavar="COLUMN", help="names the sensor or place of each row")
    add("--text", **many, help="import it as a sensor of texts; may be repeated")
    add("--skip", **many, help="leave it out; may be repeated")


def _add_file_commands(commands: Any) -> None:
    summary = "store a logger's CSV, JSON grains, .mg files, streams, bundles or single grains"
    example = "import cellar.csv --device cellar --timezone Europe/Berlin"
    add = command(commands, "import", "exchange:import_files", summary, example)
    add("files", metavar="FILE", type=Path, nargs="+")
    add("--did", help="import only what this DID has signed")
    add("--dry-run", action="store_true", help="read and report, but store nothing")
    add("--skip-bad", action="store_true", help="leave out and name bad rows, cells and grains")
    _table_options(add)
    summary = "write grains to a file: .mg, .mgs, .mgb, .csv, .jsonl, .parquet, .lp or .mcap"
    add = command(commands, "export", "exchange:export", summary, "export week.csv --since 7d")
    add("file", metavar="FILE", type=Path)
    filter_options(add)
    add("--limit", metavar="N", type=count, help="the oldest so many")
    add("--uncompressed", action="store_true", help="for random access by the file's index")
    add("--overwrite", action="store_true", help="replace FILE")
    summary = "also copy the images, point clouds and the like that the grains name to FILE.content"
    add("--content", action="store_true", help=summary)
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
