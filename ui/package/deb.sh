#!/bin/bash
# deb.sh BUILD VERSION SONAME: leaves a Debian package in BUILD. DEBFULLNAME and DEBEMAIL name its
# maintainer, as for Debian's own tools.
set -euo pipefail
umask 022
build=$(realpath "$1") version=$2 soname=$3
maintainer="${DEBFULLNAME:-The isogc authors} <${DEBEMAIL:-maintainers@isogc.invalid}>"
date=$(date -R -u -d "@${SOURCE_DATE_EPOCH:-$(date +%s)}")
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
root=$work/debian/tmp

DESTDIR=$root PREFIX=/usr ui/package/install.sh install "$@" >/dev/null
mkdir "$root/DEBIAN"
install -m 755 ui/package/debian/{postinst,prerm,postrm} "$root/DEBIAN"
sed "1a Maintainer: $maintainer" ui/package/debian/control >"$work/debian/control"
printf 'isogc (%s) unstable; urgency=medium\n\n  * See CHANGELOG.md.\n\n -- %s  %s\n' \
    "$version" "$maintainer" "$date" >"$work/debian/changelog"

cd "$root"
mv usr/share/doc/isogc/{LICENSE,copyright}
ln -s copyright usr/share/doc/isogc/LICENSE
gzip -9n <"$work/debian/changelog" >usr/share/doc/isogc/changelog.gz
binaries=("$root"/usr/{bin/*,lib/"$soname",lib/isogc/*})
strip --strip-unneeded --remove-section=.comment "${binaries[@]}"
strip --strip-debug --remove-section=.comment usr/lib/libisogc.a
echo "libisogc ${soname##*.} isogc (>= $version)" >DEBIAN/shlibs
echo "activate-noawait ldconfig" >DEBIAN/triggers
find usr -type f -print0 | sort -z | xargs -0 md5sum >DEBIAN/md5sums

cd "$work"
dpkg-shlibdeps --warnings=0 "${binaries[@]}"
dpkg-gencontrol
dpkg-deb --root-owner-group --build "$root" "$build"
