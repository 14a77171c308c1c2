"""Keeps served models in the cluster.

An object dies with the process that stored it, whereas a Serve application outlives its driver and
may start a replica at any time. So a detached actor stores its model.
"""

import uuid
from typing import Any

import ray

# An application's name, and that of a deployment in it.
User = tuple[str, str]


class Keeper:
    def __init__(self) -> None:
        self._exports: dict[str, ray.ObjectRef[Any]] = {}
        self._lent: set[str] = set()
        self._in_use: dict[User, str] = {}

    def keep(self, export: Any) -> str:
        key = uuid.uuid4().hex
        self._exports[key] = ray.put(export)
        return key

    def lend(self, key: str, user: User) -> "ray.ObjectRef[Any] | None":
        self._lent.add(key)
        self._in_use[user] = key
        return self._exports.get(key)

    def loans(self) -> dict[User, str]:
        return self._in_use

    def release(self, ended: dict[User, str]) -> int:
        """A model that was never lent stays: it is about to be run, or has no replica yet."""
        self._in_use = dict(self._in_use.items() - ended.items())
        unused = self._exports.keys() & self._lent - set(self._in_use.values())
        self._lent -= unused
        for key in unused:
            del self._exports[key]
        return len(unused)


def keeper() -> Any:
    """The cluster's one. It is on the head node, which is never scaled away."""
    actor = ray.remote(num_cpus=0, resources={"node:__internal_head__": 0.001})(Keeper)
    return actor.options(
        name="models", namespace="ferrule", lifetime="detached", get_if_exists=True
    ).remote()
