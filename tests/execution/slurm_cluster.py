"""A real one-node Slurm, in a network namespace that has nothing but loopback."""

import os
import shutil
import socket
import subprocess
from contextlib import ExitStack, contextmanager
from subprocess import PIPE

import pytest

from tests.execution.processes import wait_until

MAX_ARRAY = 4
CONFIGURATION = """\
ClusterName=test
SlurmctldHost={host}(127.0.0.1)
AuthType=auth/none
CredType=cred/none
SlurmUser=root
StateSaveLocation={folder}
SlurmdSpoolDir={folder}/spool
SlurmctldPidFile={folder}/slurmctld.pid
SlurmdPidFile={folder}/slurmd.pid
SlurmctldLogFile={folder}/slurmctld.log
SlurmdLogFile={folder}/slurmd.log
MailProg=/bin/true
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU
SlurmdParameters=config_overrides
SchedulerParameters=batch_sched_delay=0,sched_interval=1,sched_min_interval=0
MaxArraySize={max_array}
KillWait=2
ReturnToService=2
NodeName={host} NodeAddr=127.0.0.1 CPUs=8
PartitionName=main Nodes={host} Default=YES State=UP
"""


@contextmanager
def slurm_cluster(folder):
    """Yields the words that start a command on the cluster's network."""
    search = os.pathsep.join([os.environ["PATH"], "/usr/sbin"])
    daemons = [shutil.which(name, path=search) for name in ("slurmctld", "slurmd")]
    if not all(daemons) or os.geteuid() or subprocess.run(["unshare", "-n", "true"]).returncode:
        pytest.skip("needs slurmctld, slurmd, and root with network namespaces")
    host = socket.gethostname().partition(".")[0]
    configuration = folder / "slurm.conf"
    configuration.write_text(CONFIGURATION.format(host=host, folder=folder, max_array=MAX_ARRAY))
    with ExitStack() as stack:

        def start(*command, **options):
            process = stack.enter_context(subprocess.Popen(command, cwd=folder, **options))
            stack.callback(process.terminate)
            return process

        # With 127.0.0.1 alone, the resolver takes the machine to have no IPv4.
        script = "ip link set lo up && ip address add 127.0.0.2/8 dev lo && echo up && exec cat"
        holder = start("unshare", "-n", "sh", "-c", script, stdin=PIPE, stdout=PIPE)
        assert holder.stdout.readline() == b"up\n"
        enter = ["nsenter", "-t", str(holder.pid), "-n", "env", f"SLURM_CONF={configuration}"]
        for daemon in daemons:
            start(*enter, daemon, "-D", stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)

        def ask(*command):
            return subprocess.run([*enter, *command], capture_output=True, text=True).stdout

        wait_until(lambda: "idle" in ask("sinfo"), "Slurm to start")
        try:
            yield enter
        finally:
            ask("scancel", "--me")
            wait_until(lambda: not ask("squeue", "--noheader"), "Slurm's jobs to end")
