"""ckptfs stacked on object storage: SeaweedFS on loopback, under `rclone mount`."""

import contextlib
import json
import os
import socket
import subprocess
from functools import partial
from pathlib import Path

from inputs import object_storage_tools, written
from lines import relative_size, size, speed
from measure import (
    alternate,
    check,
    first_read,
    mount_and_read,
    peer_mounted,
    process_figure,
    python_read,
    scratch,
    timed_mount,
    wait_for,
)
from targets import DCP_ROUTES, KEY, NEMO_ROUTES, backing_read

LOOPBACK = "127.0.0.1"
BUCKET = "store:checkpoints"
CREDENTIAL = "benchmark"  # a fixed key pair, so that neither program goes looking for one
MOUNT_OPTIONS = "--read-only", "--buffer-size=0"  # the default buffer fetches megabytes past every seek


def _free_ports(count):
    with contextlib.ExitStack() as stack:
        return [stack.enter_context(socket.create_server((LOOPBACK, 0))).getsockname()[1] for _ in range(count)]


@contextlib.contextmanager
def bucket(uploads):
    """Serves {name: file or folder} in a bucket, and gives a function that mounts it afresh."""
    tools = object_storage_tools()
    services = [f"{name}.port{kind}" for name in ("s3", "master", "volume", "filer") for kind in ("", ".grpc")]
    ports = dict(zip(services, _free_ports(len(services))))
    remote = {
        "TYPE": "s3",
        "PROVIDER": "SeaweedFS",
        "ENDPOINT": f"http://{LOOPBACK}:{ports['s3.port']}",
        "REGION": "us-east-1",
        "ACCESS_KEY_ID": CREDENTIAL,
        "SECRET_ACCESS_KEY": CREDENTIAL,
    }
    with scratch() as folder:
        env = {"PATH": os.environ["PATH"], "HOME": folder, "RCLONE_CONFIG": os.devnull}
        env["AWS_EC2_METADATA_DISABLED"] = "true"
        env.update({f"RCLONE_CONFIG_STORE_{name}": value for name, value in remote.items()})
        keys = [{"accessKey": CREDENTIAL, "secretKey": CREDENTIAL}]
        identity = {"name": CREDENTIAL, "credentials": keys, "actions": ["Admin", "Read", "List", "Write"]}
        Path(folder, "s3.json").write_text(json.dumps({"identities": [identity]}))
        serve = [tools / "weed", "server", "-dir=.", f"-ip={LOOPBACK}", f"-ip.bind={LOOPBACK}"]
        serve += ["-master.telemetry=false", "-s3", "-s3.config=s3.json", "-s3.port.iceberg=0"]
        serve += ["-filer.localSocket=filer.socket", "-s3.localSocket=s3.socket", "-volume.max=32"]
        serve += [f"-{service}={port}" for service, port in ports.items()]
        quiet = {"env": env, "stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}

        def make_bucket():
            command = [tools / "rclone", "mkdir", BUCKET, "--retries=1", "--low-level-retries=1"]
            return subprocess.call(command, **quiet) == 0

        with subprocess.Popen(serve, cwd=folder, **quiet) as server:
            try:
                wait_for(make_bucket, server)
                for name, path in uploads.items():
                    subprocess.check_call([tools / "rclone", "copyto", "--quiet", path, f"{BUCKET}/{name}"], env=env)
                os.sync()
                yield partial(peer_mounted, tools / "rclone", "mount", "--quiet", *MOUNT_OPTIONS, BUCKET, env=env)
            finally:
                server.kill()
                for service, port in ports.items():  # no option moves these into the scratch folder
                    Path(f"/tmp/seaweedfs-{service.replace('.port.', '-')}-{port}.sock").unlink(missing_ok=True)


def s3():
    (model, answers), (matrix, matrix_answers) = written("model"), written("matrix")
    answer, plain = answers[KEY], matrix_answers["plain"]
    uploads = {path.name: path for path in (model / "model.nemo", model / "model.dcp", matrix / "plain.nemo")}

    def mount_only(source):
        with timed_mount(source) as (mount, sample):
            check("tensors", sorted(mount.list("tensors")), sorted(answers))
            return sample

    with bucket(uploads) as mount_bucket:

        def side(name, work):
            """`work(path)` on a fresh rclone mount, which has cached nothing."""

            def run():
                with mount_bucket() as (folder, pid):
                    before = process_figure(pid, "io", "rchar")
                    sample = work(folder / name)
                    return sample._replace(fetched=(process_figure(pid, "io", "rchar") - before) / 2**20)

            return run

        for name, kind, route in (("model.nemo", ".nemo", "seek_member"), ("model.dcp", "DCP", "dcp_load")):
            label = {**NEMO_ROUTES, **DCP_ROUTES}[route]
            works = (
                mount_only,
                partial(mount_and_read, key=KEY, answer=answer),
                partial(python_read, route, key=KEY, answer=answer),
            )
            mounting, ours, theirs = alternate(*(side(name, work) for work in works), rounds=3)
            yield speed(f"mount + one 23 MB tensor, {kind}", ours, f"{label}, with start-up", theirs)
            yield relative_size(f"fetched for that, {kind}", ours.fetched, label, theirs.fetched)
            yield size(f"fetched by mounting alone, {kind}", mounting.fetched)
        works = partial(first_read, path="tensors/weight", answer=plain), lambda tar: backing_read(tar, plain)()
        ours, theirs = alternate(*(side("plain.nemo", work) for work in works), rounds=3)
        yield speed("first read of a 256 MiB tensor", ours, "dd on the rclone mount", theirs)


ROWS = (s3,)
