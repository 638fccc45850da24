#!/bin/bash
# manual.sh PAGE BUILD VERSION: prints a manual page. Its text is that of --help and of docs/.
set -euo pipefail
page=$1 bin=$2/bin version=$3

# help HEADING COMMAND...
help() {
    printf '# %s\n\n' "$1"
    "${@:2}" --help | awk -f ui/package/help.awk
}

topics() { awk -f ui/package/topic.awk "$@"; }
name() { printf '# NAME\n\n%s - %s\n\n' "${page%.*}" "$1"; }

text() {
    case $page in
    isogc.1)
        name "run programs under a garbage collector with bounded pauses"
        help SYNOPSIS "$bin/isogc"
        for command in $("$bin/isogc" --help | awk '/^Commands/, /^$/ { if (/^ /) print $1 }'); do
            help "ISOGC ${command^^}" "$bin/isogc" "$command"
        done
        topics docs/settings.md
        ;;
    isogc-top.1)
        name "watch the processes that use isogc"
        help SYNOPSIS "$bin/isogc-top"
        topics docs/dashboard.md
        ;;
    isogc-agent.1)
        name "record every process that uses isogc"
        help SYNOPSIS "$bin/isogc-agent"
        topics docs/agent.md
        ;;
    isogc.3)
        name "collected memory, request scopes, movable objects, finalizers and weak references"
        topics docs/api.md docs/finalizers.md
        ;;
    esac
    printf '\n# SEE ALSO\n\n'
    printf '%s\n' isogc.1 isogc-top.1 isogc-agent.1 isogc.3 |
        sed -E "/^$page\$/d; s/(.*)\.(.)/**\1**(\2),/"
    echo 'and the whole manual in *share/doc/isogc*, under the prefix that isogc is installed in.'
}

# Names and options must reach the reader as they are typed: unbroken, and with ASCII hyphens.
text | lowdown -s -Tman --out-no-smarty --nroff-nolinks --parse-no-super --parse-no-autolink \
    -M "title=${page%.*}" -M "section=${page##*.}" \
    -M "source=isogc $version" -M "volume=isogc manual" |
    sed -E '/^\./!s/-/\\-/g; s/\\fC/\\fB/g; s/^\.TH.*/.nr HY 0\n&\n.ad l/'
