"""A real Ray cluster on this machine, which talks to no other. The tests use it too."""

import os
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any
from unittest import mock

import ray
from ray._private import ray_constants
from ray.cluster_utils import Cluster

LOOPBACK = "127.0.0.1"
# Each node's. It holds MiniLM several times over.
OBJECT_STORE_BYTES = 500 << 20


@contextmanager
def local_cluster(*nodes: dict[str, Any]) -> Iterator[None]:
    """Starts a node with each of these sets of options, the head first, and connects to them."""
    with ExitStack() as stack:
        # Not under TMPDIR, since the paths of Ray's sockets must be short.
        home = stack.enter_context(tempfile.TemporaryDirectory(prefix="ray", dir="/tmp"))
        _keep_to_this_machine(stack, Path(home))
        cluster = Cluster()
        stack.callback(cluster.shutdown)
        for options in nodes:
            cluster.add_node(
                node_ip_address=LOOPBACK,
                include_dashboard=False,
                no_monitor=True,
                object_store_memory=OBJECT_STORE_BYTES,
                **options,
            )
        stack.callback(ray.shutdown)
        ray.init(cluster.address)
        yield


def _keep_to_this_machine(stack: ExitStack, home: Path) -> None:
    # Without this file, Ray asks the clouds' metadata services where it is, even when both its
    # dashboard and its usage statistics are off.
    (home / "ray_bootstrap_config.yaml").write_text("{}")
    environment = {
        "HOME": str(home),
        "RAY_TMPDIR": str(home),
        "RAY_USAGE_STATS_ENABLED": "0",
        # Or it reports that they are off.
        "RAY_USAGE_STATS_REPORT_URL": "",
        # Despite its name it works on Linux. Otherwise a node finds its address by the route to a
        # public name server, and listens there.
        ray_constants.ENABLE_RAY_CLUSTERS_ENV_VAR: "0",
    }
    stack.enter_context(mock.patch.dict(os.environ, environment))
    # This process read that variable when it imported Ray.
    stack.enter_context(mock.patch.object(ray_constants, "ENABLE_RAY_CLUSTER", False))
