"""Masks, gathers, scatters and joins."""
