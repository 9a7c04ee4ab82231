"""Several hosts on this machine: namespaces that are joined by a bridge, and by nothing else. It takes root.

Each host is one sleeping process with a network, a name, mounts and process numbers of its own. All that runs on a host
ends with that process, so nothing outlives the tests or `LIFE_SECONDS`. The machine's own network is never touched.
"""

import subprocess

import psutil
from launching import MPIRUN
from slurm_cluster import wait_for

LIFE_SECONDS = 900
# Stands for ssh, which Hydra calls as: ssh [-x] HOST COMMAND...
REMOTE_SHELL = """#!/bin/sh
[ "$1" = -x ] && shift
host=$1; shift
exec nsenter --all --target "$(cat {folder}/$host.pid)" sh -c "$*"
"""


class Hosts:
    """Only the first host sees what is in `output`. Each has Docker's 64 MB of /dev/shm."""

    def __init__(self, folder, count):
        self.folder, self.output = folder, folder / "output"
        self.names = [f"host{number}" for number in range(count)]
        self._wrappers, self._first_processes = {}, {}

    def _make(self, name):
        spaces = ["--net", "--uts", "--ipc", "--mount", "--pid", "--mount-proc", "--fork", "--kill-child"]
        wrapper = psutil.Popen(["setpriv", "--pdeathsig=KILL", "unshare", *spaces, "sleep", str(LIFE_SECONDS)])
        self._wrappers[name] = wrapper
        (self._first_processes[name],) = wait_for(lambda: [p for p in wrapper.children() if p.name() == "sleep"])
        (self.folder / f"{name}.pid").write_text(str(self._first_processes[name].pid))

    def on(self, name):
        """The words that put a command on this host."""
        return ["nsenter", "--all", "--target", str(self._first_processes[name].pid), f"--wdns={self.folder}"]

    def run(self, name, script):
        done = subprocess.run([*self.on(name), "sh", "-ec", script], capture_output=True, text=True, timeout=60)
        assert done.returncode == 0, done.stderr
        return done.stdout

    def start(self):
        self.output.mkdir()
        addresses = {name: f"10.77.0.{number + 1}" for number, name in enumerate(self.names)}
        lines = ["127.0.0.1 localhost", *(f"{address} {name}" for name, address in addresses.items())]
        (self.folder / "hosts").write_text("\n".join(lines) + "\n")
        # A host cannot see the processes of another, so the launcher runs where it can see them all.
        (self.folder / "ssh").write_text(REMOTE_SHELL.format(folder=self.folder))
        (self.folder / "ssh").chmod(0o755)
        self._make("switch")
        self.run("switch", "ip link add bridge0 type bridge; ip address add 10.77.0.254/24 dev bridge0")
        self.run("switch", "ip link set bridge0 up; ip link set lo up")
        for name, address in addresses.items():
            self._make(name)
            switch, host = (str(self._first_processes[end].pid) for end in ("switch", name))
            cable = ["ip", "link", "add", name, "type", "veth", "peer", "name", "eth0", "netns", host]
            subprocess.run(["nsenter", "--net", "--target", switch, *cable], check=True, timeout=60)
            self.run("switch", f"ip link set {name} master bridge0 up")
            self.run(
                name,
                f"""hostname {name}
                ip address add {address}/24 dev eth0; ip link set eth0 up; ip link set lo up
                mount --bind hosts /etc/hosts
                mount -t tmpfs -o size=64m tmpfs /dev/shm
                [ {name} = host0 ] || mount -t tmpfs -o ro tmpfs output""",
            )

    def mpirun(self, names, ranks_each):
        """The launcher runs on the switch, as on a cluster's login node."""
        return [
            *("nsenter", "--net", "--target", str(self._first_processes["switch"].pid), MPIRUN),
            *("-launcher", "ssh", "-launcher-exec", str(self.folder / "ssh"), "-localhost", "10.77.0.254"),
            *("-hosts", ",".join(names), "-ppn", str(ranks_each), "-n", str(len(names) * ranks_each)),
            *("-genv", "UCX_TLS", "tcp", "-genv", "UCX_NET_DEVICES", "eth0", "-genv", "FI_TCP_IFACE", "eth0"),
        ]

    def bytes_received(self, name):
        (line,) = (line for line in self.run(name, "cat /proc/net/dev").splitlines() if "eth0" in line)
        return int(line.split()[1])

    def ranks_on(self, name):
        return self.run(name, "cat /proc/[0-9]*/cmdline || true").split("\0").count("ddenn")

    def cut_off(self, name):
        """The host gets no sign of it: its packets just vanish."""
        self.run("switch", f"ip link set {name} nomaster")

    def kill(self, name):
        self._wrappers[name].kill()

    def stop(self):
        for wrapper in self._wrappers.values():
            wrapper.kill()
            wrapper.wait()
