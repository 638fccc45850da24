#!/bin/sh
# Runs spin's verifier, which lies beside this script. The protocol must hold in every state, and
# must fail with each of its faults.
cd "$(dirname "$0")" || exit 1

# -n leaves out the unreached states, which are the faults'.
search() { FAULT=$1 ./pan -n -w22 > result 2>&1; }

search 0
if ! grep -q 'errors: 0' result || grep -q 'too small\|not completed' result; then
    cat result
    exit 1
fi
echo "the protocol holds:$(grep 'states, stored' result)"

sed -n '/The faults/,/^$/s/^#define //p' stop.pml | while read -r name number; do
    search "$number"
    grep -q 'errors: 1' result || { echo "$name goes unnoticed"; exit 1; }
    echo "$name is caught: $(sed -n 's/^pan:1: \(.*\) (at depth.*/\1/p' result)"
done
