# Completion for gpureduce and gpureduced. Every word comes from the programs' own --help.
# shellcheck shell=bash disable=SC2034 # _init_completion sets variables that its caller declares

# Offers those words of standard input that begin with the current one. They may stand as a|b|c.
_gpureduce_offer() {
    local word found

    IFS=$' |\n' read -rd '' -a found
    for word in "${found[@]}"; do
        [[ $word != "$cur"* ]] || COMPREPLY+=("$word")
    done
}

# Prints the indented lines below each heading that begins with $1.
_gpureduce_section() {
    awk -v heading="^$1" '/^[^ ]/ { inside = $0 ~ heading; next } inside' <<< "$help"
}

# Prints the words that follow "gpureduce $1" in the usage lines.
_gpureduce_usage_words() {
    sed -nE "s/^(Usage:| {6}) gpureduce $1\[?([a-z][-a-z|]*).*/\2/p" <<< "$help"
}

_gpureduce_commands() {
    _gpureduce_usage_words ''
    _gpureduce_section Commands | sed -nE 's/^  ([a-z][-a-z]*).*/\1/p'
}

# Notes in `options` what stands for each option's value, or nothing if it takes none.
_gpureduce_read_options() {
    local name value

    while IFS=$'\t' read -r name value; do
        options[$name]=$value
    done < <(sed -nE '/^  -/ { s/^  //; s/  .*//; s/^(-[a-z]), (--[^ ,]*( [A-Z][^ ]*)?)/\1\3, \2/
                               s/, -/\n-/g; p }' <<< "$help" |
        sed -nE 's/^(-[-a-z]+)( ([A-Z][^ ]*|[a-z0-9]+\|[^ ]+))?.*/\1\t\3/p')
}

# Completes an option or its value. Fails if the current word is neither.
_gpureduce_option() {
    case $prev:${options[$prev]-} in
    *:)
        [[ $split == true ]] && return
        [[ $cur == -* ]] || return
        _gpureduce_offer < <(printf '%s\n' "${!options[@]}" | grep -e '^--')
        ;;
    *:FILE* | *:*'|FILE' | *:PATH) _filedir ;;
    *'|'*) _gpureduce_offer <<< "${options[$prev]}" ;;
    *dtype:T) _gpureduce_offer < <("$program" --help | sed -n 's/^  --out-dtype T *//p') ;;
    *:DIR) _filedir -d ;;
    *:NAME=VALUE)
        _gpureduce_offer < <(_gpureduce_section Settings | sed -E 's/[^ ]+/&=/g')
        compopt -o nospace
        ;;
    esac
}

_gpureduce_published() {
    local cur=${cur#@}

    _gpureduce_offer < <("$program" tensors list --json "${socket[@]}" 2> /dev/null |
        grep -oE '"name": "[-[:alnum:]_./]+"' | cut -d '"' -f 4)
    COMPREPLY=("${COMPREPLY[@]/#/$1}")
}

_gpureduce() {
    local cur prev words cword split program=$1 help at
    local -a operands=() socket=()
    local -A options=()

    _init_completion -s -n @ || return
    __expand_tilde_by_ref program
    help=$("$program" --help 2> /dev/null) || return
    _gpureduce_read_options

    local general=$help

    for ((at = 1; at < cword; at++)); do
        case ${words[at]} in
        --socket) socket=(--socket "${words[++at]}") ;;
        --socket=*) socket=("${words[at]}") ;;
        -?*) [[ ! ${options[${words[at]}]-} ]] || ((at++)) ;;
        *)
            operands+=("${words[at]}")
            ((${#operands[@]} == 1)) || continue
            # 'explain' takes the operators' options as well as its own.
            [[ ${operands[0]} == explain ]] || options=()
            help=$("$program" "${operands[0]}" --help 2> /dev/null)
            _gpureduce_read_options
            ;;
        esac
    done
    _gpureduce_option && return

    case ${#operands[@]}:${operands[*]}:$cur in
    0:*) _gpureduce_offer < <(_gpureduce_section Operators && _gpureduce_commands) ;;
    1:explain:*) _gpureduce_offer < <(help=$general _gpureduce_section Operators) ;;
    *:@*) _gpureduce_published @ ;;
    *:'tensors remove'*) _gpureduce_published '' ;;
    *)
        ((${#operands[@]} > 1)) ||
            _gpureduce_offer < <(_gpureduce_usage_words "${operands[0]//[^-a-z]/} ")
        [[ ${COMPREPLY-} || $help != *FILE* ]] || _filedir
        ;;
    esac
}

_gpureduced() {
    local cur prev words cword split program=$1 help
    local -A options=()

    _init_completion -s || return
    __expand_tilde_by_ref program
    help=$("$program" --help 2> /dev/null) || return
    _gpureduce_read_options
    # It takes nothing but options.
    _gpureduce_option || [[ $cur ]] || cur=- _gpureduce_option
}

complete -F _gpureduce gpureduce
complete -F _gpureduced gpureduced
