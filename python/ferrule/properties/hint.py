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


class Priority(Word):
    LOW = "LOW"
    MEDIUM = "MEDIUM"
    HIGH = "HIGH"
    DEFAULT = MEDIUM


class ModelDistributionPolicy(Word):
    NONE = "NONE"
    PIPELINE_PARALLEL = "PIPELINE_PARALLEL"


performance_mode = Key[PerformanceMode]("PERFORMANCE_HINT")
num_requests = Key[int]("PERFORMANCE_HINT_NUM_REQUESTS")
execution_mode = Key[ExecutionMode]("EXECUTION_MODE_HINT")
inference_precision = Key[Type]("INFERENCE_PRECISION_HINT")
kv_cache_precision = Key[Type]("KV_CACHE_PRECISION")
dynamic_quantization_group_size = Key[int]("DYNAMIC_QUANTIZATION_GROUP_SIZE")
enable_cpu_pinning = Key[bool]("ENABLE_CPU_PINNING")
enable_hyper_threading = Key[bool]("ENABLE_HYPER_THREADING")
scheduling_core_type = Key[SchedulingCoreType]("SCHEDULING_CORE_TYPE")
model_priority = Key[Priority]("MODEL_PRIORITY")
allow_auto_batching = Key[bool]("ALLOW_AUTO_BATCHING")
model_distribution_policy = Key[ModelDistributionPolicy]("MODEL_DISTRIBUTION_POLICY")
