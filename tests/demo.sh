#!/bin/bash
# usage: demo.sh NEXT_BYTE
# Runs the example on files whose answers are known.
set -euo pipefail
program=$1
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT

# usage: expect STATUS FILE TEXT ...
expect() {
    local status=0 text
    "$program" "$2" >"$work/output" 2>&1 || status=$?
    for text in "${@:3}"; do
        if ((status != $1)) || ! grep -qF -- "$text" "$work/output"; then
            echo "Expected status $1 and '$text', but got status $status and:"
            cat "$work/output"
            exit 1
        fi
    done
}

# Of the 12 predicted bytes, 4 follow "ab", with an entropy of 1.5 bits. The rest are certain.
printf 'abxabxab\0ab\033ab' >"$work/known"
expect 0 "$work/known" "0.5000 bits per byte" '"ab" ->  "x" 50.0%  "\x00" 25.0%  "\x1b" 25.0%' \
    "1000 1000 1000     1001.099     1.099   0.33 0.33 0.33" "dioid on "
printf 'ab' >"$work/short"
expect 1 "$work/short" "needs at least 3"
expect 1 "$work/absent" "No such file"
expect 1 "$work" "Is a directory"
DIOID_ISA=mmx expect 1 "$work/known" "choose from generic"
