import contextlib
import socket
import sys

import pytest

from hub.servers import reserve_port


@pytest.mark.skipif(sys.platform != "linux", reason="the hub runs on Linux")
def test_no_port_is_given_twice_and_a_server_can_take_its_own():
    with contextlib.ExitStack() as stack:
        addresses = [stack.enter_context(reserve_port()).getsockname() for _ in range(500)]
        assert len(set(addresses)) == 500
        socket.create_server(addresses[0]).close()
