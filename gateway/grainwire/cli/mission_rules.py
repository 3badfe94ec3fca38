"""`rule`."""

import sys
from argparse import Namespace

from ..mission import rules
from ..mission.logbook import Logbook
from ..mission.records import SHORT
from ..store.folder import DataFolder
from ..store.replica.addressees import EVERYONE
from .mission import key_of
from .options import data_path, existing_folder, local_folder
from .output import print_table, to_json


def add(options: Namespace) -> None:
    key = key_of(options)
    with DataFolder(data_path(options)) as folder:
        subject = options.robot or EVERYONE
        terms = (options.limit, options.changed_by, options.reason, key)
        print(rules.lay_down(Logbook(folder), options.text, subject, *terms).address)


def change(options: Namespace) -> None:
    key = key_of(options)
    with local_folder(options) as folder:
        new = rules.change_rule(Logbook(folder), options.rule, options.text, options.limit, key)
    print(new.address)


def show(options: Namespace) -> None:
    with existing_folder(options) as folder:
        found = rules.list_rules(folder)
    rows = [
        (r["address"][:SHORT], r["mode"], r["subject"], r["relation"], rules.with_limits(r))
        for r in found
    ]
    if options.json:
        print(to_json(found, indent=2))
    elif rows:
        print_table(("address", "mode", "subject", "relation", "rule"), rows)
    else:
        print("no safety rule is in force", file=sys.stderr)
