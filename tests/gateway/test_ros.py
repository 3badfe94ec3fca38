"""ROS 2 bags, in and out."""

import io
import json
import math
import shutil
import sqlite3
import struct
import sys

import numpy as np
import pytest
from PIL import Image

from damage.commands import attempt
from grainwire import Robot, SpatioTemporalMemory
from grainwire.exchange.ros.si import between
from support.bags import HUMBLE, START, head, make, patrol, read, tf, turn, write
from support.commands import refuse, rows, succeed

START_MS = START * 1000


@pytest.fixture
def data(tmp_path):
    return tmp_path / "data"


def held(data):
    """By sensor and unit, the values of each reading."""
    found = {}
    for row in rows(data, type="observation"):
        found.setdefault((row.observer_id, row.unit), []).append(row.value or row.context)
    return found


def offsets(data, sensor):
    return [row.time - START_MS for row in rows(data, observer=sensor)]


def seen_near(data, x, y):
    with SpatioTemporalMemory(str(data)) as memory:
        return memory.spatial_query(x, y, radius=0.04)


def air(count, **header):
    for step in range(count):
        message = make("Temperature", header=head(step, **header), temperature=step)
        yield "/air", step, message


def sensors():
    h, xyz = head(1, "base_link"), {"x": 1.5, "y": -2.0, "z": 9.81}
    absent = [-1] + [0] * 8
    nan = dict.fromkeys(("current", "charge", "temperature"), math.nan)
    messages = {
        "/rh": make("RelativeHumidity", header=h, relative_humidity=0.453),
        "/baro": make("FluidPressure", header=h, fluid_pressure=101325.5),
        "/lux": make("Illuminance", header=h, illuminance=300),
        "/sonar": make("Range", header=h, range=0.1, max_range=4),
        "/far": make("Range", header=h, range=math.inf, max_range=4),
        "/imu": make("Imu", header=h, linear_acceleration=xyz, orientation_covariance=absent),
        "/mag": make("MagneticField", header=h, magnetic_field={"x": 2.1e-05}),
        "/pack": make("BatteryState", header=h, voltage=12.6, percentage=0.87, **nan),
        "/fix": make("NavSatFix", header=h, latitude=52.5200066, longitude=13.4, altitude=34),
        "/lost": make("NavSatFix", header=h, status={"status": -1}),
        "/ft": make("WrenchStamped", header=h, wrench={"force": xyz}),
        "/joints": make("JointState", header=h, name=["hip", "knee"], position=[0.5, -1]),
        "/cmd": make("Twist", linear={"x": 0.2}),
        "/ticks": make("Int64", data=2**53 - 1),
        "/level": make("Float32", data=0.1),
        "/bumper": make("Bool", data=True),
        "/mode": make("String", data="docking"),
        "/pair": make("Float32MultiArray", data=[0.1, 2]),
        "/scan": make("LaserScan", header=h),
    }
    return [(topic, 2, message) for topic, message in messages.items()]


def test_standard_messages_become_sensors_and_come_back(data, tmp_path):
    said = succeed(data, "import", write(tmp_path / "bag", sensors()), "--device", "rover")
    assert held(data) == {
        ("rh", "%"): ["45.3"],
        ("baro", "Pa"): ["101325.5"],
        ("lux", "lx"): ["300"],
        ("sonar", "m"): ["0.1"],
        ("imu_accel", "m/s²"): [{"ax": "1.5", "ay": "-2", "az": "9.81"}],
        ("imu_gyro", "rad/s"): [{"gx": "0", "gy": "0", "gz": "0"}],
        ("mag", "T"): [{"mx": "2.1e-05", "my": "0", "mz": "0"}],
        ("pack_voltage", "V"): ["12.6"],
        ("pack_percentage", "%"): ["87"],
        ("fix", "°"): [{"latitude": "52.5200066", "longitude": "13.4"}],
        ("fix_altitude", "m"): ["34"],
        ("ft_force", "N"): [{"fx": "1.5", "fy": "-2", "fz": "9.81"}],
        ("ft_torque", "N·m"): [{"tx": "0", "ty": "0", "tz": "0"}],
        ("joints_hip", ""): [{"position": "0.5"}],
        ("joints_knee", ""): [{"position": "-1"}],
        ("cmd_linear", "m/s"): [{"vx": "0.2", "vy": "0", "vz": "0"}],
        ("cmd_angular", "rad/s"): [{"wx": "0", "wy": "0", "wz": "0"}],
        ("ticks", ""): [str(2**53 - 1)],
        ("level", ""): ["0.1"],
        ("bumper", ""): ["1"],
        ("mode", ""): ["docking"],
        ("pair", ""): [{"v0": "0.1", "v1": "2"}],
    }
    assert (offsets(data, "rh"), offsets(data, "level")) == ([1000], [2000])
    assert "no header were dated by the recorder's clock: /cmd (1), /ticks (1)" in said
    assert "left out /scan (1 messages): sensor_msgs/msg/LaserScan is not" in said
    assert "/lost, messages with no fix: 1" in said and "/far, ranges outside" in said

    succeed(data, "export", tmp_path / "out.mcap", "--ros")
    out = {topic: one for topic, (one,) in read(tmp_path / "out.mcap").items()}
    imu, joints = out["/rover/imu"], out["/rover/joint_states"]
    assert (imu.linear_acceleration.z, imu.angular_velocity.z) == (9.81, 0)
    assert (imu.orientation_covariance[0], imu.header.frame_id) == (-1, "base_link")
    assert (joints.name, list(joints.position)) == (["hip", "knee"], [0.5, -1])
    assert out["/rover/pack"].percentage == pytest.approx(0.87)
    assert (out["/rover/fix"].altitude, out["/rover/ft"].wrench.force.y) == (34, -2)
    succeed(tmp_path / "other", "import", tmp_path / "out.mcap")
    described = [
        sorted((*r[:7], r.frame_id, r.tags, str(r.context)) for r in rows(one))
        for one in (data, tmp_path / "other")
    ]
    assert described[0] == described[1]


@pytest.mark.parametrize(
    ("storage", "compression"),
    [("MCAP", "STORAGE"), ("MCAP", "FILE"), ("SQLITE3", None), ("SQLITE3", "MESSAGE")],
)
def test_each_form_of_a_bag_gives_the_same(data, tmp_path, storage, compression):
    bag = write(tmp_path / "my bag", air(3), storage, compression)
    bag = bag.rename(tmp_path / "run #1?")
    (file,) = (path for path in bag.iterdir() if path.suffix != ".yaml")
    assert "would import 3 readings" in succeed(data, "import", file, "--dry-run")
    assert not data.exists()
    assert "imported 3 readings" in succeed(data, "import", bag)
    (bag / "metadata.yaml").unlink()
    said = succeed(data, "import", bag)
    assert "imported 0 readings; 3 were here" in said and "no sound metadata.yaml" in said
    assert offsets(data, "air") == [0, 1000, 2000]


def test_a_split_bag_names_the_part_that_is_missing(data, tmp_path):
    bag, messages = tmp_path / "bag", list(air(4))
    bag.mkdir()
    for number in (0, 2):
        part = write(tmp_path / f"run_{number}", messages[number : number + 2])
        shutil.move(part / f"{part.name}.mcap", bag)
    listed = {"relative_file_paths": [f"run_{number}.mcap" for number in range(3)]}
    (bag / "metadata.yaml").write_text(json.dumps({"rosbag2_bagfile_information": listed}))
    assert "lists run_1.mcap, which is not in the folder" in succeed(data, "import", bag)
    assert held(data) == {("air", "°C"): ["0", "1", "2", "3"]}


@pytest.mark.parametrize("storage", ["MCAP", "SQLITE3"])
def test_a_bag_that_is_cut_short_gives_what_is_whole(data, tmp_path, storage):
    bulk = make("LaserScan", ranges=[1] * 30_000)
    messages = [one for message in air(30) for one in (message, ("/scan", message[1], bulk))]
    bag = write(tmp_path / "bag", messages, storage)
    (file,) = (path for path in bag.iterdir() if path.suffix != ".yaml")
    whole = file.read_bytes()
    file.write_bytes(whole[: len(whole) // 2 + 7])
    assert "is cut short" in succeed(data, "import", bag)
    (values,) = held(data).values()
    assert 5 < len(values) < 20 and values == [str(n) for n in range(len(values))]
    file.write_bytes(whole)
    assert f"{len(values)} were here already" in succeed(data, "import", bag)


def test_the_log_of_a_recorder_that_died_is_read(data, tmp_path):
    file = write(tmp_path / "bag", air(2), "SQLITE3") / "bag.db3"
    recorder = sqlite3.connect(file, isolation_level=None)
    recorder.execute("PRAGMA journal_mode = WAL")
    recorder.execute("UPDATE topics SET name = '/logged'")
    shutil.copytree(file.parent, tmp_path / "left")
    recorder.close()
    succeed(data, "import", tmp_path / "left")
    assert held(data) == {("logged", "°C"): ["0", "1"]}


def test_bad_input_is_named_and_nothing_is_stored(data, tmp_path, monkeypatch):
    bag = write(tmp_path / "bag", [*air(2), ("/air", 3, b"\0\1\0\0\1")])
    assert "a message of /air is bad" in refuse(data, "import", bag)
    assert not rows(data)
    assert "no topic '/iar'" in refuse(data, "import", bag, "--skip-bad", "--skip", "iar")
    assert "imported 2 readings" in succeed(data, "import", bag, "--skip-bad")
    assert "it has no .mcap or .db3 file" in refuse(data, "import", data)
    succeed(data, "export", tmp_path / "json.mcap")
    assert "only those of `export --ros`" in refuse(data, "import", tmp_path / "json.mcap")
    assert "--ros writes MCAP" in refuse(data, "export", tmp_path / "a.csv", "--ros")
    (tmp_path / "old.bag").write_bytes(b"#ROSBAG V2.0\n")
    assert "rosbags-convert" in refuse(data, "import", tmp_path / "old.bag")
    succeed(data, "export", file := tmp_path / "ros.mcap", "--ros")
    damaged = bytearray(file.read_bytes())
    damaged[150] ^= 0xFF
    file.write_bytes(damaged)
    assert "damaged chunk" in refuse(data, "import", file)
    monkeypatch.setitem(sys.modules, "mcap.records", None)
    assert "`ros` extra" in refuse(data, "import", bag)


def test_humbles_range_has_no_variance(data, tmp_path):
    message = make("Range", HUMBLE, header=head(0), range=1.5)
    succeed(data, "import", write(tmp_path / "bag", [("/r", 0, message)], "SQLITE3", types=HUMBLE))
    assert held(data) == {("r", "m"): ["1.5"]}


def test_no_time_is_invented_silently(data, tmp_path):
    said = succeed(data, "import", write(tmp_path / "zero", air(1, start=0)))
    assert "a stamp of zero were dated by the recorder's clock: /air (1)" in said
    assert offsets(data, "air") == [0]
    messages = [
        ("/clock", 60, make("Clock", clock={"sec": 5})),
        ("/lux", 60, make("Illuminance", header=head(5, start=0))),
        ("/count", 70, make("Int32")),
    ]
    bag = write(tmp_path / "simulated", messages)
    error = refuse(data, "import", bag)
    assert "5.000 s after 1970" in error and "clock, 2025-06-15T15:07:35" in error
    assert "dated by /clock: /count" in succeed(
        data, "import", bag, "--start", "2025-06-15T15:06:40Z"
    )
    assert offsets(data, "lux") == offsets(data, "count") == [5000]
    succeed(tmp_path / "kept", "import", bag, "--start", "1970-01-01T00:00Z")
    assert [row.time for row in rows(tmp_path / "kept")] == [5000, 5000]


def test_the_memory_places_readings_through_a_chain_of_frames(data, tmp_path):
    odometry = make(
        "Odometry",
        header=head(1, "odom"),
        child_frame_id="base_link",
        pose={"pose": {"position": {"x": 77}, "orientation": turn(0)}},
    )
    bag = write(tmp_path / "bag", [*patrol(), ("/odom", 11, odometry)])
    said = succeed(data, "import", bag)
    assert "poses of base_link: 101 in map" in said and "/odom, since /tf says" in said
    assert "cabin_air: 30 °C" in seen_near(data, 100, 4.5)
    assert "imported 0 readings; 216 were here already" in succeed(data, "import", bag)

    succeed(data, "export", tmp_path / "out.mcap", "--ros")
    out = read(tmp_path / "out.mcap")
    assert len(out["/tf"]) == 112 and out["/tf_static"][0].transforms[0].child_frame_id == "probe"
    assert "imported 0 readings; 216 were" in succeed(data, "import", tmp_path / "out.mcap")
    succeed(tmp_path / "other", "import", tmp_path / "out.mcap")
    assert "cabin_air: 30 °C" in seen_near(tmp_path / "other", 100, 4.5)
    chosen = ("--observer", "cabin_air", "--until", "2025-06-15T15:06:45.05Z")
    succeed(data, "export", tmp_path / "part.mcap", "--ros", *chosen)
    part = read(tmp_path / "part.mcap")
    assert (len(part["/imported/cabin_air"]), len(part["/tf"])) == (51, 71)


def test_a_chain_is_interpolated_and_ends_where_it_is_unknown(data, tmp_path):
    messages = [
        ("/tf", 0, tf(head(10, "map"), "odom")),
        ("/tf", 0, tf(head(12, "map"), "odom", x=2, yaw=math.pi)),
        *(("/tf", 0, tf(head(at, "/odom"), "base_link", x=1)) for at in (0, 11)),
        ("/tf", 0, tf(head(11, "mast"), "camera", x=1)),
        ("/tf", 0, tf(head(11, "base_link"), "broken", x=math.nan)),
        ("/tf_static", 0, tf(head(0, "base_link"), "mast", yaw=math.pi / 2)),
    ]
    said = succeed(data, "import", write(tmp_path / "bag", messages))
    assert "poses of base_link: 1 in odom, 1 in map" in said and "poses with NaN" in said
    succeed(data, "export", tmp_path / "out.mcap", "--ros")
    poses = (message.transforms[0] for message in read(tmp_path / "out.mcap")["/tf"])
    places = {
        one.child_frame_id: (one.transform.translation.x, one.transform.translation.y)
        for one in poses
        if (one.header.stamp.sec, one.header.frame_id) == (START + 11, "map")
    }
    assert places == {"base_link": pytest.approx((1, 1)), "camera": pytest.approx((0, 1), abs=1e-9)}
    moved = [("/tf_static", 0, tf(head(0, "base_link"), "mast", x=3))]
    assert "related otherwise already" in succeed(data, "import", write(tmp_path / "new", moved))


def test_odometry_alone_places_the_robot(data, tmp_path):
    pose = {"pose": {"position": {"x": 3}, "orientation": turn(0)}}
    odometry = make("Odometry", header=head(0, "odom"), child_frame_id="base_link", pose=pose)
    goal = make("PoseStamped", header=head(0, "odom"), pose={"orientation": turn(1)})
    messages = [("/odom", 0, odometry), ("/goal", 0, goal), *air(1, frame="base_link")]
    assert "poses of goal_pose: 1" in succeed(data, "import", write(tmp_path / "bag", messages))
    assert "imported/air" in seen_near(data, 3, 0)


def test_images_and_clouds_are_content_and_undo_takes_all_back(data, tmp_path):
    h, size = head(4, "probe"), {"width": 2, "height": 1}
    fields = [
        {"name": n, "offset": at, "datatype": 7, "count": 1} for n, at in (("x", 0), ("y", 8))
    ]
    points = list(struct.pack(">f4xff4xf", 1, 2, 3, 4))
    cloud = {"fields": fields, "point_step": 12, "row_step": 24, "is_bigendian": True}
    messages = {
        "/rgb": make("Image", header=h, **size, encoding="bgr8", step=8, data=range(8)),
        "/depth": make("Image", header=h, **size, encoding="16UC1", step=4, data=[1, 1, 2, 0]),
        "/float": make("Image", header=h, **size, encoding="32FC1", step=8, data=range(8)),
        "/jpeg": make("CompressedImage", header=h, format="jpeg", data=[255, 216, 255, 0]),
        "/cloud": make("PointCloud2", header=h, **size, **cloud, data=points),
    }
    bag = write(tmp_path / "bag", [*patrol(), *((t, 11, m) for t, m in messages.items())])
    assert "5 images and point clouds" in succeed(data, "import", bag, "--device", "rover")
    assert "imported 0 readings; 219 were" in succeed(data, "import", bag, "--device", "rover")
    with Robot(data, "reader") as robot:
        references = {
            row.observer_id: row.details["content_refs"][0]
            for row in rows(data, device="rover")
            if row.details
        }
        files = {name: robot.content.read(one) for name, one in references.items()}
    assert np.array(Image.open(io.BytesIO(files["rgb"]))).tolist() == [[[2, 1, 0], [5, 4, 3]]]
    assert np.array(Image.open(io.BytesIO(files["depth"]))).tolist() == [[257, 2]]
    assert (files["float"], references["jpeg"]["mime_type"]) == (bytes(range(8)), "image/jpeg")
    assert files["cloud"].startswith(b"VERSION 0.7\nFIELDS x y\nSIZE 4 4\nTYPE F F\n")
    assert files["cloud"].endswith(b"POINTS 2\nDATA binary\n" + struct.pack("<4f", 1, 2, 3, 4))
    assert "rover/rgb: image 2x1" in seen_near(data, 100, 4.5)
    succeed(data, "verify")

    (line,) = (line for line in succeed(data, "undo").splitlines() if "import" in line)
    succeed(data, "undo", line.split()[0])
    assert not rows(data) and not [p for p in (data / "content").rglob("*") if p.is_file()]
    succeed(data, "verify")


@pytest.mark.parametrize(
    ("value", "unit", "target", "expected"),
    [
        (212, "°F", "°C", 100),
        (0, "degF", "°C", -17.777777777778),
        (300, "K", "°C", 26.85),
        (1013.25, "mbar", "Pa", 101325),
        (180, "deg/s", "rad/s", math.pi),
        (50, "µT", "T", 5e-5),
        (2200, "mAh", "Ah", 2.2),
        (36, "km/h", "m/s", 10),
    ],
)
def test_units_convert_and_convert_back(value, unit, target, expected):
    conversion = between(unit, target)
    assert conversion.applied(value) == pytest.approx(expected, rel=1e-12)
    for one in (value, *(n / 10 for n in range(-999, 999))):
        assert conversion.undone(conversion.applied(one)) == one


def test_an_export_has_corrected_values_in_si_units_and_says_what_it_lacks(data, tmp_path):
    succeed(data, "device", "add", "shed", "--plain", "--pose", "4,5,1")
    table = tmp_path / "shed.csv"
    table.write_text(
        "time,air (°F),baro (hPa),humidity (%),co2 (ppm),wind (km/h)\n"
        "2025-06-15T15:06:40Z,66,1013.2,45.5,415,36\n"
    )
    succeed(data, "import", table, "--device", "shed")
    names = {row.unit: row.observer_id for row in rows(data)}
    succeed(data, "sensor", "calibrate", f"shed/{names['°F']}", "--offset", "2")
    with Robot(data, "arm") as robot:
        robot.observe("imu", {"ax": 0, "az": 1, "gx": 5}, unit="g")
        robot.observe("gyro", {"x": 90}, unit="deg/s")
        robot.observe("slam", {"x": 1, "y": 2, "yaw": math.pi}, type="pose")
    result = attempt(data, "export", tmp_path / "out.mcap", "--ros")
    out = {t.removeprefix("/shed").split("_")[0]: m for t, m in read(tmp_path / "out.mcap").items()}
    (air,) = out["/air"]
    assert (air.temperature, air.header.stamp.sec, air.header.frame_id) == (20, START, "shed")
    assert out["/baro"][0].fluid_pressure == 101320
    assert out["/humidity"][0].relative_humidity == 0.455
    assert [out[topic][0].data[0] for topic in ("/co2", "/wind", "/imu/gx")] == [415, 10, 5]
    assert out["/imu"][0].linear_acceleration.z == 9.80665
    assert out["/gyro"][0].angular_velocity.x == pytest.approx(math.pi / 2)
    whole = read(tmp_path / "out.mcap")
    assert whole["/tf"][0].transforms[0].transform.rotation.z == 1
    (fixed,) = whole["/tf_static"][0].transforms
    assert (fixed.header.frame_id, fixed.transform.translation.y) == ("map", 5)
    assert "is not converted from ppm" in result.error and "does not suit gx" in result.error
    assert "left out grains that are neither readings nor poses" in result.error

    succeed(data, "export", tmp_path / "raw.mcap", "--ros", "--raw", "--device", "shed")
    succeed(tmp_path / "other", "import", tmp_path / "raw.mcap")
    assert "imported 0 readings" in succeed(data, "import", tmp_path / "raw.mcap")
    values = {unit: found for (_, unit), found in held(tmp_path / "other").items()}
    assert values == {
        "°F": ["66"],
        "hPa": ["1013.2"],
        "%": ["45.5"],
        "ppm": ["415"],
        "km/h": ["36"],
    }
    assert "shed/" in seen_near(tmp_path / "other", 4, 5)
