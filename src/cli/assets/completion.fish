# Completion for mcpsidecar. In config.fish: mcpsidecar completion fish | source
function __mcpsidecar
    set -l words (commandline -opc)
    set -l current (commandline -ct)
    $words[1] internal-complete $words[2..] "$current" 2>/dev/null
end
complete -c mcpsidecar -n 'count (__mcpsidecar) >/dev/null' -f -a '(__mcpsidecar)'
