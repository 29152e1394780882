# Completion for mcpsidecar. In ~/.bashrc: source <(mcpsidecar completion bash)
_mcpsidecar() {
  mapfile -t COMPREPLY < <("${COMP_WORDS[0]}" internal-complete "${COMP_WORDS[@]:1:COMP_CWORD}" 2>/dev/null)
}
complete -o default -F _mcpsidecar mcpsidecar
