"""A small file as text, for a command that stays running.

A process of its own decodes it, since the detector of encodings would hold 9 to 36 MB for good.
"""

import subprocess
import sys
from pathlib import Path

from ..exchange.text import decoded
from ..oms.errors import GrainwireError


def decoded_apart(data: bytes) -> str:
    child = subprocess.run(
        [sys.executable, "-m", __name__],
        input=data,
        capture_output=True,
        cwd=Path(__file__).parents[2],  # so that no module is taken from the user's folder
    )
    if child.returncode:
        reason = child.stderr.decode(errors="replace").strip().rpartition("\n")[2]
        raise GrainwireError(reason or f"its decoding ended with the status {child.returncode}")
    return child.stdout.decode()


if __name__ == "__main__":
    try:
        sys.stdout.buffer.write(decoded(sys.stdin.buffer.read()).encode())
    except GrainwireError as error:
        sys.stderr.buffer.write(str(error).encode())
        sys.exit(1)
