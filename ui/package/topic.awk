# Fits pages of docs/ to a terminal: tables become lists.

/^```/ { code = !code }

!code && /^# / { print "\n" toupper($0); next }

!code && /^\|/ {
    count = split(substr($0, 3, length($0) - 4), cell, / \| /)
    if (++row == 1)
        for (i = 1; i <= count; i++)
            title[i] = cell[i]
    if (row <= 2)
        next
    printf "%s\n:", cell[1]
    for (i = 2; i <= count; i++)
        printf " %s%s", (count > 2 ? "*" title[i] "*: " : ""), cell[i] (i < count ? "  \n" : "\n\n")
    next
}

{ row = 0; print }
