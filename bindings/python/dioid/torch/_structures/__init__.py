"""Distributions over chains, trees and paths.

Each structure has a file with its class, whose base is in `queries`. That calls the operators
of `marginals`, `likelihood`, `divergences` and `decoding`, which name no structure.
"""
