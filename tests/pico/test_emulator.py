from support.chip import new_pico

# Integers, floats, division, hashing and machine code, with interrupts held off so that it repeats.
PROGRAM = """
import hashlib, machine, micropython, time

@micropython.viper
def mix(x: int) -> int:
    for step in range(200):
        x = (x << 7 ^ x >> step % 31) * 31 - step // 3
    return x & 0xFFFFFF

state = machine.disable_irq()
began = time.ticks_us()
found = [mix(12345), 7**99 // -(3**40), 1.5**7 / 3, hashlib.sha256(bytes(300)).digest(), -7 % 3]
took = time.ticks_diff(time.ticks_us(), began)
machine.enable_irq(state)
print(found, took)
"""


def test_the_quick_core_gives_the_results_and_the_cycles_of_rp2040js_alone(site):
    runs = [new_pico(site, paced=False, quick=quick).run(PROGRAM) for quick in (True, False)]
    (results, took), (expected, expected_took) = (run.rsplit(" ", 1) for run in runs)
    assert results == expected and str(7**99 // -(3**40)) in results
    assert int(took) > 500 and abs(int(took) - int(expected_took)) <= 1
