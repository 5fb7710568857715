"""The OpenCL device. pyopencl is imported only when a device is looked for."""
