# bash completion for ckptfs
# shellcheck disable=SC2034 # _init_completion and _filedir share their caller's variables

# Offers the lines of standard input. They may come from a checkpoint, so never compgen -W, which expands them.
_ckptfs_offer() {
    local line
    while IFS= read -r line; do
        printf -v line %q "$line"
        line=${line//\\,/,}
        [[ $line == "$cur"* ]] && COMPREPLY+=("$line")
    done
    [[ ${COMPREPLY[0]-} != *[/=] ]] || compopt -o nospace
}

_ckptfs_words() {
    _ckptfs_offer < <(printf '%s\n' "$@")
}

# Offers the tensor names in SOURCE, each between $1 and $2. It gives up on a gzip that is yet to be indexed.
_ckptfs_names() {
    local source=${operands[0]-} program=${words[0]} name
    source=${source#[\"\']} && source=${source%[\"\']} && source=${source//\\/}
    [[ $source == http*://* ]] && return # Its secrets would show in the command line of timeout.
    _ckptfs_offer < <(timeout 3 "${program/#\~/$HOME}" ls -- "${source/#\~/$HOME}" 2>/dev/null |
        while IFS=$'\t' read -r name _; do printf '%s\n' "${1-}$name${2-}"; done)
}

# Offers the paths in SOURCE's tree, one folder at a time.
_ckptfs_paths() {
    local cast=
    [[ $cur =~ ^as/[^/]+/ ]] && cast=${BASH_REMATCH[0]}
    case ${cur#"$cast"} in
    tensors/*) _ckptfs_names "${cast}tensors/" ;;
    meta/*) _ckptfs_names "${cast}meta/" .json ;;
    npy/*) _ckptfs_names "${cast}npy/" .npy ;;
    as/*) _ckptfs_words as/{float32,float16,bfloat16}/ ;;
    *)
        _ckptfs_words "$cast"{tensors,meta,npy,safetensors}/
        _ckptfs_words metadata.json index.tsv as/ objects/ files/
        ;;
    esac
}

# Fills in the caller's verbs, items, fields and value_of from what ckptfs lists for the verb $1; see cli/help.h.
_ckptfs_learn() {
    local kind word value program=${words[0]}
    verbs=() items=() fields=() value_of=()
    while IFS=$'\t' read -r kind word value _; do
        case $kind:$value in
        verb:*) verbs+=("$word") ;;
        field:*) fields+=("$word") ;;
        flag:*) value_of[$word]=$value ;;
        item:none) items+=("$word") ;;
        item:*) items+=("$word=") ;;
        esac
    done < <("${program/#\~/$HOME}" "$1" --completions 2>/dev/null)
}

# Prints the kind of value that the word $1 takes, which may be spelled with dashes for underscores.
_ckptfs_value_of() {
    local flag
    for flag in "${!value_of[@]}"; do
        [[ ${flag//_/-} == "${1//_/-}" ]] && echo "${value_of[$flag]}" && return
    done
    echo none
}

# Offers the items that may follow the last comma in the list after -o.
_ckptfs_items() {
    local before=${cur%"${cur##*,}"}
    _ckptfs_words "${items[@]/#/$before}"
}

# Offers the verb's next operand.
_ckptfs_operand() {
    case $verb:${#operands[@]} in
    help:0) _ckptfs_words "${verbs[@]}" ;;
    unmount:0 | umount:0) _ckptfs_offer < <(findmnt -lno TARGET -t fuse.ckptfs) ;;
    *:0 | diff:1 | export:2) _filedir ;;
    mount:1) _filedir -d ;;
    ls:* | stats:*) _ckptfs_names ;;
    show:1) _ckptfs_names; _ckptfs_paths ;;
    cat:* | export:1) _ckptfs_paths ;;
    esac
}

_ckptfs() {
    local cur prev words cword split
    _init_completion -s -n :@ || return
    local verbs items fields verb=mount operands=() at=1
    local -A value_of
    _ckptfs_learn mount
    if ((cword > 1)) && [[ " ${verbs[*]} " == *" ${words[1]} "* ]]; then
        verb=${words[at++]}
        _ckptfs_learn "$verb"
    fi
    for (( ; at < cword; at++)); do
        [[ ${words[at]} == -* || $(_ckptfs_value_of "${words[at - 1]}") != none ]] || operands+=("${words[at]}")
    done

    if [[ $split == true || $(_ckptfs_value_of "${words[cword - 1]}") != none ]]; then
        case $(_ckptfs_value_of "$prev") in
        items) _ckptfs_items ;;
        keys-1) _ckptfs_names ;;
        keys-2) operands=("${operands[1]-}") && _ckptfs_names ;;
        folder) _filedir -d ;;
        file) _filedir ;;
        field) _ckptfs_words "${fields[@]}" ;;
        layout) _ckptfs_words hf ;;
        dtype) _ckptfs_words bfloat16 float16 float32 ;;
        esac
    elif [[ $cur == -* ]]; then
        _ckptfs_words "${!value_of[@]}"
    else
        ((cword > 1)) || _ckptfs_words "${verbs[@]}"
        _ckptfs_operand
    fi
    return 0
}

complete -F _ckptfs ckptfs
