#!/bin/sh
# One step of an image build: install.sh apt|pip|npm|agent ARGUMENT...
#
# The host's index and proxy settings may hold credentials. They are shell assignments, which arrive as a secret under
# BuildKit, and as base64 in ftp_proxy under the classic builder. Files made from them go to /dev/shm, which is in no layer.
set -eu
here=${0%/*}
scratch=$(mktemp -d /dev/shm/install.XXXXXX)
APT_MIRROR='' APT_SECURITY_MIRROR='' APT_SETTINGS='' APT_CREDENTIALS=''
if [ -f /run/secrets/mcpsidecar-settings ]; then eval "$(cat /run/secrets/mcpsidecar-settings)"; fi
case ${ftp_proxy:-} in
  settings:*) eval "$(printf %s "${ftp_proxy#settings:}" | base64 -d)" && unset ftp_proxy ;;
esac
bundle=$here/ca-bundle.pem
if [ -s "$bundle" ]; then
  export SSL_CERT_FILE="$bundle" PIP_CERT="$bundle" NODE_EXTRA_CA_CERTS="$bundle" GIT_SSL_CAINFO="$bundle"
  APT_SETTINGS="$APT_SETTINGS Acquire::https::CaInfo \"$bundle\";"
fi

need() {
  command -v "$1" >/dev/null || { echo "the base image has no $1, so its $2 packages can't be installed" >&2; exit 1; }
}

# Copies the image's sources with Debian's hosts replaced by the host's mirror.
mirrored_sources() {
  mkdir "$scratch/sources" "$scratch/lists"
  for file in /etc/apt/sources.list /etc/apt/sources.list.d/*; do
    [ -f "$file" ] || continue
    sed -E -e 's#https?://(deb|security)\.debian\.org/debian-security/?#@SECURITY@#' \
      -e 's#https?://deb\.debian\.org/debian/?#@MAIN@#' "$file" |
      while IFS= read -r line || [ -n "$line" ]; do
        case $line in
          *@SECURITY@*) line=${line%%@SECURITY@*}${APT_SECURITY_MIRROR:-http://deb.debian.org/debian-security}${line#*@SECURITY@} ;;
          *@MAIN@*) line=${line%%@MAIN@*}${APT_MIRROR:-http://deb.debian.org/debian}${line#*@MAIN@} ;;
        esac
        printf '%s\n' "$line"
      done >"$scratch/sources/${file##*/}"
  done
}

install_apt() {
  need apt-get apt
  chmod 755 "$scratch"
  mirrored_sources
  printf '%s\n' "$APT_CREDENTIALS" >"$scratch/auth.conf"
  printf '%s\n' "$APT_SETTINGS" "Dir::Etc::netrc \"$scratch/auth.conf\";" 'Dir::Etc::sourcelist "/dev/null";' \
    "Dir::Etc::sourceparts \"$scratch/sources\";" 'Acquire::Languages "none";' 'Acquire::Retries "3";' \
    'APT::Update::Error-Mode "any";' 'Dpkg::Options:: "--force-unsafe-io";' >"$scratch/apt.conf"
  export DEBIAN_FRONTEND=noninteractive
  # Slim images lack these, and the packages of Java and PostgreSQL fail without them.
  mkdir -p /usr/share/man/man1 /usr/share/man/man7
  apt-get -c "$scratch/apt.conf" -q update
  apt-get -c "$scratch/apt.conf" -q install -y --no-install-recommends "$@"
  apt-get clean
  rm -rf /var/lib/apt/lists/*
}

# /opt/npm/PACKAGE is the program that `npx PACKAGE` would run: the package's only one, or the one of its name.
link_npm_programs() {
  for manifest in /usr/local/lib/node_modules/*/package.json /usr/local/lib/node_modules/@*/*/package.json; do
    [ -f "$manifest" ] || continue
    package=${manifest#/usr/local/lib/node_modules/}
    package=${package%/package.json}
    program=$(node -p 'const bin = require(process.argv[1]).bin || {}, all = [...new Set(Object.values(bin))];
      typeof bin == "string" ? bin : all.length == 1 ? all[0] : bin[process.argv[2]] || ""' "$manifest" "${package##*/}")
    [ -n "$program" ] || continue
    mkdir -p "$(dirname "/opt/npm/$package")"
    ln -sf "${manifest%/*}/$program" "/opt/npm/$package"
  done
}

# install_pip PYTHON ARGUMENT...
install_pip() {
  python=$1
  shift
  need "$python" pip
  PIP_BREAK_SYSTEM_PACKAGES=1 PIP_ROOT_USER_ACTION=ignore "$python" -m pip install --no-cache-dir --no-input \
    --disable-pip-version-check --progress-bar off "$@"
}

# install_npm PREFIX PACKAGE...
install_npm() {
  need npm npm
  npm install --global --no-audit --no-fund --cache /tmp/npm-cache --logs-max 0 --prefix "$@"
  rm -rf /tmp/npm-cache
}

# install_agent pip|npm PACKAGE PROGRAM LINK LAUNCHER APT_PACKAGE...
# The agent gets a folder of its own, so that its libraries and the project's can't conflict.
install_agent() {
  installer=$1 wanted=$2 program=$3 link=$4 launcher=$5 home=/opt/agent
  shift 5
  if [ "$installer" = npm ] && ! command -v npm >/dev/null; then set -- "$@" nodejs npm; fi
  if [ "$installer" = pip ] && ! python3 -c 'import ensurepip' 2>/dev/null; then set -- "$@" ca-certificates python3 python3-venv; fi
  if [ $# -gt 0 ] && command -v apt-get >/dev/null; then install_apt "$@"; fi
  if [ "$installer" = npm ]; then
    install_npm "$home" "$wanted"
  else
    need python3 pip
    python3 -m venv "$home"
    # A program among the package's files needs none of its Python libraries.
    case $program in
      */*) install_pip "$home/bin/python" --no-deps "$wanted" ;;
      *) install_pip "$home/bin/python" "$wanted" ;;
    esac
  fi
  mkdir -p "${link%/*}" /usr/local/bin
  for found in "$home/bin/$program" "$home"/lib/python3*/site-packages/"$program" "$home/lib/node_modules/$program"; do
    if [ -f "$found" ]; then ln -sf "$found" "$link"; fi
  done
  [ -x "$link" ] || { echo "$wanted has no program $program for this platform" >&2; exit 1; }
  rm -f "/usr/local/bin/${link##*/}"
  printf '#!/bin/sh\n. %s\n' "$launcher" >"/usr/local/bin/${link##*/}"
  chmod 755 "/usr/local/bin/${link##*/}"
}

step=$1
shift
case $step in
  apt) install_apt "$@" ;;
  agent) install_agent "$@" ;;
  pip) install_pip python3 "$@" ;;
  npm)
    install_npm /usr/local "$@"
    link_npm_programs
    ;;
esac
