# Turns what a command prints for --help into Markdown.

function plain(text) {
    gsub(/[][*_<>`]/, "\\\\&", text)
    sub(/^ +/, "", text)
    if (match(text, /^[a-z]+  /))
        text = substr(text, 1, RLENGTH - 2) ": " substr(text, RLENGTH + 1)
    gsub(/  +/, " ", text)
    return text
}

function define(width,    term) {
    term = substr($0, 1, width)
    gsub(/^ +| +$/, "", term)
    printf "\n\n`%s`\n: %s", term, plain(substr($0, width + 1))
}

/^Usage: /   { printf "`%s`\n", substr($0, 8); next }
/^Examples:/ { printf "\nExamples:\n"; examples = 1; next }
/^$/         { printf "\n"; examples = 0; next }
examples     { printf "\n  %s", $0; next }

# An option, whose value has a name in capitals or lists the choices; or one of isogc's commands.
match($0, /^ +-[-a-zA-Z]+(, -[-a-z]+)?( [A-Z][^ ]*| [a-z]+\|[a-z|]+)? /) ||
match($0, /^  [a-z]+ /) { define(RLENGTH); next }

# Each of an option's choices keeps its own line.
/^ +[a-z]+(:|  )/ { printf "  " }

{ printf "\n%s", plain($0) }

END { printf "\n\n" }
