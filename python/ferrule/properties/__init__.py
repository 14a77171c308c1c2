"""Typed keys, under OpenVINO's names: `{hint.performance_mode: hint.PerformanceMode.LATENCY}`."""

import os

from ferrule.properties import device, hetero, hint, intel_auto, intel_cpu, intel_gpu, log, streams
from ferrule.properties._keys import Key, ReadOnlyKey

num_streams = streams.num
inference_num_threads = Key[int]("INFERENCE_NUM_THREADS")
enable_profiling = Key[bool]("PERF_COUNT")
auto_batch_timeout = Key[int]("AUTO_BATCH_TIMEOUT")
cache_dir = Key[str | os.PathLike[str]]("CACHE_DIR")
cache_size_limit = Key[int]("CACHE_SIZE_LIMIT")
cpu_instruction_set = Key[str]("CPU_INSTRUCTION_SET")

supported_properties = ReadOnlyKey("SUPPORTED_PROPERTIES")
available_devices = ReadOnlyKey("AVAILABLE_DEVICES")
execution_devices = ReadOnlyKey("EXECUTION_DEVICES")
optimal_number_of_infer_requests = ReadOnlyKey("OPTIMAL_NUMBER_OF_INFER_REQUESTS")
optimal_batch_size = ReadOnlyKey("OPTIMAL_BATCH_SIZE")
loaded_from_cache = ReadOnlyKey("LOADED_FROM_CACHE")
model_name = ReadOnlyKey("NETWORK_NAME")

__all__ = [
    "auto_batch_timeout",
    "available_devices",
    "cache_dir",
    "cache_size_limit",
    "cpu_instruction_set",
    "device",
    "enable_profiling",
    "execution_devices",
    "hetero",
    "hint",
    "inference_num_threads",
    "intel_auto",
    "intel_cpu",
    "intel_gpu",
    "loaded_from_cache",
    "log",
    "model_name",
    "num_streams",
    "optimal_batch_size",
    "optimal_number_of_infer_requests",
    "streams",
    "supported_properties",
]
