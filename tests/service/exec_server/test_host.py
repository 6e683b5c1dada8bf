import threading
from contextlib import ExitStack

import pytest

from seamgate.service.admin.channel import Gone
from seamgate.service.exec_server.host import Leases


def test_a_transient_gateway_stops_with_its_last_lease_and_gives_no_more():
    stops = []
    leases = Leases(on_last=lambda: stops.append(leases.present))
    with leases.hold():
        with leases.hold():
            assert leases.present == 2
        assert not stops
    assert stops == [0]
    with pytest.raises(Gone), leases.hold():
        pass


def test_the_last_run_learns_of_the_end_though_the_starters_going_is_noticed_late():
    leases, starter = Leases(on_last=lambda: None), ExitStack()
    starter.enter_context(leases.hold(is_run=False))
    with leases.hold():
        assert not leases.is_over()
    threading.Timer(0.05, starter.close).start()
    assert leases.is_over()
