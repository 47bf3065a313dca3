#!/bin/bash
# usage: tests/python/run.sh [pytest's flags]
# Builds a wheel from the sdist, tries it in a clean environment outside the checkout, and tests it.
# shellcheck source=scripts/common.sh
source "$(dirname "$0")/../../scripts/common.sh"

"$root/scripts/python-env"
if testing_all; then need espeak-ng; fi
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
cd "$work" || exit

wheel=$("$root/scripts/wheel" .)

/usr/bin/python3 -m venv clean
clean/bin/python -m pip install --quiet "$wheel"
clean/bin/python -m dioid
clean/bin/python - <<'PYTHON'
from importlib.resources import files

import dioid

assert dioid.topk([1, 3, 2], 1).indices == [1]
assert (files(dioid) / "py.typed").is_file() and (files(dioid) / "_native.pyi").is_file()
PYTHON
compgen -G 'clean/lib/python*/site-packages/dioid-*.dist-info/licenses/NOTICE' >/dev/null

pip_install --force-reinstall --no-deps "$wheel"
"$python" -m pytest --quiet "$root/tests/python" "$@"
