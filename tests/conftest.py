import os

# Tests run side by side, and small products gain nothing from threads.
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")

import numpy as np
import pytest
from drivers import require_opencl
from hypothesis import HealthCheck, settings

settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    database=None,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")


@pytest.fixture
def rng():
    return np.random.default_rng(2024)


@pytest.fixture(params=["cpu", "opencl"])
def device(request):
    if request.param == "opencl":
        require_opencl()
    return request.param
