"""Keys that state a goal, from which the device works out its settings."""

from ferrule._bindings import Type
from ferrule.properties._keys import Key, Word


class PerformanceMode(Word):
    LATENCY = "LATENCY"
    THROUGHPUT = "THROUGHPUT"
    CUMULATIVE_THROUGHPUT = "CUMULATIVE_THROUGHPUT"


class ExecutionMode(Word):
    ACCURACY = "ACCURACY"
    PERFORMANCE = "PERFORMANCE"


class SchedulingCoreType(Word):
    ANY_CORE = "ANY_CORE"
    PCORE_ONLY = "PCORE_ONLY"
    ECORE_ONLY = "ECORE_ONLY"


performance_mode = Key[PerformanceMode]("PERFORMANCE_HINT")
num_requests = Key[int]("PERFORMANCE_HINT_NUM_REQUESTS")
execution_mode = Key[ExecutionMode]("EXECUTION_MODE_HINT")
inference_precision = Key[Type]("INFERENCE_PRECISION_HINT")
enable_cpu_pinning = Key[bool]("ENABLE_CPU_PINNING")
enable_hyper_threading = Key[bool]("ENABLE_HYPER_THREADING")
scheduling_core_type = Key[SchedulingCoreType]("SCHEDULING_CORE_TYPE")
