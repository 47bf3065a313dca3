#!/bin/bash
# usage: report.sh ISA COMMAND ...
# Runs dioid_report by that command. Its table, its chart and its saved figures have to cover the ISA.
set -euxo pipefail
isa=$1 compare=$(dirname "$0")/../bench/report/compare.py
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT

"${@:2}" --once --json "$work/a.json" | tee "$work/out"
grep -qE "^ +generic -+.* $isa -+" "$work/out"
grep -qE '^logsumexp +128x1024 +exp( +[0-9.]+){5,}$' "$work/out"
grep -qE " $isa +[#= ]*\|[#=]* [0-9.]+$" "$work/out"

# A kernel that takes a second, as under emulation, has its time saved with an exponent.
awk 'match($0, /"microseconds": [^,]+/) {
    sub(/"microseconds": [^,]+/, "\"microseconds\": " 10 * substr($0, RSTART + 16, RLENGTH - 16))
} 1' "$work/a.json" >"$work/slower.json"
python3 "$compare" "$work/slower.json" "$work/a.json" | tee "$work/out"
grep -qE "^$isa +A us" "$work/out"
[[ $(grep 'geometric mean' "$work/out" | sort -u) =~ ^geometric\ mean\ +10.00$ ]]

if python3 "$compare" "$work/a.json" "$work/out" 2>"$work/error"; then exit 1; fi
grep 'is no saved report' "$work/error"
