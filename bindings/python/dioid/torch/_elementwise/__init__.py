"""Elementwise arithmetic, comparisons and maths."""
