class LSM6DSOX:
    def __init__(self, bus, cs=None, address=0x6A):
        self.bus = bus

    def accel(self):
        return (0.0, -0.5, 1.0)

    def gyro(self):
        return (1.25, 0.0, 0.0)
