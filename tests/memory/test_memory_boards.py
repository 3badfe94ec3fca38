"""Boards' readings in the memory, and the frames that place them."""

import math
import re
from dataclasses import replace

import numpy as np
import pytest
from scipy.spatial.transform import Rotation, Slerp

from grainwire.cli import main
from support import reference
from support.desk import OFFSET, Desk
from support.needs import shared_data
from support.robot import Clock, memory_at, places, results, texts

ZERO = OFFSET / 1000  # the board's uptime 0
AIR = reference.definition("bme280-1", "temperature", subject="boiler-room", unit="°C", decimals=2)
DOOR = reference.definition("door-1", "contact")
BATTERY = reference.definition("pack", "battery", unit="%")
ODOMETRY = reference.definition("odom", "pose", channels=("x", "y", "yaw"), decimals=3)


class Board(Desk):
    sent = 0

    def place(self, pose=None, frame=None, **more):
        device = self.folder.devices.named("boiler")
        self.folder.devices.update(replace(device, pose=pose, pose_frame=frame, **more), 1)
        self.restart()

    def record(self, readings):
        """Each is a definition, seconds of uptime, and values."""
        for start in range(0, len(readings), 50):
            run = [
                (shape, round(s * 1000), list(v)) for shape, s, *v in readings[start : start + 50]
            ]
            self.uptime = max(self.uptime, run[-1][1] + 100)
            self.send(self.sent, run)
            self.sent += len(run)


@pytest.fixture
def board(tmp_path):
    made = Board(tmp_path / "data")
    yield made
    made.folder.close()


@pytest.fixture
def memory(board):
    with memory_at(board.folder.path, Clock(ZERO + 600)) as opened:
        yield opened


def test_a_fixed_sensor_answers_in_one_line_beside_the_text(board, memory):
    memory.add("a steaming pipe", 4, 5, timestamp=ZERO)
    assert texts(memory, "temporal_query") == ["a steaming pipe"]
    board.place("4.0,5.0,1.0", place="cellar")
    board.record([(AIR, n, 2000 + n) for n in range(500)])
    summary = (
        "[temperature] (4.0,5.0) [2026-01-15 10:08:18] boiler/bme280-1 (boiler-room) in cellar:"
        " 24.99 °C; 500 readings since 2026-01-15 09:59:59: 20 to 24.99, mean 22.495 #"
    )
    for answer in (memory.spatial_query(4, 5), memory.temporal_query()):
        assert len(answer.splitlines()) == 2 and summary in answer and "a steaming pipe" in answer
    assert summary in memory.semantic_search("how warm is the boiler room temperature")
    assert "10 readings" in memory.temporal_query(time_before=ZERO + 9, layer="temperature")
    assert memory.spatial_query(40, 5) == "No observations found."
    assert "bme280" in memory.spatial_query(4, 5, radius=0.5)
    assert "bme280" not in memory.spatial_query(4, 5, z=0, radius=0.5)
    assert places(memory, "temperature sensor bme280") == [(4, 5)]
    assert memory.body_status() == "No body state data available."
    assert "24.99 °C (2min ago)" in memory.body_status(["temperature"])
    cited = re.search("#(.*)", memory.temporal_query(layer="boiler"))[1]
    assert "24.99 °C" in memory.look_up(cited) and "Sources (1)" in memory.look_up(cited)
    assert [thing["kind"] for thing in memory.map()["things"]] == ["device", "observation"]


def test_statistics_over_a_time_range(board, memory):
    board.record([(AIR, n, 2000 + n % 100) for n in range(300)])
    (found,) = results(
        memory,
        "sensor_statistics",
        sensor="temperature",
        time_after=ZERO + 150,
        time_before=ZERO + 249,
    )
    assert (found["count"], found["minimum"], found["maximum"], found["last"]) == (
        100,
        20,
        20.99,
        20.49,
    )
    assert (found["mean"], found["maximum_ms"]) == (pytest.approx(20.495), OFFSET + 199_000)
    assert (
        memory.sensor_statistics("bme280-1", time_after="-1m")
        == "No numeric readings in that time."
    )
    assert "boiler/bme280-1 (temperature)" in memory.dispatch_tool_call(
        "sensor_statistics", {"sensor": "wind"}
    )
    assert "20.99 °C" in memory.list_sensors()


def test_many_sensors_do_not_drown_the_text(board, memory):
    board.place("0,0,0")
    board.record([(reference.definition(f"s{n}", "level"), 500, n) for n in range(30)])
    for n in range(20):
        memory.add(f"note {n}", 1, 0, timestamp=ZERO + n)
    for found in (results(memory, "temporal_query"), results(memory, "spatial_query", x=0, y=0)):
        assert [result["kind"] for result in found] == ["reading"] * 3 + ["observation"] * 7


def test_a_moved_device_keeps_its_old_readings_at_the_old_place(board, memory):
    for x, start in ((0, 0), (30, 100)):
        board.place(f"{x},0,0")
        board.record([(AIR, start + n, 1000 + x * 100) for n in range(5)])
    assert [
        "10.00 °C; 5 readings" in text for text in texts(memory, "spatial_query", x=0, y=0)
    ] == [True]
    assert [
        "40.00 °C; 5 readings" in text for text in texts(memory, "spatial_query", x=30, y=0)
    ] == [True]


def test_a_sensors_words_are_searched(board, memory):
    board.place("2,2,0")
    board.record(
        [(DOOR, 1, "closed"), (DOOR, 5, "jammed"), (DOOR, 9, "closed"), (DOOR, 12, "closed")]
    )
    (found,) = results(memory, "semantic_search", query="jammed")
    assert (found["time"], found["position"]) == (ZERO + 5, [2, 2, 0])
    assert (
        "closed from 2026-01-15 10:00:08, jammed from 2026-01-15 10:00:04"
        in memory.temporal_query()
    )


@pytest.mark.parametrize("name", ["freiburg1_xyz-groundtruth.txt", "fr2_desk_groundtruth.txt"])
def test_a_riding_sensor_is_where_the_robot_was_at_each_reading(board, memory, name):
    poses = np.loadtxt(shared_data("tum") / name)
    poses = poses[np.unique(poses[:, 0], return_index=True)[1]]
    poses[:, 0] += ZERO - poses[0, 0]
    offset = np.array([0.2, -0.1, 0.3])
    board.place("0.2,-0.1,0.3", "base_link")
    seconds = np.arange(0.25, poses[-1, 0] - ZERO, 0.337).round(3)
    board.record([(AIR, s, n) for n, s in enumerate(seconds)])
    memory.add_poses(poses)  # after the readings, and still they are placed
    turns = Slerp(poses[:, 0], Rotation.from_quat(poses[:, 4:]))(ZERO + seconds)
    truth = np.array([np.interp(ZERO + seconds, poses[:, 0], poses[:, n]) for n in (1, 2, 3)]).T
    truth += turns.apply(offset)
    for n in range(0, len(seconds), len(seconds) // 12):
        (found,) = results(memory, "temporal_query", time_before=ZERO + seconds[n])
        assert found["position"] == pytest.approx(truth[n], abs=1e-4)
        (found,) = results(
            memory, "spatial_query", **dict(zip("xyz", truth[n], strict=True)), radius=0.15
        )
        assert found["metadata"]["values"] == {"value": n / 100}
        assert found["count"] == (np.linalg.norm(truth - truth[n], axis=1) <= 0.15).sum()
    assert "[temperature] boiler/bme280-1" in memory.body_status()


def test_a_board_can_be_the_pose_stream(board, memory):
    poses = [(ODOMETRY, n * 10, n * 10_000, 0, 1571) for n in range(5)]
    board.record([*poses[:2], (AIR, 15, 2100), *poses[2:], (BATTERY, 45, 90)])
    assert "[battery] boiler/pack: 90 %" in memory.body_status()
    memory.mount("boiler", x=1)
    (found,) = results(memory, "spatial_query", x=15, y=1, radius=0.5)
    assert found["position"] == pytest.approx([15, 1, 0], abs=1e-3)
    assert results(memory, "temporal_query", layer="battery")[0]["position"] is None
    assert memory.get_current_context().startswith("Position: (40.0, 0.0)")
    assert [x for _, x, _ in memory.map()["path"]] == [0, 10, 20, 30, 40]


def test_no_pose_is_invented_across_a_long_silence(board, memory):
    board.place("0,0,0", "base_link")
    for second, x in ((0, 0), (100, 50), (400, 50)):
        memory.add_pose(x, 0, timestamp=ZERO + second)
        memory.save()
    board.record([(AIR, 50, 1), (AIR, 150, 2), (AIR, 450, 3)])
    found = [
        results(memory, "temporal_query", time_before=ZERO + s)[0]["position"]
        for s in (50, 150, 450)
    ]
    assert found == [None, [50, 0, 0], None]
    assert "0.02 °C" in memory.spatial_query(50, 0)


def test_archiving_leaves_readings_and_an_import_places_them(board, memory, tmp_path):
    board.place("4,5,0")
    board.record([(AIR, n, 2000) for n in range(20)])
    memory._view.now.now += 9000
    assert (memory.consolidate_time_window(), memory.maintenance(), len(board.stored())) == (
        [],
        0,
        20,
    )
    assert main(["export", str(tmp_path / "a.mg"), "--data", str(board.folder.path)]) == 0
    assert main(["import", str(tmp_path / "a.mg"), "--data", str(tmp_path / "new")]) == 0
    with memory_at(tmp_path / "new") as imported:
        assert (
            imported.spatial_query(4, 5) == memory.spatial_query(4, 5) != "No observations found."
        )


def test_fixed_transforms_relate_frames(memory):
    memory.add("vice", 1, 0, frame="bench")
    memory.add("door", 0, 0)
    assert texts(memory, "spatial_query", x=10, y=6, radius=99) == ["door"]
    memory.set_transform("annex", "map", 10, 0, yaw=math.pi / 2)
    memory.set_transform("bench", "annex", 5, 0)
    (found,) = results(memory, "spatial_query", x=10, y=6, radius=0.1)
    assert (found["frame"], found["position"]) == ("map", pytest.approx([10, 6, 0]))
    memory.add("mallet", 1, 0, frame="bench", layer_name="tools", timestamp=0)
    assert memory.current_position == pytest.approx([10, 6, 0])
    assert places(memory, "door", frame="annex") == [(0, 10)]
    memory.set_transform("map", "annex", orientation=(1, 0, 0, 1))  # a correction, on its side
    assert texts(memory, "temporal_query", near_x=6, near_y=0, spatial_radius=0.1)[0] == "vice"
    with pytest.raises(ValueError, match="related already"):
        memory.set_transform("bench", "map")


def test_what_a_camera_sees_is_stored_where_the_robot_then_was(memory):
    memory.set_transform("camera", "base_link", 0.5)
    memory.add_pose(10, 0, timestamp=ZERO, yaw=math.pi / 2)
    memory.add_pose(20, 0, timestamp=ZERO + 10, yaw=math.pi / 2)
    memory.add("a cone", 2, 0, timestamp=ZERO + 5, frame="camera")
    assert places(memory, "cone") == [(15, 2.5)]


def test_a_memory_kept_in_another_frame_is_asked_in_it(memory):
    memory.add("a cone", 2, 0, frame="odom")
    assert "a cone (frame odom)" in memory.spatial_query(2, 0)


def test_a_running_gateway_feeds_an_open_memory(site):
    config = site.enrol("boiler", None, "--pose", "3,4")
    site.gateway()
    with memory_at(site.data) as memory:
        assert memory.spatial_query(3, 4) == "No observations found."
        program = "counter.record(7)\nassert node.flush(60000)"
        site.board(config, program).finish()
        assert "boiler/n: 7 #" in memory.spatial_query(3, 4)
