"""Real processes, and a receiver for what they export."""

import pytest
from processes import Processes
from receiver import Receiver
from servers import Servers


@pytest.fixture
def processes(tmp_path):
    processes = Processes(tmp_path)
    yield processes
    processes.end_all()


@pytest.fixture
def servers(processes):
    return Servers(processes)


@pytest.fixture
def receiver():
    receiver = Receiver()
    yield receiver
    receiver.close()
