"""`content`."""

import shutil
import sys
from argparse import Namespace

from ..mission.attachments import Attachments
from ..mission.observations import observe
from ..oms.errors import GrainwireError
from ..store.content import SCHEME, digest_of
from ..store.files import replacing
from .mission import logbook
from .options import local_folder
from .output import print_table, to_json


def put(options: Namespace) -> None:
    if options.sync_group and not options.sensor:
        raise GrainwireError("--sync-group is for the observation of --sensor")
    source = sys.stdin.buffer if options.file == "-" else options.file
    with logbook(options) as log:
        reference = Attachments(log).put(source, options.modality, options.mime_type)
        if options.sensor is not None:
            more = {"content_refs": [reference], "sync_group": options.sync_group}
            observe(
                log, options.sensor, None, None, more | {"observer_type": reference["modality"]}
            )
    print(to_json(reference))
    if not options.sensor:
        print("note: it is collected unless a grain refers to it within an hour", file=sys.stderr)


def get(options: Namespace) -> None:
    if options.out and options.out.exists():
        raise GrainwireError(f"{options.out} exists: name a new file")
    with local_folder(options) as folder, folder.content.open(digest_of(options.uri)) as file:
        if options.out:
            with replacing(options.out) as partial, partial.open("wb") as target:
                shutil.copyfileobj(file, target)
        else:
            shutil.copyfileobj(file, sys.stdout.buffer)


def show(options: Namespace) -> None:
    with local_folder(options) as folder:
        rows = [
            (SCHEME + one, folder.content.size(one), "yes" if folder.grains.is_cited(one) else "no")
            for one in folder.content.digests()
        ]
    print_table(("uri", "bytes", "referred to"), rows)


def collect(options: Namespace) -> None:
    with local_folder(options) as folder:
        print(f"freed {sum(folder.content.collect(options.grace))} bytes")
