#!/bin/bash
# install.sh install|uninstall BUILD VERSION SONAME: puts isogc under $DESTDIR$PREFIX, or takes it
# away. It writes nothing in BUILD, so `sudo make install` leaves no files of root's there.
set -euo pipefail
umask 022
action=$1 build=$2 version=$3 soname=$4

# Not every shell expands the tilde in `make PREFIX=~/.local`.
prefix=$(realpath -ms -- "${PREFIX/#\~\//$HOME/}/")
prefix=${prefix%/}
root=${DESTDIR/#\~\//$HOME/}$prefix

# The loader, pkg-config or systemd would read each of these as syntax.
if [[ $prefix == *[[:cntrl:]:\;\$%#\"\'\\]* ]]; then
    echo "PREFIX must not hold a control character or any of : ; \$ % # \" ' \\, as in $prefix" >&2
    exit 2
fi

# place PATH COMMAND...: COMMAND makes the file that its last argument names. Renaming that leaves
# the old file whole for the programs that have it mapped.
place() {
    local path=$root/$1
    if [ "$action" = uninstall ]; then
        rm -f -- "$path"
        return
    fi
    mkdir -p -- "${path%/*}"
    unfinished=$path.new
    "${@:2}" "$unfinished"
    mv -fT -- "$unfinished" "$path"
}
trap 'rm -f -- "${unfinished:-}"' EXIT

program() { install -m 755 -- "$@"; }
data() { install -m 644 -- "$@"; }
symlink() { ln -sfn -- "$@"; }
page() { ui/package/manual.sh "$1" "$build" "$version" | gzip -9n >"$2"; }

unit() {
    local text
    text=$(<agent/isogc-agent.service)
    printf '%s\n' "${text//\/usr\/local/"$prefix"}" >"$1"
}

pkg_config() {
    { printf 'prefix=%s\nversion=%s\nlibrary=%s\n' "${prefix// /\\ }" "$version" "$1"
      cat ui/package/isogc.pc; } >"$2"
}

for name in isogc isogc-top isogc-agent; do
    place "share/man/man1/$name.1.gz" page "$name.1"
    place "bin/$name" program "$build/bin/$name"
    place "share/bash-completion/completions/$name" data ui/package/completion.bash
done

place "lib/$soname" data "$build/lib/$soname"
place lib/libisogc.so symlink "$soname"
place lib/libisogc.a data "$build/lib/libisogc.a"
# The drop-in has a folder that the loader does not search, so it never shadows the system's libgc.
place lib/isogc/libgc.so.1 data "$build/lib/isogc/libgc.so.1"
place lib/pkgconfig/isogc.pc pkg_config isogc
place lib/pkgconfig/isogc-static.pc pkg_config :libisogc.a
for header in libisogc/include/*.h; do
    place "${header#libisogc/}" data "$header"
done

place share/man/man3/isogc.3.gz page isogc.3
for call in $(grep -ohiP '`\Kisogc_\w+(?=\()' docs/api.md docs/finalizers.md | sort -u); do
    place "share/man/man3/$call.3.gz" symlink isogc.3.gz
done

place lib/systemd/system/isogc-agent.service unit
# The files that the manual links to keep their places beside it.
for file in README.md CHANGELOG.md LICENSE docs/*.md agent/alerts.yml schema/events.h; do
    place "share/doc/isogc/$file" data "$file"
done

if [ "$action" = uninstall ]; then
    for folder in "$root/lib/isogc" "$root/share/doc/isogc"; do
        [ ! -d "$folder" ] || find "$folder" -type d -empty -delete
    done
fi
if [[ $EUID = 0 && ($root = /usr || $root = /usr/local) ]]; then
    /sbin/ldconfig
fi
echo "isogc $version is ${action}ed: ${root:-/}"
