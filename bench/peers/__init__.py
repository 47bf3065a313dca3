"""dioid beside PyTorch, NumPy and SciPy. Run it with `scripts/bench --peers`."""
