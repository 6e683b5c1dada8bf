"""The published plugin in FULL through a gateway, against the plugin in that gateway's mode."""

import json

import pytest

from tests.interop.releases import SCENARIOS, assert_received, by_session, plugin_sends


@pytest.mark.parametrize("scenario", [*SCENARIOS, "odd-values"])
def test_feedback_releases_what_the_plugin_would(scenario, harness, gateway, collector):
    expected = plugin_sends(harness, collector, "FEEDBACK_ONLY", scenario)
    harness.play(gateway.url, scenario)
    assert gateway.drain().accepted > 0
    assert_received(collector, expected)


def test_full_sends_what_the_plugin_would(harness, start, collector):
    expected = plugin_sends(harness, collector, "FULL", *SCENARIOS, "odd-values")
    gateway = start("FULL")
    harness.play(gateway.url, *SCENARIOS, "odd-values")
    gateway.drain()
    assert_received(collector, expected, mode="FULL")


def test_disabled_sends_nothing_and_says_so_on_feedback(harness, start, collector, caplog):
    gateway = start("DISABLED")
    harness.play(gateway.url, "secret")
    gateway.stop()
    assert collector.attempts == []
    assert caplog.text.count("nothing will be shared and this feedback remains local") == 1


def test_an_empty_run_adds_only_its_marker(harness, gateway, collector):
    """The plugin writes no second marker, so the gateway takes both runs for one."""
    expected = plugin_sends(harness, collector, "FEEDBACK_ONLY", "resume-twice")
    harness.play(gateway.url, "resume-twice")
    gateway.drain()
    marker, *rest = by_session(collector)["resume-twice"]
    assert marker["attributes"]["event.type"] == "session/end-seed"
    assert rest == expected["resume-twice"]


def test_deep_maps_arrive_whole_and_readable_by_any_parser(harness, gateway, collector):
    harness.play(gateway.url, "deep-nesting")
    gateway.drain()
    depths = []
    for log in collector.logs()[:-1]:
        value, depth = log.body["value"], 0
        while value != "core":
            value, depth = (
                (json.loads(value) if isinstance(value, str) else value)["inner"],
                depth + 1,
            )
        depths.append(depth)
    assert depths == [25, 40, 200]
