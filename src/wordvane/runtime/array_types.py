"""Type aliases for arrays of each dtype. Numba recompiles a kernel for every new dtype."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

type BoolArray = NDArray[np.bool_]
type UInt8Array = NDArray[np.uint8]
type Int32Array = NDArray[np.int32]
type Int64Array = NDArray[np.int64]
type UInt32Array = NDArray[np.uint32]
type Float32Array = NDArray[np.float32]
type Float64Array = NDArray[np.float64]
type AnyArray = NDArray[Any]
