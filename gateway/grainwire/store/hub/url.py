"""A hub's URL. It may hold a password, so no message ever repeats it."""

import re

from psycopg import ProgrammingError
from psycopg.conninfo import conninfo_to_dict

from ...oms.errors import GrainwireError

_FORM = "a hub's URL looks like postgresql://USER@HOST:PORT/DATABASE"
# With a second @, or a / before the first, libpq would take part of a password for the host.
_PARTS = re.compile(r"postgres(?:ql)?(?:\+\w+)?://((?:[^@/]*@)?[^@\s]*)", re.IGNORECASE)


class HubUrl:
    def __init__(self, text: str) -> None:
        parts = _PARTS.fullmatch(text.strip())
        try:
            given = conninfo_to_dict(f"postgresql://{parts[1]}") if parts else None
        except (ProgrammingError, UnicodeError):
            given = None
        if given is None or not re.fullmatch("[0-9,]*", str(given.get("port", ""))):
            raise GrainwireError(f"{_FORM}; in a password, write @ as %40, / as %2F and % as %25")
        self.parameters = {name: str(value) for name, value in given.items()}

    def __str__(self) -> str:
        user, host, port, name = map(self.parameters.get, ("user", "host", "port", "dbname"))
        login, at = f"{user}@" if user else "", f":{port}" if port else ""
        return f"postgresql://{login}{host or ''}{at}/{name or ''}"

    __repr__ = __str__
