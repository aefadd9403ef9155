# Completion for bash. `trit --complete` works it out from the program's table of options.
# shellcheck shell=bash

_trit() {
    # COMP_WORDS is also cut at = and :, which options and model names hold. Join those again.
    local i rest=${COMP_LINE:0:COMP_POINT} words=() word
    for ((i = 0; i <= COMP_CWORD; i++)); do
        [[ $i != 0 && $rest != [[:space:]]* ]] || words+=("")
        rest=${rest#"${rest%%[![:space:]]*}"}
        word=${rest:0:${#COMP_WORDS[i]}}
        words[${#words[@]} - 1]+=$word
        rest=${rest:${#word}}
    done

    # Readline replaces only $2, which is what follows the last such character.
    local current=${words[${#words[@]} - 1]#[\"\']} line kind=""
    local kept=$((${#current} - ${#2}))
    COMPREPLY=()
    while IFS= read -r line; do
        if [[ $kind ]]; then
            line=${line%%$'\t'*}
            COMPREPLY+=("${line:kept}")
        else
            kind=$line
        fi
    done < <("${1/#\~\//$HOME/}" --complete "${words[@]:1:${#words[@]}-2}" "$current" 2>/dev/null)

    local paths
    case $kind in
    files) paths=-f ;;
    folders) paths=-d ;;
    *) return 0 ;;
    esac
    while IFS= read -r line; do
        COMPREPLY+=("$line")
        compopt -o filenames 2>/dev/null
    done < <(compgen "$paths" -- "$2")
}

if type compopt >/dev/null 2>&1; then
    complete -F _trit trit
else # bash 3.2, as on macOS
    complete -o filenames -F _trit trit
fi
