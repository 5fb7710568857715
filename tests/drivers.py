"""Tests that need OpenCL skip where no driver works, or fail there if TNVM_REQUIRE_OPENCL is 1."""

import functools
import os
import warnings

import numpy as np
import pytest

import tnvm
from tnvm.devices import registry
from tnvm.devices.opencl import driver


@functools.cache
def fault_of(name):
    """The kernel is not one of tnvm's, so that an error in those is never a reason to skip."""
    try:
        device = registry._opencl_devices()[registry.find_device(name, np.complex64)]
        with driver.driver_calls():
            cl = driver.pyopencl()
            cl.Program(cl.Context([device]), "kernel void f(global int *a) { *a = 0; }").build()
    except tnvm.TnvmError as error:
        fault = f"no working driver for '{name}' (see docs/simulation.md#testing): {error}"
        warnings.warn(fault, stacklevel=1)  # pytest prints this once, and no reason for a skip
        return fault
    return None


def require_opencl(name="opencl"):
    if fault := fault_of(name):
        stop = pytest.fail if os.environ.get("TNVM_REQUIRE_OPENCL") == "1" else pytest.skip
        stop(fault)
