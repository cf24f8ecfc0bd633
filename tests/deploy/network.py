"""Machines as network namespaces. They have no names, no link to this machine's network, and end with the test.

Run as a module, this relays a port of a machine's loopback to the machine that has MinIO.
"""

import asyncio
import subprocess
import sys
from contextlib import closing, suppress

S3_PORT = 9900


class Machine:
    def __init__(self, hosts):
        self._hosts = hosts
        holder = hosts.start("unshare", "--net", "sh", "-c", "echo ready >&2; exec cat", stdin=subprocess.PIPE)
        self.pid = holder.says("ready").pid
        self.ip("link set lo up")

    def start(self, *command, **options):
        """Start a command here. It ends even if the tests are killed."""
        inside = "nsenter", f"--net=/proc/{self.pid}/ns/net", "setpriv", "--pdeathsig", "KILL"
        return self._hosts.start(*inside, *command, **options)

    def ports(self):
        """The ports on which something here listens, but for those on loopback."""
        lines = self.start("ss", "--listening", "--tcp", "--numeric", "--no-header").ends().out.splitlines()
        return {port for host, _, port in (line.split()[3].rpartition(":") for line in lines) if host != "127.0.0.1"}

    def ip(self, *commands):
        self.start("sh", "-ec", "\n".join(f"ip {command}" for command in commands)).ends()


def network(hosts, names):
    """Machines on one switch, each with an `address`."""
    switch, machines = Machine(hosts), {}
    switch.ip("link add switch type bridge", "link set switch up")
    for number, name in enumerate(names, 1):
        machine = machines[name] = Machine(hosts)
        machine.address = f"192.0.2.{number}"
        port = f"port{number}"
        switch.ip(f"link add {port} type veth peer name eth0 netns {machine.pid}", f"link set {port} master switch up")
        machine.ip(f"address add {machine.address}/24 dev eth0", "link set eth0 up")
    return machines


async def _copy(reader, writer):
    with closing(writer), suppress(OSError):
        while data := await reader.read(1 << 18):
            writer.write(data)
            await writer.drain()


async def _relay(target):
    async def connected(reader, writer):
        with closing(writer), suppress(OSError):
            answers, requests = await asyncio.open_connection(target, S3_PORT)
            await asyncio.gather(_copy(reader, requests), _copy(answers, writer))

    server = await asyncio.start_server(connected, "127.0.0.1", S3_PORT)
    print("ready", file=sys.stderr)
    await server.serve_forever()


if __name__ == "__main__":
    asyncio.run(_relay(sys.argv[1]))
