import pytest

from seamgate.service.control.channel import Gone
from seamgate.service.hosting.leases import Leases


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
