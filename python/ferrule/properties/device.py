"""Facts about a device, and settings for one device alone."""

from collections.abc import Mapping
from typing import Any, overload

from ferrule.properties._keys import Key, ReadOnlyKey, Word

Settings = Mapping[Any, object]


class Type(Word):
    INTEGRATED = "integrated"
    DISCRETE = "discrete"


class Capability:
    """What OPTIMIZATION_CAPABILITIES may list."""

    FP32 = "FP32"
    FP16 = "FP16"
    BF16 = "BF16"
    INT16 = "INT16"
    INT8 = "INT8"
    BIN = "BIN"
    WINOGRAD = "WINOGRAD"
    EXPORT_IMPORT = "EXPORT_IMPORT"


class PropertiesKey(str):
    """Takes a mapping from devices to their settings, or one device and its settings."""

    @overload
    def __call__(self, /) -> str: ...
    @overload
    def __call__(self, sections: Mapping[str, Settings], /) -> tuple[str, object]: ...
    @overload
    def __call__(self, device: str, settings: Settings, /) -> tuple[str, object]: ...
    def __call__(
        self, scope: object = None, settings: Settings | None = None, /
    ) -> str | tuple[str, object]:
        if settings is not None:
            return f"{self}_{scope}", settings
        return str(self) if scope is None else (str(self), scope)


properties = PropertiesKey("DEVICE_PROPERTIES")
priorities = Key[str]("MULTI_DEVICE_PRIORITIES")
full_name = ReadOnlyKey("FULL_DEVICE_NAME")
capabilities = ReadOnlyKey("OPTIMIZATION_CAPABILITIES")
architecture = ReadOnlyKey("DEVICE_ARCHITECTURE")
max_threads = ReadOnlyKey("MAX_NUM_THREADS")
type = ReadOnlyKey("DEVICE_TYPE")
compute_units = ReadOnlyKey("GPU_EXECUTION_UNITS_COUNT")
memory_bytes = ReadOnlyKey("GPU_DEVICE_TOTAL_MEM_SIZE")
