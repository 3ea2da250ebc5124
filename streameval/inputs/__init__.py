"""The one gate between callers' data and the kernels."""
