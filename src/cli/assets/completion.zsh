#compdef mcpsidecar
# In ~/.zshrc, after compinit: source <(mcpsidecar completion zsh)
_mcpsidecar() {
  local -a found
  found=(${(f)"$("${words[1]}" internal-complete "${(@)words[2,CURRENT]}" 2>/dev/null)"})
  if (( ${#found} )); then compadd -- $found; else _files; fi
}
if [[ ${funcstack[1]} == _mcpsidecar ]]; then _mcpsidecar "$@"; else compdef _mcpsidecar mcpsidecar; fi
