"""The `grainwire` command."""

import os
import sys
from importlib import import_module

from ..oms.errors import GrainwireError
from .parser import build_parser


def main(arguments: list[str] | None = None) -> int:
    listing = (sys.argv[1:] if arguments is None else arguments) in (["-h"], ["--help"])
    options = build_parser(only_to_list=listing).parse_args(arguments)
    module, _, function = options.handler.partition(":")
    try:
        if hasattr(options, "settings_file"):
            import_module(".settings", __name__).apply(options, arguments)
        code: int | None = getattr(import_module(f".{module}", __name__), function)(options)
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
    print(f"grainwire: {message}", file=sys.stderr)
    return 1
