import socket

from webhook.lab.processes import LOOPBACK, free_ports


def test_a_free_port_is_given_to_no_one_else_and_can_be_listened_on():
    ours, others = set(free_ports(100)), set()
    for _ in range(2000):
        with socket.create_server((LOOPBACK, 0)) as stranger:
            others.add(stranger.getsockname()[1])
    assert (len(ours), ours & others) == (100, set())
    for port in ours:
        socket.create_server((LOOPBACK, port)).close()
