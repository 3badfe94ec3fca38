from grainwire.ingest.clock import Clock, Moment

NOW = 1_768_471_200_000
HOUR = 3_600_000
YEARS = 87_600 * HOUR


class Host:
    def __init__(self, uptime=HOUR, error=0, last_run=None, synchronised=False):
        self.uptime, self.error, self.synchronised = uptime, error, synchronised
        self.clock = Clock(self.moment(), last_run)

    def moment(self):
        return Moment(NOW + self.uptime + self.error, self.uptime, self.synchronised)

    def after(self, seconds, **changes):
        vars(self).update(changes)
        self.clock.observe(self.moment())
        self.uptime += seconds * 1000
        self.clock.observe(self.moment())
        return "doubt" if self.clock.doubt else "sure" if self.clock.sure else "unsure"


def test_a_clock_is_believed_when_there_is_no_reason_not_to():
    assert Host().after(0) == "sure"
    assert Host(uptime=9000, synchronised=True).after(0) == "sure"
    assert Host(uptime=9000, synchronised=None).after(0) == "sure"


def test_a_young_host_waits_for_its_time_server():
    host = Host(uptime=9000)
    assert host.after(100) == "doubt"
    assert host.after(0, synchronised=True) == "sure"


def test_a_robot_with_no_network_gets_going():
    host = Host(uptime=9000)
    assert [host.after(seconds) for seconds in (290, 2, 60)] == ["doubt", "unsure", "sure"]


def test_a_clock_behind_the_last_run_is_used_at_last_but_never_sure():
    host = Host(last_run=NOW + 72 * HOUR)
    assert [host.after(seconds) for seconds in (299, 2, 9999)] == ["doubt", "unsure", "unsure"]
    assert host.after(31, error=80 * HOUR) == "sure"  # set by hand


def test_one_wrong_step_does_not_spoil_the_right_time():
    host = Host()
    mark = host.clock.last_run_mark()
    assert [host.after(1, error=YEARS), host.after(600)] == ["doubt", "unsure"]
    assert host.clock.last_run_mark() == mark
    assert host.after(0, error=0) == "sure"


def test_a_wrong_mark_from_the_future_is_doubted_only_once():
    host = Host(last_run=NOW + YEARS)
    host.after(301)
    assert Host(uptime=2 * HOUR, last_run=host.clock.last_run_mark()).after(0) == "sure"
