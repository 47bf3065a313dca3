#!/bin/bash
# usage: tests/abi/check.sh [--record]
# Fails unless the functions, structs and constants are those on record. --record takes in additions,
# such as members at the end of dioid_model, and still fails if anything on record has changed or gone.
set -euo pipefail
here=$(dirname "$(realpath "$0")")
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
cd "$here/../.."

# abidw reads debug information, so the headers' functions get empty bodies. The compiler holds the real
# ones to the same types, and the package test to the same names. The context stays opaque.
gcc -E -P -Iinclude include/dioid/dioid.h | sed -zE 's/(visibility\("default"\)[^;]*);/\1 {}/g' |
    gcc -g -shared -fPIC -x c - -Wl,--version-script=cmake/exports.map,-soname,libdioid.so.1 -o "$work/libdioid.so"
abidw --no-corpus-path --no-comp-dir-path --no-show-locs --no-elf-needed --type-id-style hash \
    "$work/libdioid.so" >"$work/libdioid.abi"

# Macros and unnamed enums are in no function's type.
{
    printf '#include <dioid/dioid.h>\n#include <stdio.h>\nint main(void) {\n'
    grep -rhoP '\bDIOID_\w+(?= = )|#define \KDIOID_MAX_\w+' include | sort -u |
        sed 's/.*/printf("& %d\\n", &);/'
    echo '}'
} | gcc -Iinclude -x c - -o "$work/constants"
"$work/constants" | LC_ALL=C sort >"$work/constants.txt"

if [[ ${1-} == --record ]]; then
    printf '[suppress_type]\nname = dioid_model\nhas_data_member_inserted_at = end\n' >"$work/growth"
    abidiff --no-added-syms --suppressions "$work/growth" "$here/libdioid.abi" "$work/libdioid.abi"
    if grep -vxFf "$work/constants.txt" "$here/constants.txt"; then exit 1; fi
    cp "$work/libdioid.abi" "$work/constants.txt" "$here"
fi
abidiff "$here/libdioid.abi" "$work/libdioid.abi"
diff "$here/constants.txt" "$work/constants.txt"
