import argparse
import logging
import subprocess
import sys

import atheris

import programs

with atheris.instrument_imports(include=["grainwire", "grainlet"]):
    from .targets import TARGETS

parser = argparse.ArgumentParser(prog="dev.py fuzz")
parser.add_argument(
    "names", nargs="*", metavar="NAME", help=f"of {', '.join(TARGETS)}; default: all"
)
parser.add_argument("--seconds", type=int, default=60, help="for each (default: 60)")
options = parser.parse_args()
names = options.names or list(TARGETS)
if not set(names) <= TARGETS.keys():
    parser.error(f"the targets are {', '.join(TARGETS)}")

if len(names) > 1:  # atheris ends its process
    command = [sys.executable, "-m", "fuzz", f"--seconds={options.seconds}"]
    sys.exit(max([subprocess.run([*command, name], check=False).returncode for name in names]))

logging.disable()
target, examples = TARGETS[names[0]]()
corpus = programs.TOOLS / "corpus" / names[0]
corpus.mkdir(parents=True, exist_ok=True)
for number, example in enumerate(examples):
    (corpus / f"example-{number}").write_bytes(example)
print(f"fuzzing {names[0]}", flush=True)
flags = [f"-max_total_time={options.seconds}", f"-artifact_prefix={corpus}-", "-max_len=1200"]
atheris.Setup(
    [sys.argv[0], str(corpus), *flags, "-timeout=10", "-verbosity=0", "-print_final_stats=1"],
    target,
)
atheris.Fuzz()
