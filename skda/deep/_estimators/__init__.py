"""Base classes and mixins of the deep estimators."""
