"""Sums along an axis and over segments, and functions of logits."""
