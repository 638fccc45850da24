# Bash completion for isogc, isogc-top and isogc-agent. Commands and options are read from --help.

_isogc_offer() {
    mapfile -t -O "${#COMPREPLY[@]}" COMPREPLY < <(compgen -W "$1" -- "$cur")
}

# The last item of a list with commas.
_isogc_offer_item() {
    mapfile -t COMPREPLY < <(compgen -P "${cur%"${cur##*,}"}" -W "$1" -- "${cur##*,}")
}

_isogc_pids() {
    isogc ps 2>/dev/null | awk '$1 ~ /^[0-9]+$/ { print $1 }'
}

# Whether the help says that this option has a value.
_isogc_takes_value() {
    [[ $1 == -* ]] && grep -qE -- "^ +(-., )?$1(, --[a-z-]+)? ([A-Z]|[a-z]+\|)" <<<"$help"
}

_isogc_value() {
    case $prev in
    --db | --html | --compare | --output | -o) _filedir ;;
    --mode) _isogc_offer "collect observe guard" ;;
    --source) _isogc_offer "shm bpf both" ;;
    --sort) _isogc_offer "bytes rate" ;;
    --format | -f) _isogc_offer "csv jsonl perfetto gclog pprof" ;;
    --type | -t) _isogc_offer_item "$(sed -n '/^ *-t, /{n;p}' <<<"$help")" ;;
    --pid | -p) _isogc_offer_item "$(_isogc_pids)" ;;
    esac
}

_isogc() {
    local cur prev words cword split help command='' i
    _init_completion -s || return
    local program=${1/#\~\//$HOME/}

    if [[ ${program##*/} == isogc ]]; then
        if [[ $cword == 1 || ($cword == 2 && ${words[1]} == help) ]]; then
            _isogc_offer "--help --version $("$program" --help 2>/dev/null |
                awk '/^Commands/, /^$/ { if (/^ /) print $1 }')"
            return
        fi
        command=${words[1]}
    fi
    help=$("$program" ${command:+"$command"} --help 2>/dev/null) || return

    # What follows the options of `isogc run` is another command line. Bash splits words at =.
    if [[ $command == run ]]; then
        for ((i = 2; i <= COMP_CWORD; i++)); do
            if _isogc_takes_value "${COMP_WORDS[i]}"; then
                [[ ${COMP_WORDS[++i]-} != = ]] || ((i++))
            elif [[ ${COMP_WORDS[i - 1]} == -- || ${COMP_WORDS[i]} != -* ]]; then
                _command_offset "$i"
                return
            fi
        done
    fi

    if _isogc_takes_value "$prev"; then
        _isogc_value
    elif [[ $cur != -* && ($command == collect || $command == leaks) ]]; then
        _isogc_offer "$(_isogc_pids)"
    else
        _isogc_offer "--help --version $(grep -oE '^ +(-., )?--[a-z-]+(, --[a-z-]+)?' <<<"$help" |
            grep -oE -- '--[a-z-]+')"
    fi
} && complete -F _isogc isogc isogc-top isogc-agent
