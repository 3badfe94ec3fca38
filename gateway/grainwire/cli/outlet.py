"""What runs beside the links for `tail`, and what the gateway publishes."""

from argparse import Namespace

from ..service import Link


def companions(options: Namespace) -> list[Link]:
    return []
