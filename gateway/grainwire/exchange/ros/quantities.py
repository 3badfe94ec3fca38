"""Which field of which message is which sensor. Import and export share this table."""

from typing import Any, NamedTuple

from .si import RATIO, Conversion

IMU, BATTERY, RANGE, FIX, JOINTS = (
    f"sensor_msgs/msg/{name}"
    for name in ("Imu", "BatteryState", "Range", "NavSatFix", "JointState")
)
HUMIDITY = "sensor_msgs/msg/RelativeHumidity"
WRENCH, TWIST, VECTOR = (
    f"geometry_msgs/msg/{name}Stamped" for name in ("Wrench", "Twist", "Vector3")
)
# Rerun plots an array of one number unasked, and a Float64 not.
NUMBER, TEXT = "std_msgs/msg/Float64MultiArray", "std_msgs/msg/String"
JOINT = "joint"  # the type of a joint's sensor
JOINT_UNITS = {"position": ("rad", "m"), "velocity": ("rad/s", "m/s"), "effort": ("N·m", "N")}
ORIGIN_KEY = "grainwire.sensors.v1"  # in an exported topic's metadata: its `Origin`s, as JSON


class Quantity(NamedTuple):
    """A sensor has one unit, so a message with several is several sensors."""

    message: str
    suffix: str  # of the sensor's name, after the topic's
    type: str
    unit: str  # in the message
    paths: dict[str, str]  # by channel
    words: tuple[str, ...] = ()  # where a unit does not tell: one is in the sensor's name or type


class Origin(NamedTuple):
    """A sensor, and where a topic's messages have its values."""

    device: str | None
    fields: dict[str, Any]  # of its readings, without the values
    slots: dict[str, tuple[str, Conversion]]  # by channel: the path, and the way to the message


def _axes(letter: str, path: str, axes: str = "xyz") -> dict[str, str]:
    return {letter + axis: f"{path}.{axis}" for axis in axes}


def _single(message: str, kind: str, unit: str, path: str, *words: str) -> Quantity:
    return Quantity(f"sensor_msgs/msg/{message}", "", kind, unit, {"": path}, words)


_BATTERY = {"voltage": "V", "current": "A", "charge": "Ah", "percentage": RATIO}
# An export takes the first that fits.
QUANTITIES = (
    *(
        Quantity(BATTERY, field, "battery", unit, {"": field}, ("battery",))
        for field, unit in (_BATTERY | {"temperature": "°C"}).items()
    ),
    _single("Temperature", "temperature", "°C", "temperature"),
    _single("RelativeHumidity", "humidity", RATIO, "relative_humidity", "humidity", "hum", "rh"),
    _single("FluidPressure", "pressure", "Pa", "fluid_pressure"),
    _single("Illuminance", "illuminance", "lx", "illuminance"),
    _single("Range", "range", "m", "range", "range", "distance", "sonar", "tof", "ultrasonic"),
    Quantity(IMU, "accel", "imu", "m/s²", _axes("a", "linear_acceleration")),
    Quantity(IMU, "gyro", "imu", "rad/s", _axes("g", "angular_velocity")),
    Quantity(IMU, "orientation", "imu", "", _axes("q", "orientation", "xyzw")),
    Quantity("sensor_msgs/msg/MagneticField", "", "magnetic", "T", _axes("m", "magnetic_field")),
    Quantity(FIX, "", "gps", "°", {"latitude": "latitude", "longitude": "longitude"}),
    Quantity(FIX, "altitude", "gps", "m", {"": "altitude"}, ("gps", "gnss")),
    Quantity(WRENCH, "force", "force", "N", _axes("f", "wrench.force")),
    Quantity(WRENCH, "torque", "torque", "N·m", _axes("t", "wrench.torque")),
    Quantity(TWIST, "linear", "velocity", "m/s", _axes("v", "twist.linear")),
    Quantity(TWIST, "angular", "velocity", "rad/s", _axes("w", "twist.angular")),
    Quantity(VECTOR, "", "vector", "", _axes("", "vector")),
)
