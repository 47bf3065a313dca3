"""dioid beside other libraries. Run it with `scripts/bench --peers` or `scripts/bench --page`."""
