"""The tests against a built wheel, on the oldest Python and on the newest.

The oldest gets exactly the lowest versions that pyproject.toml declares, so a false one fails.
Arguments that are not known here go to pytest.
"""

import argparse
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import NamedTuple

import tomli
from uv import find_uv_bin

import programs


class Run(NamedTuple):
    python: str
    lowest: bool
    extras: tuple[str, ...]
    quick_extras: tuple[str, ...]


_ALL = ("embeddings", "esp", "mcap", "notify", "ros", "tables")
_RUNS = {
    "oldest": Run("python-3.10", True, _ALL, _ALL),
    # onnxruntime has no build for it yet, and the lz4 that mcap needs must be compiled.
    "newest": Run("python-3.15", False, _ALL[1:], ()),
}
_QUICK_TOOLS = (
    "pytest",
    "pytest-timeout",
    "hypothesis",
    "httpx",
    "playwright",
    "pycose",
    "openapi-spec-validator",
    "prometheus-client",
)
# Between them they use every dependency.
_QUICK = (
    "fleet/test_upward.py::test_both_grains_of_a_reading_keep_their_bytes",
    "gateway/test_http.py::test_devices_say_what_to_do",
    "gateway/test_import_csv.py::test_every_spelling_gives_the_readings_of_the_clean_file",
    "gateway/test_import_json.py::test_every_spelling_gives_one_grain",
    "gateway/test_settings.py::test_the_file_fills_in_what_was_not_typed",
    "gateway/test_signatures.py::test_envelopes_agree_with_pycose",
    "memory/test_mcp.py::test_it_serves_the_tools_and_writes_nothing",
    "memory/test_memory_api.py::test_the_time_window_clusters_and_leaves_noise",
    "memory/test_memory_search.py::test_meaning_and_words_are_fused",
    "mission/test_restarts.py::test_a_program_that_never_closes_its_robot",
    "system/test_flash.py::test_from_a_bare_board_to_a_reading[micropython-False]",
    "system/test_home_made_ca.py",
    "system/test_http_server.py::test_only_the_pages_own_files_are_served",
    "system/test_links.py::test_every_reading_arrives_once[tls-cpython]",
)
_QUICK_FOR_EXTRAS = (
    "gateway/test_exports.py::test_parquet_arrow_and_pandas_hold_one_table",
    "gateway/test_ros.py::test_images_and_clouds_are_content_and_undo_takes_all_back",
    "memory/test_memory_search.py::test_the_shortlist_changes_no_result",
    "memory/test_models.py::test_minilm_ranks_by_meaning_without_pytorch",
    "system/test_flash.py::test_each_chip_gets_its_own_build",
)


def _uv(*words: object) -> None:
    if subprocess.run([find_uv_bin(), "-q", *map(str, words)], cwd=programs.ROOT).returncode:
        sys.exit(f"`uv {words[0]}` failed")


def _environment(folder: Path, wheel: Path, run: Run, quick: bool) -> Path:
    """Returns its Python."""
    project = tomli.loads((programs.ROOT / "pyproject.toml").read_text())["project"]
    optional = project["optional-dependencies"]
    extras = run.quick_extras if quick else run.extras
    wanted = project["dependencies"] + [line for extra in extras for line in optional[extra]]
    if run.lowest:
        wanted = [line.replace(">=", "==", 1) for line in wanted]
    tools = [line for line in optional["dev"] if not line.startswith("grainwire")]
    python = folder / "bin/python"
    _uv("venv", "--python", programs.require(run.python), folder)
    _uv("pip", "install", "--python", python, wheel, *wanted, *(_QUICK_TOOLS if quick else tools))
    return python


def main() -> int:
    parser = argparse.ArgumentParser("dev.py versions", description=__doc__, allow_abbrev=False)
    parser.add_argument("--quick", action="store_true", help="only a selection of the tests")
    parser.add_argument("--only", choices=_RUNS)
    options, for_pytest = parser.parse_known_args()
    runs = {name: run for name, run in _RUNS.items() if options.only in (None, name)}
    programs.main([run.python for run in runs.values()])
    failed = []
    with tempfile.TemporaryDirectory() as scratch, ThreadPoolExecutor() as pool:
        _uv("build", "--wheel", "--python", sys.executable, "--out-dir", scratch)
        (wheel,) = Path(scratch).glob("*.whl")
        pythons = {
            name: pool.submit(_environment, Path(scratch, name), wheel, run, options.quick)
            for name, run in runs.items()
        }
        for name, run in runs.items():
            command = [str(pythons[name].result()), "-m", "pytest", "-q", *for_pytest]
            if options.quick:
                chosen = _QUICK + (_QUICK_FOR_EXTRAS if run.quick_extras else ())
                command += [f"tests/{one}" for one in chosen]
            else:
                command += ["-n", "auto"]
            print(f"The {name}, on {run.python}:", flush=True)
            if subprocess.run(command, cwd=programs.ROOT).returncode:
                failed.append(name)
    return len(failed)


if __name__ == "__main__":
    sys.exit(main())
