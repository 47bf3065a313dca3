"""Distributions over chains and trees.

Each structure has a file with its class, and `distribution` is their base. They call the operators
of `marginals`, `likelihood`, `divergences` and `decoding`, which name no structure.
"""
