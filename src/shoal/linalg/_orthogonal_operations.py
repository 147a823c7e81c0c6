"""The primitives of QR, the Hermitian eigenproblem and the SVD."""

from typing import Any

import numpy as np

from shoal.linalg import _orthogonal_fallbacks as fallbacks
from shoal.linalg._operations import define


def _real(dtype: np.dtype[Any]) -> np.dtype[Any]:
    return np.finfo(dtype).dtype


qr = define(fallbacks.qr, "(m,n)->(m,p),(p,n)", lambda dtype: [dtype, dtype])
qr_triangle = define(fallbacks.qr_triangle, "(m,n)->(r,n)")
qr_reflectors = define(fallbacks.qr_reflectors, "(m,n)->(m,n),(r)", lambda dtype: [dtype, dtype])
apply_reflectors = define(fallbacks.apply_reflectors, "(m,n),(r),(m,k)->(m,k)")
eigh = define(fallbacks.eigh, "(n,n)->(n),(n,n)", lambda dtype: [_real(dtype), dtype])
eigvalsh = define(fallbacks.eigvalsh, "(n,n)->(n)", lambda dtype: [_real(dtype)])
svd = define(fallbacks.svd, "(m,n)->(m,p),(r),(q,n)", lambda dtype: [dtype, _real(dtype), dtype])
svdvals = define(fallbacks.svdvals, "(m,n)->(r)", lambda dtype: [_real(dtype)])
