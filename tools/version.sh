#!/bin/sh
# Prints the version of the checkout in the working directory, as Go stamps it: its tag, or else a pseudo-version.
set -eu

[ -e .git ] && commit=$(git rev-parse --verify --quiet HEAD) || {
	echo "this is no git checkout with a commit, so name the version: make dist VERSION=1.2.3" >&2
	exit 1
}
highest_tag() {
	git -c versionsort.suffix=- tag --list --sort=-version:refname "$@" | sed -En 's/^v([01]\.[0-9]+\.[0-9]+(-[0-9A-Za-z.-]+)?)$/\1/p' | head -n 1
}

version=$(highest_tag --points-at HEAD)
if [ -z "$version" ]; then
	base=$(highest_tag --merged HEAD)
	case $base in
	"") version=0.0.0- ;;
	*-*) version=$base.0. ;;
	*) version=${base%.*}.$((${base##*.} + 1))-0. ;;
	esac
	version=$version$(TZ=UTC0 git show --no-patch --no-show-signature --format=%cd --date=format-local:%Y%m%d%H%M%S HEAD)-$(printf %.12s "$commit")
fi
[ -z "$(git status --porcelain)" ] || version=$version+dirty
echo "$version"
