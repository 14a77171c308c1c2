"""Runs models on Ray: `ferrule.ray.data` over a Dataset, and `ferrule.ray.serve` as a service.

Each is imported by itself, so that a worker loads only the part of Ray that it uses.
"""

from ferrule.ray._shared_model import SharedModel, assigned_devices

__all__ = ["SharedModel", "assigned_devices"]
