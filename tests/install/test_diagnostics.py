"""When mounting cannot work, the message has the cause and the fix."""

import shutil

import pytest
from support import fixture_source, run

from .common import SOURCE

WITHOUT_FUSE = ["ckptfs cat", "ckptfs export"]
OBSTACLES = {
    "no device": ("rm /dev/fuse", "", ["modprobe fuse", "--device /dev/fuse", *WITHOUT_FUSE]),
    "private device": ("chmod 600 /dev/fuse", "", ["chmod 666 /dev/fuse", *WITHOUT_FUSE]),
    "no fusermount3": ("rm /usr/bin/fusermount3", "", ["fusermount3", "package fuse3", *WITHOUT_FUSE]),
    "no setuid": ("chmod u-s /usr/bin/fusermount3", "", ["setuid", "SYS_ADMIN", *WITHOUT_FUSE]),
    "no user_allow_other": (":", "-o allow_other", ["add the line user_allow_other to /etc/fuse.conf"]),
    "another's folder": ("chown root mnt", "", ["/srv/mnt", "folder that you own"]),
}


@pytest.mark.mount
@pytest.mark.parametrize("obstacle", OBSTACLES)
def test_the_system_refuses(obstacle, machine):
    preparation, options, phrases = OBSTACLES[obstacle]
    machine.run(preparation)
    message = machine.run(f"ckptfs model.nemo mnt {options}", "nobody", status=2)
    assert [phrase for phrase in phrases if phrase not in message] == [], message
    assert machine.mounts() == [] and machine.run("ckptfs cat model.nemo index.tsv", "nobody")


@pytest.mark.mount
def test_the_fix_for_allow_other_works(machine):
    machine.run("echo user_allow_other >>/etc/fuse.conf")
    machine.run("ckptfs model.nemo mnt -o allow_other", "nobody")
    assert "model." in machine.run("cat mnt/index.tsv")


@pytest.mark.mount
def test_unmount_leaves_other_filesystems_alone(machine):
    assert "not a ckptfs mount" in machine.run("mount -t tmpfs other mnt && ckptfs unmount mnt", status=2)
    assert len(machine.mounts()) == 1


def test_a_live_and_then_a_dead_mount_is_in_the_way(mount):
    tree = mount(SOURCE)
    assert "already mounted" in run(SOURCE, tree, status=2).stderr
    tree.kill()
    message = run(SOURCE, tree, status=2).stderr
    assert "dead" in message and f"ckptfs unmount {tree}" in message


def test_a_busy_mount_stays(mount):
    tree = mount(SOURCE)
    with open(tree / "index.tsv"):
        assert "busy" in run("unmount", tree, status=2).stderr
    assert tree.list("tensors")


def test_the_folder_is_inside_the_source(tmp_path):
    source = shutil.copytree(fixture_source("dcp-2d-mesh"), tmp_path / "ckpt")
    (source / "mnt").mkdir()
    (tmp_path / "link").symlink_to("ckpt/mnt")
    assert "outside" in run(source, tmp_path / "link", status=2).stderr


def test_the_mount_would_hide_what_it_reads(folder):
    assert "hide" in run(shutil.copy(SOURCE, folder), folder, status=2).stderr
    assert "hide" in run(SOURCE, folder, "--assets", folder, status=2).stderr


def test_the_mount_point_is_a_file():
    assert "folder" in run(SOURCE, SOURCE, status=2).stderr


@pytest.mark.parametrize("option", ["uid=me", "gid=-1", "uid=4294967295", "umask=8", "umask", "direct_io=1", "remount"])
def test_a_bad_option_is_named(option, folder):
    assert option.split("=")[0] in run(SOURCE, folder, "-o", option, status=2).stderr


@pytest.mark.mount
def test_allow_other_warns_when_it_would_show_nothing(machine):
    assert machine.run("ckptfs model.nemo mnt -o allow_other && umount mnt") == ""
    assert "allow_other" in machine.run("chmod 600 model.nemo && ckptfs model.nemo mnt -o allow_other")
