"""What runs beside the links to send readings on, and `broker-login`."""

from argparse import Namespace

from ..links import guests
from ..service import Link, Settings
from ..store.folder import DataFolder
from .options import data_path


def companions(options: Namespace, settings: Settings) -> list[Link]:
    prefixes = {"--home-assistant": options.home_assistant, "--json-topics": options.json_topics}
    if not options.rule and set(prefixes.values()) == {None}:
        return []
    from ..serve.outlet.messages import checked_topic
    from ..serve.outlet.outlets import Outlets
    from ..serve.outlet.rule import rule_of

    discovery, topics = (None if p is None else checked_topic(p, o) for o, p in prefixes.items())
    rules = [rule_of(given, number) for number, given in enumerate(options.rule or (), 1)]
    return [Outlets(settings, discovery, topics, rules)]


def broker_login(options: Namespace) -> None:
    with DataFolder(data_path(options)) as folder:
        password = guests.password(folder.keys, guests.GUEST, new=options.new)
    print(f"user: {guests.GUEST}\npassword: {password}")
