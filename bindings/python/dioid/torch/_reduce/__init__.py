"""Sums along a dimension and over segments, and functions of logits."""
