"""The same job across two network namespaces, and under a real Slurm."""

import os
import shutil
import signal
import socket
import subprocess
import tempfile
import time
from contextlib import ExitStack, suppress
from pathlib import Path

import pytest
from launching import fault, finish
from program import PROGRAM, ROOT, swaflow

SLURM_CONF = """
ClusterName=test
SlurmctldHost={host}(127.0.0.1)
SlurmctldPort=16817
SlurmdPort=16818
SlurmUser=root
AuthInfo=socket={folder}/munge
StateSaveLocation={folder}
SlurmdSpoolDir={folder}
SlurmctldPidFile={folder}/slurmctld.pid
SlurmdPidFile={folder}/slurmd.pid
MailProg=/bin/true
ProctrackType=proctrack/linuxproc
SelectType=select/cons_tres
SelectTypeParameters=CR_Core
SchedulerParameters=batch_sched_delay=0,sched_min_interval=0
SlurmdParameters=config_overrides
GresTypes=gpu
NodeName=localhost CPUs=16 Gres=gpu:4
PartitionName=all Nodes=localhost Default=YES
"""


def ip(line):
    subprocess.run(["ip", *line.split()], check=True)


@pytest.fixture
def namespaces():
    """Makes network namespaces that have nothing but a loopback interface."""
    with ExitStack() as cleanup:

        def make(name):
            name = f"swaflow-{os.getpid()}-{name}"
            if not shutil.which("ip") or subprocess.run(["ip", "netns", "add", name]).returncode != 0:
                pytest.skip("making a network namespace needs iproute2 and root")
            cleanup.callback(ip, f"netns delete {name}")
            ip(f"-n {name} link set lo up")
            return name

        yield make


def test_two_network_namespaces(job, unbroken, namespaces):
    names = [namespaces("a"), namespaces("b")]
    ip(f"link add wire netns {names[0]} type veth peer name wire netns {names[1]}")
    for rank, name in enumerate(names):
        ip(f"-n {name} address add 192.0.2.{rank + 1}/24 dev wire")
        ip(f"-n {name} link set wire up")
    job.address = "192.0.2.1"
    ranks = finish([job.start(rank, 2, before=["ip", "netns", "exec", name]) for rank, name in enumerate(names)])
    assert [rank.returncode for rank in ranks] == [0, 0], ranks
    assert job.result() == unbroken


@pytest.fixture
def slurm(namespaces):
    """Runs a command on a one-node cluster, whose daemons have their own files and network."""
    if not all(map(shutil.which, ["munged", "slurmctld", "slurmd", "sbatch"])):
        pytest.skip("Slurm is not installed: apt install slurmctld slurmd slurm-client munge")
    inside = ["ip", "netns", "exec", namespaces("slurm")]
    # Slurm resolves no name on a machine that has only loopback addresses.
    ip(f"-n {inside[-1]} address add 192.0.2.1/32 dev lo")
    with ExitStack() as cleanup:
        # pytest's folders have names too long for a socket.
        folder = Path(cleanup.enter_context(tempfile.TemporaryDirectory()))
        (folder / "slurm.conf").write_text(SLURM_CONF.format(host=socket.gethostname().split(".")[0], folder=folder))
        # Slurm only counts these devices, and the ranks use the CPU.
        (folder / "gres.conf").write_text(f"Name=gpu File={folder}/gpu[0-3]\n")
        for gpu in range(4):
            (folder / f"gpu{gpu}").symlink_to("/dev/null")
        # It makes no control group either way, and for version 2 it would ask systemd.
        (folder / "cgroup.conf").write_text("CgroupPlugin=cgroup/v1\n")
        (folder / "key").write_bytes(os.urandom(128))
        settings = {"SLURM_CONF": str(folder / "slurm.conf"), "PATH": f"{PROGRAM.parent}:{os.environ['PATH']}"}
        daemons = []

        def serve(*command):
            daemons.append(subprocess.Popen([*inside, *command], env=os.environ | settings, cwd=folder))

        def wait_until(ready):
            deadline = time.monotonic() + 120
            while not ready():
                assert time.monotonic() < deadline and all(daemon.poll() is None for daemon in daemons)
                time.sleep(0.2)

        @cleanup.callback
        def end_all():
            for pid in subprocess.check_output(["ip", "netns", "pids", inside[-1]]).split():
                with suppress(ProcessLookupError):
                    os.kill(int(pid), signal.SIGKILL)
            for daemon in daemons:
                daemon.wait()

        def call(*command, env=os.environ, **options):
            return subprocess.run([*inside, *command], env=env | settings, text=True, timeout=300, **options)

        files = [f"--{name}-file={folder / name}" for name in ["key", "pid", "seed"]]
        serve("munged", "--foreground", "--force", f"--socket={folder}/munge", *files)
        wait_until((folder / "munge").exists)
        serve("slurmctld", "-D")
        serve("slurmd", "-D", "-N", "localhost")
        wait_until(lambda: call("sinfo", "--noheader", "--format=%T", capture_output=True).stdout == "idle\n")
        yield call


def test_the_sbatch_example_stops_at_slurms_warning_and_continues(job, unbroken, slurm):
    def submit(**faults):
        options = ["--wait", "--nodes=1", "--ntasks-per-node=2", "--output=log", ROOT / "examples/train.sbatch"]
        status = slurm("sbatch", *options, *job.words, env=job.environment | faults, cwd=job.folder).returncode
        return status, (job.folder / "log").read_text()

    status, log = submit(**fault(1, 4, signal.SIGUSR1.value))
    assert status != 0 and "Saved at step 4" in log, log
    status, log = submit()
    assert status == 0 and log.count("2 ranks share each batch") == 1 and "checkpoint at step 4" in log, log
    assert job.result() == unbroken


def test_the_labelling_array_example_merges_and_refuses_a_lone_index(images, slurm, tmp_path):
    label = [images / "test", "--model", ROOT / "tests/fixtures/mixture-1.safetensors", "--detector", "none"]
    log = ["--output=log", "--open-mode=append"]

    def submit(*options):
        return slurm("sbatch", "--parsable", *log, *options, cwd=tmp_path, capture_output=True)

    example = ["--cpus-per-task=1", ROOT / "examples/label.sbatch", *label, "--out", "faces.csv"]
    array = submit("--array=1-5:2", *example).stdout.strip()
    merge = submit("--wait", f"--dependency=afterok:{array}", "--wrap", "swaflow merge faces.part-* --out faces.csv")
    assert merge.returncode == 0 and "from 3 parts" in (tmp_path / "log").read_text()
    assert (tmp_path / "faces.csv").read_text() == swaflow("label", *label).stdout
    for indices, cause in [("3", "lone array index 3"), ("0,1,3", "without gaps"), ("1-2", "whole array again")]:
        (tmp_path / "log").unlink()
        assert submit("--wait", f"--array={indices}", *example).returncode != 0
        assert cause in (tmp_path / "log").read_text()
