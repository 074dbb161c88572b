#compdef ckptfs

# The names in operand $1, each between $2 and $3. It gives up on a gzip that is yet to be indexed.
_ckptfs_names() {
  local source=${(Q)line[$1]} expl
  local -a names=(${${(f)"$(timeout 3 ${program/#\~/$HOME} ls -- ${source/#\~/$HOME} 2>/dev/null)"}%%$'\t'*})
  _wanted tensors expl tensor compadd -- $2${^names}$3
}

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

_ckptfs_mounts() {
  compadd -- ${(f)"$(findmnt -lno TARGET -t fuse.ckptfs)"}
}

_ckptfs_mount_options() {
  _values -s , option ${shared//=\[/\[} \
    'direct_io[bypass the page cache]' \
    'allow_other[let other users in, as far as the source does]' \
    'auto_unmount[unmount when the daemon dies]' \
    'uid[owner of the files]:id' 'gid[group of the files]:id' 'umask[permissions to withhold]:mask'
}

_ckptfs() {
  local program=$words[1] verb=mount
  local -a verbs=(
    'mount:show a checkpoint as a folder'
    'unmount:undo a mount, even a dead one'
    'info:format, sizes, folded keys and problems'
    'ls:key, dtype, shape and bytes'
    'cat:write files of the tree to standard output'
    'export:copy a file or folder of the tree'
    'stats:min, max, mean, norm, NaN and Inf'
    'diff:compare two checkpoints'
    'verify:read everything and check checksums'
  ) shared=(
    '*include=[keep the keys that match]:glob:{_ckptfs_names 1}'
    '*exclude=[drop the keys that match]:glob:{_ckptfs_names 1}'
    'prefix=[keep the keys that start so, and strip it]:prefix:{_ckptfs_names 1}'
    '*rename=[rewrite keys]:s/REGEX/TEXT/'
    'assets=[folder of config and tokenizer files]:folder:_files -/'
    'shard_size=[largest safetensors file]:bytes'
    'id=[which save of a Paddle folder]:number'
  )
  local -a flags=(${shared/(#b)(#s)(\*|)/$match[1]--}) specs
  local source='1:checkpoint:_files' json='--json[print JSON]'

  if (( CURRENT == 2 )); then
    _describe verb verbs
  elif (( $verbs[(I)${(b)words[2]}:*] )); then
    verb=$words[2]
    shift words
    (( CURRENT-- ))
  fi
  case $verb in
    mount) specs=($source '2:mount point:_files -/' '-f[stay in the foreground]'
                  '*-o+[mount options]:option:_ckptfs_mount_options' '(- *)--version[print the version]') ;;
    unmount) specs=('1:mount point:_ckptfs_mounts') flags=() ;;
    info|verify) specs=($source $json) ;;
    ls|stats) specs=($source $json '*:key:{_ckptfs_names 1}') ;;
    cat) specs=($source '*:path:_ckptfs_paths') ;;
    export) specs=($source '2:path:_ckptfs_paths' '3:destination:_files' '--force[replace the destination]') ;;
    diff) specs=($source '2:checkpoint:_files' $json '--atol=[absolute tolerance]:number'
                 '--rtol=[relative tolerance]:number' ${flags/--/--a-} ${${flags/--/--b-}/names 1/names 2}) ;;
  esac
  _arguments -S '(- *)--help[print help]' $flags $specs
}

_ckptfs "$@"
