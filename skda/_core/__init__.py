"""Parts of the estimator contract: routing, wrapper checks and persistence."""
