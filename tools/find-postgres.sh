#!/bin/sh
# Prints the folder of a PostgreSQL server for the tests and the benchmark: that of the
# one on PATH, or the newest of Debian's, or else one that it installs from conda-forge.
set -eu

root=$(cd "$(dirname "$0")/.." && pwd)
own="$root/.tools/postgresql"
on_path=$(dirname "$(readlink -f "$(command -v postgres || echo /none/postgres)" || echo /none/postgres)")
for folder in "$on_path" $(ls -d /usr/lib/postgresql/*/bin 2>/dev/null | sort -Vr) "$own/bin"; do
	if [ -x "$folder/postgres" ] && [ -x "$folder/initdb" ]; then
		echo "$folder"
		exit 0
	fi
done

command -v micromamba >/dev/null || {
	echo "no PostgreSQL: install its server, or micromamba so that it can be fetched" >&2
	exit 1
}
echo "fetching PostgreSQL into .tools" >&2
micromamba create --quiet --yes --prefix "$own" --override-channels --channel conda-forge postgresql >&2
echo "$own/bin"
