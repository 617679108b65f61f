#!/bin/sh
# Fails if `make generate` or `go mod tidy` would change a file.
set -eu
cd "$(dirname "$0")/.."

checksums() { git ls-files -z --cached --others --exclude-standard | xargs -0 cksum; }

before=$(mktemp)
trap 'rm -f "$before"' EXIT
checksums >"$before"
make --no-print-directory generate
checksums | diff "$before" - || { echo "generated files were out of date; commit what make generate has written" >&2; exit 1; }
go mod tidy -diff
(cd tools && go mod tidy -diff)
