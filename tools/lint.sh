#!/usr/bin/env bash
# lint.sh TOOLS BUILD [--fix] [FILE...]: formatting and static checks. Call it as ./run lint.
set -euo pipefail
tools=$1 build=$2
shift 2
cd "$(dirname "$0")/.."
export PATH=$tools/bin:$PATH
format=(--dry-run --Werror) ruff_format=(--check)
if [[ ${1:-} == --fix ]]; then
  format=(-i) ruff_format=()
  shift
fi
files() { git ls-files --cached --others --exclude-standard -- "${chosen[@]}" | grep -E "$1" || true; }
chosen=("${@:-.}")

files '\.(cpp|hpp|cu|cuh)$' | xargs -r clang-format "${format[@]}"
files '\.py$' | xargs -r ruff format --quiet "${ruff_format[@]}"
files '\.py$' | xargs -r ruff check --quiet
files '(^|/)run$|\.sh$' | xargs -r shellcheck --external-sources
files '\.py$' | { grep -v '^tests/' || true; } | xargs -r mypy --cache-dir "$build/mypy" --no-error-summary
files '\.cpp$' | xargs -r python tools/tidy.py "$build"
