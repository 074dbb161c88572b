#compdef ckptfs

# Offers the tensor names in operand $1, each between $2 and $3. It gives up on a gzip that is yet to be indexed.
_ckptfs_names() {
  local source=${(Q)line[$1]} expl
  [[ $source == http*://* ]] && return 1 # Its secrets would show in the command line of timeout.
  local -a names=(${${(f)"$(timeout 3 ${program/#\~/$HOME} ls -- ${source/#\~/$HOME} 2>/dev/null)"}%%$'\t'*})
  _wanted tensors expl tensor compadd -- $2${^names}$3
}

# Offers the paths in the source's tree, one folder at a time.
_ckptfs_paths() {
  local -a folders=(tensors meta npy safetensors) files
  if ! compset -P 'as/[^/]##/'; then
    compset -P as/ && { compadd -S / float32 float16 bfloat16; return }
    folders+=(as objects files) files=(metadata.json index.tsv)
  fi
  if compset -P tensors/; then _ckptfs_names 1
  elif compset -P meta/; then _ckptfs_names 1 '' .json
  elif compset -P npy/; then _ckptfs_names 1 '' .npy
  else _alternative 'folders:folder:compadd -S / -a folders' 'files:file:compadd -a files'
  fi
}

_ckptfs_keys_and_paths() {
  _alternative 'keys:key:{_ckptfs_names 1}' 'paths:path:_ckptfs_paths'
}

_ckptfs_mounts() {
  compadd -- ${(f)"$(findmnt -lno TARGET -t fuse.ckptfs)"}
}

# Offers the items of the list after -o.
_ckptfs_items() {
  _values -s , option $items
}

# Fills in the caller's verbs, flags, items and fields from what ckptfs lists for the verb $1; see cli/help.h.
_ckptfs_learn() {
  local kind word value times help repeat spec
  local -A action=(
    text ':value: ' folder ':folder:_files -/' items ':option:_ckptfs_items'
    file ':file:_files' layout ':layout:(hf)' dtype ':dtype:(bfloat16 float16 float32)'
    field ':field:compadd -a fields' keys-1 ':key:{_ckptfs_names 1}' keys-2 ':key:{_ckptfs_names 2}'
  )
  verbs=() flags=() items=() fields=()
  ${program/#\~/$HOME} $1 --completions 2>/dev/null | while IFS=$'\t' read -r kind word value times help; do
    repeat=${${times:#once}:+*}
    spec="[${help//\\/\\\\}]$action[$value]"
    case $kind:$value:$word in
      verb:*) verbs+=("$word:$help") ;;
      field:*) fields+=($word) ;;
      item:*) items+=("$repeat$word$spec") ;;
      flag:none:*) flags+=("$repeat$word$spec") ;;
      flag:*:--*) flags+=("$repeat$word=$spec") ;;
      flag:*) flags+=("$repeat$word+$spec") ;;
    esac
  done
}

_ckptfs() {
  local program=$words[1] verb=mount source='1:checkpoint:_files'
  local -a verbs flags items fields operands
  _ckptfs_learn mount
  if (( CURRENT == 2 )); then
    _describe verb verbs
  elif (( $verbs[(I)${(b)words[2]}:*] )); then
    verb=$words[2]
    shift words
    (( CURRENT-- ))
    _ckptfs_learn $verb
  fi
  case $verb in
    mount) operands=($source '2:mount point:_files -/') ;;
    help) operands=('1:verb:{_describe verb verbs}') ;;
    unmount|umount) operands=('1:mount point:_ckptfs_mounts') ;;
    ls|stats) operands=($source '*:key:{_ckptfs_names 1}') ;;
    show) operands=($source '2:key or path:_ckptfs_keys_and_paths') ;;
    cat) operands=($source '*:path:_ckptfs_paths') ;;
    export) operands=($source '2:path:_ckptfs_paths' '3:destination:_files') ;;
    diff) operands=($source '2:checkpoint:_files') ;;
    *) operands=($source) ;;
  esac
  _arguments -S $flags $operands
}

_ckptfs "$@"
