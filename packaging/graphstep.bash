# Completion for bash. The executable knows its own commands, and asks the target for names.
_graphstep() {
  local line=${COMP_LINE:0:COMP_POINT} word
  # Bash replaces only what follows the word's last ':' or '='.
  local typed=${line##*[[:space:]]}
  local kept=${typed%"$2"}
  COMPREPLY=()
  while IFS= read -r word; do
    printf -v word %q "${word#"$kept"}"
    COMPREPLY+=("$word")
  done < <("${1/#\~/$HOME}" complete -- "${line#*"$1"}" 2>/dev/null)
}
complete -o default -F _graphstep graphstep
