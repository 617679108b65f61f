#!/bin/sh
# Usage: [VERSION=1.2.3] dist.sh OS/ARCH...
# Fills dist with an archive for each platform, a .deb for each of Linux, and SHA256SUMS.
# The same commit, Go, gzip and dpkg give the same bytes, in any folder and at any time.
set -eu
cd "$(dirname "$0")/.."
umask 022
export LC_ALL=C

fail() {
	echo "$1" >&2
	exit 2
}

[ $# -gt 0 ] || fail "PLATFORMS is empty; name some, such as linux/amd64"
for platform; do
	case $platform in
	linux/amd64 | linux/arm64) command -v dpkg-deb >/dev/null || fail "the .deb of $platform needs dpkg-deb; install dpkg" ;;
	darwin/amd64 | darwin/arm64) ;;
	*) fail "PLATFORMS: $platform is none of linux/amd64, linux/arm64, darwin/amd64 and darwin/arm64" ;;
	esac
done
tar=$(command -v gtar || echo tar)
"$tar" --version | grep -q GNU || fail "reproducible archives need GNU tar, as tar or gtar"
sha256=$(command -v sha256sum || echo "shasum -a 256")

version=${VERSION:-$(tools/version.sh)}
version=${version#v}
echo "$version" | grep -Eqx '[0-9]+\.[0-9]+\.[0-9]+(-[0-9A-Za-z.-]+)?(\+[0-9A-Za-z.]+)?' || fail "VERSION: $version is not like 1.2.3 or 1.2.3-rc.1"
if [ -z "${SOURCE_DATE_EPOCH:-}" ]; then
	SOURCE_DATE_EPOCH=$([ -e .git ] && git show --no-patch --no-show-signature --format=%ct HEAD || echo 946684800)
fi
# No setting of the caller's, such as -race in GOFLAGS, may reach a release.
export SOURCE_DATE_EPOCH CGO_ENABLED=0 GOFLAGS='-trimpath -buildvcs=false' GOWORK=off GOAMD64=v1 GOARM64=v8.0

# notices prints the licences of what is linked into the programs.
notices() {
	echo "The programs of kds contain these modules, and the standard library of Go, whose licence is that of golang.org/x/sys."
	go list -deps -f '{{with .Module}}{{if not .Main}}{{.Path}}@{{.Version}} {{.Dir}}{{end}}{{end}}' ./cmd/... | sort -u | while read -r module folder; do
		find "$folder" -maxdepth 1 -type f \( -iname 'licen[cs]e*' -o -iname 'notice*' -o -iname 'copying*' \) | sort | while read -r file; do
			printf '\n==== %s: %s\n\n' "$module" "${file##*/}"
			cat "$file"
		done
	done
}

# archive NAME packs the folder of that name in the stage.
archive() {
	"$tar" --create --use-compress-program 'gzip -n' --file "$stage/dist/$1.tar.gz" --directory "$stage" --format=gnu \
		--sort=name --mtime="@$SOURCE_DATE_EPOCH" --owner=0 --group=0 --numeric-owner --mode=u=rwX,go=rX "$1"
}

# package NAME ARCH makes a .deb of the same folder.
package() {
	from=$stage/$1 root=$stage/deb
	mkdir -p "$root/DEBIAN" "$root/etc/kds/proxies" "$root/usr/bin" "$root/usr/lib/systemd/system" "$root/usr/lib/sysusers.d" "$root/usr/share/doc/kds"
	ln "$from"/bin/* "$root/usr/bin"
	for unit in deploy/systemd/*.service; do
		sed 's|^ExecStart=/usr/local/bin/|ExecStart=/usr/bin/|' "$unit" >"$root/usr/lib/systemd/system/${unit##*/}"
	done
	cp deploy/systemd/kds.conf "$root/usr/lib/sysusers.d"
	cp -R "$from"/*.md "$from/docs" "$from/deploy" "$root/usr/share/doc/kds"
	cp "$from/NOTICES" "$root/usr/share/doc/kds/copyright"
	chmod -R u=rwX,go=rX "$root"
	# Settings may come to hold a password or a token.
	install -m 640 deploy/global.yaml deploy/zone.yaml "$root/etc/kds"
	install -m 600 deploy/proxy.yaml "$root/etc/kds"

	install -m 755 tools/deb/postinst tools/deb/prerm tools/deb/postrm "$root/DEBIAN"
	(cd "$root" && find etc -type f | sort | sed 's|^|/|' >DEBIAN/conffiles)
	# To dpkg it is a tilde that puts a pre-release before its release.
	sed -e "s/@VERSION@/$(echo "$version" | sed 's/-/~/; s/-/./g')/" -e "s/@ARCH@/$2/" \
		-e "s/@SIZE@/$(($(find "$root/usr" -type f -exec cat {} + | wc -c) / 1024))/" tools/deb/control >"$root/DEBIAN/control"
	dpkg-deb --root-owner-group -Zgzip -z6 --build "$root" "$stage/dist/$1.deb" >/dev/null
	rm -r "$root"
}

stage=$(mktemp -d)
trap 'rm -rf "$stage"' EXIT
trap 'exit 130' INT TERM
mkdir "$stage/dist"
for platform; do
	export GOOS="${platform%/*}" GOARCH="${platform#*/}"
	name=kds_${version}_${GOOS}_$GOARCH
	echo "building $name" >&2
	go build -ldflags "-s -X github.com/kds-mesh/kds/internal/buildinfo.stamped=$version" -o "$stage/$name/bin/" ./cmd/...
	cp -R README.md CONTRIBUTING.md docs deploy "$stage/$name"
	notices >"$stage/$name/NOTICES"
	archive "$name"
	[ "$GOOS" != linux ] || package "$name" "$GOARCH"
	rm -r "${stage:?}/$name"
done
(cd "$stage/dist" && $sha256 kds_* >SHA256SUMS)
rm -rf dist
mv "$stage/dist" dist
cat dist/SHA256SUMS
