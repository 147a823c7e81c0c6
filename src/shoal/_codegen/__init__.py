"""Writes C++ around a function of one item, compiles it, and calls the result."""
