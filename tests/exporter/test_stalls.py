import os
import sys

import pytest

from tests.support.gateway import configuration, eventually
from tests.support.records import message


@pytest.mark.skipif(sys.platform == "win32", reason="it needs named pipes")
def test_pipes_that_nobody_reads_hold_up_no_other_exporter_and_no_stop(start, collector, tmp_path):
    config = configuration(collector.endpoint)
    config["service"]["shutdown_timeout"] = "300ms"
    pipes = {f"file/{number}": tmp_path / f"pipe-{number}" for number in range(33)}
    for pipe in pipes.values():
        os.mkfifo(pipe)
    config["exporters"] |= {name: {"path": str(pipe)} for name, pipe in pipes.items()}
    config["exporters"]["file/audit"] = {"path": str(tmp_path / "audit")}
    config["service"]["pipelines"]["logs"]["exporters"] = list(config["exporters"])
    gateway = start(config=config, process=True)

    def sent(name):
        return gateway.status().exporters[name].sent

    for seq in range(2):
        gateway.send(message(seq))
        eventually(lambda seq=seq: sent("file/audit") == sent("otlp_http") == seq + 1)

    assert gateway.stop() == 0
    assert collector.seqs() == [0, 1]
    assert gateway.status().queued == 2 * len(pipes)
