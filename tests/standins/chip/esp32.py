def raw_temperature():
    return 104


def mcu_temperature():
    return 40
