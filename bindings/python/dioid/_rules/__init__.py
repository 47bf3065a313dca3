"""The rules about shapes, options and types that NumPy's and PyTorch's functions share.

A parameter named `error` is the exception to raise: ValueError for NumPy and RuntimeError for
PyTorch, as their own functions do. Nothing here imports PyTorch.
"""
