"""The keys of AUTO and MULTI. The module has OpenVINO's name, and serves any maker's devices."""

from ferrule.properties._keys import Key, Word


class SchedulePolicy(Word):
    DEVICE_PRIORITY = "DEVICE_PRIORITY"
    ROUND_ROBIN = "ROUND_ROBIN"
    DEFAULT = DEVICE_PRIORITY


enable_startup_fallback = Key[bool]("ENABLE_STARTUP_FALLBACK")
enable_runtime_fallback = Key[bool]("ENABLE_RUNTIME_FALLBACK")
schedule_policy = Key[SchedulePolicy]("SCHEDULE_POLICY")
