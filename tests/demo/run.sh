#!/bin/sh
# run.sh BUILD: records the leaky server, with the dashboard on it if there is a terminal.
set -eu
build=$1
rm -f "$build"/demo.db*
if [ ! -t 0 ] || [ ! -t 1 ]; then
    exec "$build/bin/isogc" run --db "$build/demo.db" -- "$build/tests/demo/server" 8
fi
"$build/bin/isogc" run --db "$build/demo.db" -- "$build/tests/demo/server" 2>"$build/demo.log" &
recorder=$!
trap 'kill "$recorder" 2>/dev/null || true; wait; cat "$build/demo.log"' EXIT
trap exit INT TERM
"$build/bin/isogc-top" -p "$recorder"
