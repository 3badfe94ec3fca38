"""A made-up past for the demo, so that every view of the page has something to show."""

from ..store.folder import DataFolder

PLACES = {
    "boiler": ("boiler room", "10.5,1"),
    "arm": ("workbench", "2,6.5"),
    "door": ("back door", "11.5,7"),
}


def furnish(folder: DataFolder) -> None:
    pass
