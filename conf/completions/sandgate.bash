# shellcheck shell=bash
# The candidates come from sandgate itself, which fails where a file name belongs.
_sandgate() {
    local words lines line
    # Not COMP_WORDS, which is also split at = and :
    read -ra words <<<"${COMP_LINE:0:COMP_POINT}"
    [[ ${COMP_LINE:COMP_POINT-1:1} != ' ' ]] || words+=('')
    COMPREPLY=()
    if ! lines=$("${1/#\~/$HOME}" --help=complete "${words[@]:1}" 2>/dev/null); then
        compopt -o default
        return
    fi
    # Bash replaces only the last piece of the word.
    local kept=${words[-1]%"$2"}
    while IFS=$'\t' read -r line _; do
        [[ -z $line ]] || COMPREPLY+=("${line#"$kept"}")
    done <<<"$lines"
}
complete -F _sandgate sandgate
