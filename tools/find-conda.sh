#!/bin/sh
# Usage: find-conda.sh PROGRAM PACKAGE
# Prints the path of a program for the tests: the one on PATH, or else that of a package which it installs from conda-forge.
set -eu

if command -v "$1"; then
	exit 0
fi
own="$(cd "$(dirname "$0")/.." && pwd)/.tools/${2%%=*}"
if [ ! -d "$own/conda-meta" ]; then
	command -v micromamba >/dev/null || {
		echo "no $1: put it on PATH, or install micromamba so that it can be fetched" >&2
		exit 1
	}
	echo "fetching $2 into .tools" >&2
	micromamba create --quiet --yes --prefix "$own" --override-channels --channel conda-forge "$2" >&2
fi
find -L "$own" -name "$1" -type f -perm -u+x | grep -m1 .
