"""OpenVINO's switches for its own CPU kernels. Ferrule's have none, so it refuses these keys."""

from ferrule.properties._keys import Key

denormals_optimization = Key[bool]("CPU_DENORMALS_OPTIMIZATION")
sparse_weights_decompression_rate = Key[float]("CPU_SPARSE_WEIGHTS_DECOMPRESSION_RATE")
