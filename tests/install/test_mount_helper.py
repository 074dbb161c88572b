"""mount(8), fstab, and daemons that nobody watches."""

import socket

import pytest
from support import Tensor, write_safetensors

from .common import DIGEST, KEY, PATIENCE, wait_until

pytestmark = pytest.mark.mount
CHECK = f"sha256sum mnt/tensors/{KEY}"
KILL = "kill -KILL $(pidof ckptfs); while pidof ckptfs; do sleep 0.01; done"


@pytest.mark.parametrize(
    "options", ["defaults", "rw,dev,suid", "relatime,nodiratime", "strictatime,lazytime", "noexec,noatime,sync"]
)
def test_mount_stays_read_only_whatever_it_is_told(options, machine):
    machine.run(f"env -i /bin/mount -s -n -t fuse.ckptfs -o {options} model.nemo mnt")
    assert DIGEST in machine.run(CHECK)
    ((source, _, kind, flags),) = machine.mounts()
    assert (source, kind) == ("/srv/model.nemo", "fuse.ckptfs")
    assert {"ro", "nosuid", "nodev"} <= set(flags.split(",")) and ("noexec" in flags) == ("noexec" in options)
    machine.run("umount mnt; while pidof ckptfs; do sleep 0.01; done")


@pytest.mark.parametrize("folder", ["plain", "lr=1e-4,bs=8", "two words", "back\\slash"])
def test_a_second_mount_all_stacks_nothing(folder, machine):
    machine.run(f"mkdir '{folder}' && mv model.nemo '{folder}'")
    escaped = folder.replace("\\", "\\134").replace(" ", "\\040")
    options = "allow_other,nofail,_netdev,x-systemd.mount-timeout=60,comment=note,prefix=model."
    (machine / "etc/fstab").write_text(f"/srv/{escaped}/model.nemo /srv/mnt fuse.ckptfs {options} 0 0\n")
    assert machine.run("mount -a && mount -a") == ""
    assert [source for source, *_ in machine.mounts()] == [f"/srv/{escaped}/model.nemo"]
    assert DIGEST in machine.run(CHECK.replace("model.", ""), "nobody")


def test_a_user_mounts_what_fstab_allows(machine):
    machine.run("echo '/srv/model.nemo /srv/mnt fuse.ckptfs noauto,user 0 0' >/etc/fstab")
    assert DIGEST in machine.run(f"mount /srv/mnt && {CHECK} && ckptfs unmount mnt", "nobody")


def test_a_refusal_fails_mount(machine):
    assert "ckptfs.deb" in machine.run("mount -t fuse.ckptfs ckptfs.deb mnt", status=2)
    assert machine.mounts() == []


def test_a_daemon_without_privileges_is_handed_a_descriptor(machine):
    """The helper mounts, writable and with no checks of modes, and passes /dev/fd/N."""
    machine.run("chmod 600 model.nemo && mount -t fuse.ckptfs -o drop_privileges,allow_other model.nemo mnt")
    assert "/dev/fd/" in machine.run("tr '\\0' ' ' </proc/$(pidof ckptfs)/cmdline")
    assert DIGEST in machine.run(CHECK)
    assert "Read-only" in machine.run("tee -a mnt/index.tsv", status=1)
    assert "Permission denied" in machine.run(CHECK, "nobody", status=1)


@pytest.mark.parametrize("user", ["root", "nobody"])
def test_auto_unmount(user, machine):
    assert DIGEST in machine.run(f"ckptfs model.nemo mnt -o auto_unmount && {CHECK}", user)
    machine.run("kill -KILL $(pidof -s ckptfs)")  # the newest: the daemon, not its watcher
    wait_until(lambda: machine.mounts() == [])


def test_a_user_clears_a_dead_mount(machine):
    machine.run(f"ckptfs model.nemo mnt; exec 3<mnt/index.tsv; {KILL}; ckptfs unmount mnt", "nobody")
    assert machine.mounts() == []


def test_a_daemon_logs_to_syslog(machine):
    write_safetensors(machine / "srv/weights", {"red\x1b[31m": Tensor("int8", (4,))})
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as log:
        log.bind(str(machine / "dev/log"))
        log.settimeout(PATIENCE)
        machine.run("ckptfs weights mnt && echo >>weights && cat mnt/tensors/*", status=1)
        line = log.recv(4096).decode()
    daemon_error = "<27>"
    assert line.startswith(daemon_error) and "ckptfs[" in line and "red%1B[31m" in line and "weights" in line
