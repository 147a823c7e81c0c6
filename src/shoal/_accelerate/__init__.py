"""Sends the linear algebra of unmodified programs to Shoal."""
