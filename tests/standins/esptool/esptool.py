"""`python -m esptool`, where the port is a file that holds a chip's flash."""

import sys

_, _, port, _, _, _, after, command, *words = sys.argv
with open(port, "r+b") as flash:
    if command == "read-flash":
        flash.seek(int(words[0], 0))
        open(words[2], "wb").write(flash.read(int(words[1], 0)))
    else:
        assert (command, after) == ("write-flash", "watchdog-reset")
        for at in range(0, len(words), 2):
            flash.seek(int(words[at], 0))
            flash.write(open(words[at + 1], "rb").read())
