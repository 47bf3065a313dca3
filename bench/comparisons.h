// The benchmarks that time dioid beside a baseline.
#pragma once

void register_targets();
void register_limits();
