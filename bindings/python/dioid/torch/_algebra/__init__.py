"""Sums, products, dots and fills of semiring elements."""
