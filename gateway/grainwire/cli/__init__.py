"""The `grainwire` command."""

import io
import os
import sys

from ..oms.errors import GrainwireError, printable
from .parser import parse


def main(arguments: list[str] | None = None) -> int:
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # an ASCII locale has no °
    options = parse(arguments)
    try:
        if hasattr(options, "settings_file"):
            from .settings import apply

            apply(options, arguments)
        code: int | None = options.handler(options)
        sys.stdout.flush()
        return code or 0
    except BrokenPipeError:  # as under `| head`
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 0
    except GrainwireError as error:
        message = str(error)
    except OSError as error:
        message = f"{error.filename}: {error.strerror}" if error.filename else str(error)
    except UnicodeError:
        message = "some text is not valid in this terminal's encoding, or not UTF-8"
    except KeyboardInterrupt:
        return 130
    except Exception:
        from .commands.recovery import damage_behind

        if (damage := damage_behind(options)) is None:
            raise
        message = damage
    lines = map(printable, message.split("\n"))  # it may quote a board
    print("grainwire: " + "\n".join(lines), file=sys.stderr)
    return 1
