"""What runs beside the links for the page and the HTTP API."""

from argparse import Namespace

from ..service import Link


def companions(options: Namespace) -> list[Link]:
    return []
