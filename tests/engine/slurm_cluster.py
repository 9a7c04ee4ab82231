"""A real SLURM of one node, on loopback, run by an unprivileged user.

It counts memory and binds tasks, as real sites do. It claims 16 cores, which SLURM maps onto those that there are.
"""

import os
import pwd
import shutil
import socket
import subprocess
import sys
import time
from pathlib import Path

import psutil
from launching import PATIENCE, install

PROGRAMS = ("munged", "slurmctld", "slurmd", "sbatch")
# A job also passes through brief states, such as SIGNALING.
ENDED = ("COMPLETED", "FAILED", "CANCELLED", "TIMEOUT", "NODE_FAIL", "OUT_OF_MEMORY")
SYSTEM_PATH = "/usr/sbin:/usr/bin:/sbin:/bin"
CONFIGURATION = """
ClusterName=test
FirstJobId={first_job}
SlurmctldHost={host}(127.0.0.1)
SlurmctldPort={ports[0]}
SlurmdPort={ports[1]}
CommunicationParameters=NoCtldInAddrAny,NoInAddrAny
SlurmUser={user}
SlurmdUser={user}
AuthInfo=socket={state}/munge.socket
StateSaveLocation={state}
SlurmdSpoolDir={state}/spool
SlurmctldPidFile={state}/slurmctld.pid
SlurmdPidFile={state}/slurmd.pid
MailProg=/bin/true
KillOnBadExit=1
ProctrackType=proctrack/linuxproc
TaskPlugin=task/affinity
JobAcctGatherType=jobacct_gather/none
SelectType=select/cons_tres
SelectTypeParameters=CR_Core_Memory
DefMemPerCPU=1000
SchedulerParameters=sched_interval=1,batch_sched_delay=0
SlurmdParameters=config_overrides
NodeName=n1 NodeHostname=localhost NodeAddr=127.0.0.1 Sockets=1 CoresPerSocket=16 RealMemory=64000
PartitionName=test Nodes=n1 State=UP
"""


def wait_for(condition):
    deadline = time.monotonic() + PATIENCE
    while not (result := condition()):
        assert time.monotonic() < deadline, "waited in vain"
        time.sleep(0.05)
    return result


def free_ports():
    with socket.create_server(("127.0.0.1", 0)) as first, socket.create_server(("127.0.0.1", 0)) as second:
        return first.getsockname()[1], second.getsockname()[1]


class Cluster:
    """Its jobs work in `folder`, and have a home that does not exist."""

    def __init__(self, base):
        as_root = os.geteuid() == 0
        user = pwd.getpwnam("nobody") if as_root else pwd.getpwuid(os.geteuid())
        self._identity = {"user": user.pw_uid, "group": user.pw_gid, "extra_groups": []} if as_root else {}
        self.folder, self._state, self._daemons = base / "work", base / "state", []
        base.chmod(0o755)
        # Root's own interpreter may lie where no other user can read it.
        programs = (
            install(base / "venv", "[mpich]", python="/usr/bin/python3") if as_root else Path(sys.executable).parent
        )
        for folder in (self.folder, self._state):
            folder.mkdir()
            os.chown(folder, user.pw_uid, user.pw_gid)
        host = socket.gethostname().split(".")[0]
        # MPICH names a file in /dev/shm after the job's number, and hangs on one that a killed job has left there.
        first_job = int(time.time()) % 60_000_000 + 1
        settings = CONFIGURATION.format(
            first_job=first_job, host=host, ports=free_ports(), user=user.pw_name, state=self._state
        )
        (base / "slurm.conf").write_text(settings)
        (base / "cgroup.conf").write_text("CgroupPlugin=cgroup/v1\n")
        self._environment = {
            "PATH": f"{programs}:{SYSTEM_PATH}",
            "HOME": "/nonexistent",
            "TMPDIR": str(self._state),
            "SLURM_CONF": str(base / "slurm.conf"),
            "SBATCH_PARTITION": "test",
            "UCX_NET_DEVICES": "lo",
            "FI_TCP_IFACE": "lo",
            # Jobs are compared with runs outside SLURM, so BLAS must round alike in both.
            **{name: value for name, value in os.environ.items() if name.startswith("OPENBLAS_")},
        }

    def _options(self):
        return {"cwd": self.folder, "env": self._environment, "stdin": subprocess.DEVNULL, **self._identity}

    def run(self, *command):
        done = subprocess.run(command, capture_output=True, text=True, timeout=PATIENCE, check=False, **self._options())
        assert done.returncode == 0, done.stderr + self.logs()
        return done.stdout.strip()

    def _start(self, *command):
        with (self.folder / f"{command[0]}.out").open("w") as log:
            self._daemons.append(psutil.Popen(command, stdout=log, stderr=log, **self._options()))

    def start(self):
        state = self._state
        self.run("mungekey", "--create", f"--keyfile={state}/munge.key")
        files = (f"--{name}-file={state}/munge.{name}" for name in ("key", "pid", "seed"))
        self._start("munged", "--foreground", "--force", f"--socket={state}/munge.socket", *files)
        wait_for((state / "munge.socket").exists)
        self._start("slurmctld", "-D")
        self._start("slurmd", "-D", "-N", "n1")
        wait_for(lambda: self.run("sinfo", "--noheader", "--format=%T") == "idle")

    def stop(self):
        try:
            if len(self._daemons) == 3 and (jobs := self.run("squeue", "--noheader", "--format=%A").split()):
                self.run("scancel", *jobs)
                wait_for(lambda: not self.run("squeue", "--noheader"))
        finally:
            for daemon in reversed(self._daemons):
                daemon.kill()
                daemon.wait()

    def logs(self):
        return "".join(f"\n{path.name}:\n{path.read_text()[-1500:]}" for path in sorted(self.folder.glob("*.out")))

    def show(self, job):
        """The job's fields. An array's tasks are named as 7_0."""
        fields = self.run("scontrol", "--oneliner", "show", "job", job).split()
        return dict(field.split("=", 1) for field in fields if "=" in field)

    def ranks(self, job):
        """The processes of the job's first step."""
        rows = map(str.split, self.run("scontrol", "listpids", self.show(job)["JobId"]).splitlines()[1:])
        return [psutil.Process(int(pid)) for pid, _, step, local, _ in rows if step == "0" and local != "-"]

    def processes(self):
        """Those that work in the cluster's folder, or below it. Read their `info`, since any may end at once."""
        living = psutil.process_iter(["cwd", "name", "cmdline"], ad_value="")
        return [process for process in living if Path(process.info["cwd"] or "/").is_relative_to(self.folder)]

    def restart_at_once(self, job):
        """SLURM would hold a requeued job back for two minutes."""
        wait_for(lambda: self.show(job)["JobState"] in ("PENDING", *ENDED))
        assert self.show(job)["JobState"] == "PENDING", f"{self.show(job)}{self.logs()}"
        time.sleep(1)  # the node refuses credentials from the second in which it revoked the last ones
        self.run("scontrol", "update", f"JobId={job}", "StartTime=now", "TimeLimit=60")

    def finish(self, job):
        wait_for(lambda: self.show(job)["JobState"] in ENDED)
        assert self.show(job)["JobState"] == "COMPLETED", self.logs()
        return self.show(job)


def absent_programs():
    return [name for name in PROGRAMS if not shutil.which(name, path=SYSTEM_PATH)]
