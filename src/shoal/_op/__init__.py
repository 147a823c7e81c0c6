"""`shoal.Op`: a user's own kernel as a JAX operation."""
