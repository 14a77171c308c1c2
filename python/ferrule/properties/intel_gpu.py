"""Facts about a GPU. The module has OpenVINO's name, and serves any maker's devices."""

from ferrule.properties import device

device_total_mem_size = device.memory_bytes
execution_units_count = device.compute_units
