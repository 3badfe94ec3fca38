"""Updates over the link, between real processes."""

import re
import textwrap

import pytest

from support.beds import GREENHOUSE, RUNTIMES, Bed, greenhouse, orders, running
from support.site import wait_for

SECOND = greenhouse("VERSION = 2")


def update(site, source, *words, names=("bed",)):
    """The arguments of the command."""
    (site.path / "new.py").write_text(source)
    return ("device", "update", *names, "--program", "new.py", "--trial", 6, *words)


@pytest.mark.parametrize("runtime", RUNTIMES)
@pytest.mark.parametrize("link", ["embedded", "serial"])
def test_program_module_and_library_on_each_link_and_runtime(site, link, runtime):
    bed = running(site, link, runtime=runtime).ready()
    (bed.folder / "soil.py").write_text("VERSION = 'the one that was copied by hand'")
    (site.path / "soil.py").write_text("VERSION = 2")
    source = greenhouse("from soil import VERSION\nprint('from', grainlet.__file__)")
    said = site.cli(*update(site, source, "--module", "soil.py", "--trial", 12))
    assert "sending grainlet, grainlet_main.py, soil." in said and "bed runs the update" in said
    assert bed.call("report")[0] == 2
    assert "firmware" not in bed.output.partition("from ")[2].splitlines()[0]
    assert orders(site)[0][2] == "null"
    wait_for(lambda: not (bed.folder / "grainlet.update").exists())
    assert "has this grainlet already" in site.cli("device", "update", "bed")
    assert site.status()["devices"][0]["lost"] == 0


@pytest.mark.parametrize(
    ("runtime", "source", "why"),
    [
        ("micropython", greenhouse("import humidity"), "it crashed:.*ImportError"),
        ("micropython", "while True: pass", "it hung"),
        ("cpython", "while True: pass", "it hung"),
        ("circuitpython", greenhouse("while True: pass"), "the watchdog reset the board"),
        ("micropython", GREENHOUSE.replace("Node()", "Node(key='00' * 32)"), "could not reach"),
    ],
    ids=["crash", "hang", "hang on cpython", "hang on circuitpython", "no connection"],
)
def test_a_bad_update_is_taken_back_and_says_why(site, runtime, source, why):
    bed = running(site, runtime=runtime).ready()
    result = site.run(*update(site, source))
    assert result.returncode == 1
    assert re.search(
        f"the update of bed failed: the board went back, since.*({why})", result.stderr, re.S
    )
    assert bed.call("report", "--timeout", 30)[0] == 1
    assert bed.log()[-1][0] == "update"
    assert not (bed.folder / "grainlet").exists()


def test_a_program_that_crashes_at_every_start_still_takes_an_update(site):
    bed = running(site, source="raise ValueError('no such pin')")
    assert "no such pin" in wait_for(bed.log)[0][1]
    assert "the program of bed has crashed" in site.refusal("device", "call", "bed", "pump")
    site.cli(*update(site, SECOND))
    assert bed.call("report")[0] == 2


def test_an_update_may_be_nothing_but_an_empty_file(site):
    bed = running(site, source=GREENHOUSE.replace("0.002", "0.02")).ready()
    site.cli("device", "update", "bed", "--trial", 12)
    (site.path / "empty.txt").touch()
    site.cli("device", "update", "bed", "--module", "empty.txt", "--trial", 12, "--wait", 60)
    assert (bed.folder / "empty.txt").read_bytes() == b""
    assert "Traceback" not in bed.gateway.stop()


def test_a_program_that_was_copied_by_hand_is_updated_too(site):
    bed = Bed(site, "bed", None)
    (bed.folder / "grainlet_main.py").rename(bed.folder / "main.py")
    site.gateway()
    bed.power_on().ready()
    site.cli(*update(site, SECOND))
    assert bed.call("report")[0] == 2


def test_it_goes_on_after_a_reset_of_either_end_while_readings_flow(site):
    bed = running(site, source=GREENHOUSE.replace("0.002", "0.02").replace("% 50", "% 5")).ready()
    sender = site.start(*site.command(*update(site, SECOND)), cwd=site.path)

    def held():
        return len(list(bed.folder.glob("grainlet.update/new/0/*")))

    wait_for(lambda: held() > 3)
    bed.reset()
    first = min(bed.folder.glob("grainlet.update/new/0/*.mpy"), key=lambda p: p.stat().st_mtime)
    written, readings = first.stat().st_mtime_ns, len(site.values("--observer", "n"))
    wait_for(lambda: held() > 8)
    bed.gateway.kill()
    assert first.stat().st_mtime_ns == written
    assert len(site.values("--observer", "n")) > readings
    site.gateway(*bed.listening)
    sender.finish()
    assert bed.call("report")[0] == 2
    assert [order[-1] for order in orders(site) if order[0] == "bed.update"] == ["null"]


def test_a_board_that_sleeps_is_updated_over_several_wakings(site):
    source = """
        import grainlet
        node = grainlet.Node()
        node.sensor("n", "counter").record(1)
        node.flush(1000)
        node.deepsleep(300)
    """
    running(site, source=source)
    site.cli(*update(site, textwrap.dedent(source).replace("record(1)", "record(2)")))
    assert site.values("--observer", "n")[-1] == 2


def test_several_boards_go_in_turn_and_the_first_failure_stops_it(site):
    beds = [Bed(site, name, None) for name in ("one", "two", "three")]
    beds[1].configure(updates=False)
    site.gateway()
    for bed in beds:
        bed.power_on().ready()
    result = site.run(*update(site, SECOND, names=("one", "two", "three")))
    assert result.returncode == 1
    assert "not tried: three" in result.stderr
    assert "two cannot be updated: updates are turned off on the board" in result.stderr
    assert [bed.call("report")[0] for bed in beds] == [2, 1, 1]


def test_what_cannot_work_is_refused_before_it_begins(site):
    bed = running(site, runtime="circuitpython", lacking=("writing",)).ready()
    (site.path / "main.py").write_text("pass")
    for words, said in (
        (("--module", "main.py"), "main.py cannot be a module"),
        (("--module", "absent.py"), "absent.py"),
        (("--trial", 1), "a trial takes 6 to 3600 seconds"),
    ):
        assert said in site.refusal(*update(site, SECOND, *words))
    assert 'new.py", line 2 SyntaxError' in site.refusal(*update(site, "a = 1\nif a\n"))
    assert "no enrolled device" in site.refusal(*update(site, SECOND, names=("bed", "shed")))
    assert orders(site) == []
    assert "its flash is read-only" in site.refusal(*update(site, SECOND))
    assert bed.call("report")[0] == 1
