"""`shoal bench`: Shoal beside JAX and PyTorch on this machine."""
