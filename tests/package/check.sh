#!/bin/bash
# usage: check.sh BUILD_DIR CC
# Installs the library, moves it, and builds the README's example against it in every supported way.
set -euxo pipefail
build=$1 cc=$2 here=$(dirname "$(realpath "$0")")
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
cd "$work"

cmake --install "$build" --prefix "$work/first" >/dev/null
mv first prefix
library=$(find "$work/prefix" -name libdioid.so)
export PKG_CONFIG_PATH=${library%/*}/pkgconfig

# The library exports what the headers declare, and nothing else.
readelf -d "$library" | grep -F 'soname: [libdioid.so.1]'
diff <(nm -D --defined-only "$library" | sed -n 's/.* [B-Z] \([^@]*\).*/\1/p' | sort) \
    <(cat prefix/include/dioid/*.h | tr '\n' ' ' | grep -oP 'DIOID_API [a-z][^(;#]*?\Kdioid_\w+(?=\()' | sort)

# The fuzzer's table has every function that takes a tensor.
diff <(cat prefix/include/dioid/*.h | tr '\n' ' ' |
    grep -oP 'DIOID_API dioid_status\s+dioid_\K\w+(?=\([^;]*dioid_tensor)' | sort) \
    <(grep -oP '^ +X\(\K\w+' "$here/../fuzz/entry_points.c" | sort)

# Of BLIS, only micro-kernels are linked: none of its locks, pools or settings.
if nm "$library" | grep ' bli_' | grep -vE ' bli_[sdcz]gemm_\w+_asm_'; then exit 1; fi

# The static library keeps BLIS to itself too.
if nm --defined-only --extern-only "${library%.so}.a" | grep -E ' [A-Z] ' | grep -vE ' (dio_|dioid_)'; then
    exit 1
fi

fenced() { awk -v start="\`\`\`$1" '/^```$/ { inside = 0 } inside; $0 == start { inside = 1 }' "$here/../../README.md"; }
fenced c >example.c
fenced text >expected
[[ -s expected ]]

cmake -S "$here" -B user -G Ninja "-DCMAKE_C_COMPILER=$cc" "-DCMAKE_PREFIX_PATH=$work/prefix" \
    "-DSOURCE=$work/example.c" >/dev/null
cmake --build user
read -ra flags <<<"$(pkg-config --cflags --libs dioid)"
"$cc" -std=c99 -Wall -Wpedantic -Werror example.c "${flags[@]}" "-Wl,-rpath,${library%/*}" -o with_pkg_config
for program in user/with_dioid user/with_dioid_static ./with_pkg_config; do
    "$program" | diff expected -
done
"$cc" -x c++ -std=c++17 -Wall -Wpedantic -Werror -fsyntax-only -Iprefix/include \
    -include dioid/dioid.h -include dioid/dlpack.h /dev/null

# Without SLEEF, configuring says what to install.
if cmake -S "$here/../.." -B bare -G Ninja "-DCMAKE_FIND_ROOT_PATH=$work/nothing" \
    -DCMAKE_FIND_ROOT_PATH_MODE_INCLUDE=ONLY &>configure.log; then
    exit 1
fi
grep libsleef-dev configure.log

# SLEEF 4 declares the finz functions and lacks them. This header stands in for its own.
case $(uname -m) in
x86_64) isas=(avx2 avx512) target=-march=skylake-avx512 ;;
aarch64) isas=(neon) target=-march=armv8-a ;;
*) isas=() target= ;;
esac
mkdir sleef4
printf '%s\n' '#include_next <sleef.h>' '#undef SLEEF_VERSION_MAJOR' '#define SLEEF_VERSION_MAJOR 4' >sleef4/sleef.h
printf '%s\n' '#include "simd.h"' 'vec logarithm(vec x) { return vec_log(x); }' >logarithm.c
sleef=$(sed -n 's/^SLEEF_INCLUDE_DIR:[A-Z]*=//p' "$build/CMakeCache.txt")
for isa in "${isas[@]}"; do
    for bits in 32 64; do
        "$cc" -c logarithm.c "$target" "-DISA=$isa" "-DREAL_BITS=$bits" -Werror=implicit-function-declaration \
            -Isleef4 -isystem "$sleef" "-I$here/../.." "-I$here/../../kernels/"{"$isa",common}
        nm --undefined-only logarithm.o | grep Sleef_log
    done
done
