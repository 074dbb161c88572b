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

# The names in SOURCE, each between $1 and $2. It gives up on a gzip that is yet to be indexed.
_ckptfs_names() {
    local source=${operands[0]-} program=${words[0]} name
    source=${source#[\"\']} && source=${source%[\"\']} && source=${source//\\/}
    _ckptfs_offer < <(timeout 3 "${program/#\~/$HOME}" ls -- "${source/#\~/$HOME}" 2>/dev/null |
        while IFS=$'\t' read -r name _; do printf '%s\n' "${1-}$name${2-}"; done)
}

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

_ckptfs_flags() {
    _ckptfs_words --help
    [[ $verb == unmount ]] || _ckptfs_words "${shared[@]/#/--}"
    case $verb in
    mount) _ckptfs_words -f -o --version ;;
    export) _ckptfs_words --force ;;
    info | ls | stats | verify) _ckptfs_words --json ;;
    diff) _ckptfs_words --json --atol --rtol "${shared[@]/#/--a-}" "${shared[@]/#/--b-}" ;;
    esac
}

_ckptfs_mount_options() {
    local before=${cur%"${cur##*,}"} names=("${shared[@]/%/=}" uid= gid= umask= direct_io allow_other auto_unmount)
    _ckptfs_words "${names[@]/#/$before}"
}

_ckptfs_operand() {
    case $verb:${#operands[@]} in
    unmount:0) _ckptfs_offer < <(findmnt -lno TARGET -t fuse.ckptfs) ;;
    *:0 | diff:1 | export:2) _filedir ;;
    mount:1) _filedir -d ;;
    ls:* | stats:*) _ckptfs_names ;;
    cat:* | export:1) _ckptfs_paths ;;
    esac
}

_ckptfs() {
    local cur prev words cword split
    _init_completion -s -n :@ || return
    local verbs=(mount unmount info ls cat export stats diff verify) verb=mount operands=() at=1
    local shared=(include exclude prefix rename assets shard_size id)
    local valued='^(-o|--([ab]-)?(include|exclude|prefix|rename|assets|shard.size|id|[ar]tol))$'
    ((cword > 1)) && [[ " ${verbs[*]} " == *" ${words[1]} "* ]] && verb=${words[at++]}
    for (( ; at < cword; at++)); do
        [[ ${words[at]} == -* || ${words[at - 1]} =~ $valued ]] || operands+=("${words[at]}")
    done

    if [[ $split == true || ${words[cword - 1]} =~ $valued ]]; then
        case $prev in
        -o) _ckptfs_mount_options ;;
        --b-*clude | --b-prefix) operands=("${operands[1]-}") && _ckptfs_names ;;
        --*clude | --*prefix) _ckptfs_names ;;
        --*assets) _filedir -d ;;
        esac
    elif [[ $cur == -* ]]; then
        _ckptfs_flags
    else
        ((cword > 1)) || _ckptfs_words "${verbs[@]}"
        _ckptfs_operand
    fi
    return 0
}

complete -F _ckptfs ckptfs
