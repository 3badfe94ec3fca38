"""What runs beside the links for the commands of fleets."""

from argparse import Namespace

from ..service import Link


def companions(options: Namespace) -> list[Link]:
    return []
