# shellcheck shell=bash
# Shared by the scripts. Sourcing it moves to the repository's root. Only install_packages uses sudo.
set -euo pipefail
cd "$(dirname "${BASH_SOURCE[0]}")/../.."

say() { printf '==> %s\n' "$*" >&2; }
die() { printf 'error: %s\n' "$*" >&2; exit 1; }

install_packages() {
  local missing=() package elevate=()
  command -v dpkg-query >/dev/null || die "these scripts install with apt. Elsewhere, install the equivalents of: $*"
  for package in "$@"; do
    [[ $(dpkg-query -W -f '${db:Status-Status}' "$package" 2>/dev/null) == installed* ]] || missing+=("$package")
  done
  ((${#missing[@]})) || return 0
  say "installing ${missing[*]}"
  ((EUID == 0)) || elevate=(sudo)
  # One broken third-party source shouldn't stop us: the install says if it mattered.
  "${elevate[@]}" apt-get update -qq >&2 || true
  "${elevate[@]}" env DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends "${missing[@]}" >&2
}

# configure FOLDER [CMAKE_OPTION...]
configure() {
  install_packages ca-certificates g++ cmake ninja-build ccache libboost-dev libboost-filesystem-dev libcli11-dev \
    libfmt-dev libgmock-dev libgtest-dev librapidcheck-dev libseccomp-dev libspdlog-dev libssl-dev \
    libpcre2-dev libtomlplusplus-dev libvalijson-dev libzstd-dev nlohmann-json3-dev zlib1g-dev \
    libarchive-dev libyaml-cpp-dev libdtl-dev
  # Without micromamba, CMake downloads the header itself.
  if [[ ! -f build/httplib/include/httplib.h ]] && command -v micromamba >/dev/null; then
    micromamba create -q -y -p "$PWD/build/httplib" -c conda-forge --no-deps 'cpp-httplib>=0.43' >&2 || true
  fi
  cmake -S . -B "$1" -G Ninja --log-level=WARNING -DHTTPLIB_INCLUDE_DIR="$PWD/build/httplib/include" "${@:2}" >&2
}

# build [TARGET...]
build() {
  configure build
  say "building"
  cmake --build build --parallel "$(nproc)" --target "${@:-mcpsidecar}" >&2
}

llvm=${LLVM_VERSION:-22}

# build_sanitized FOLDER SANITIZERS TARGET...
build_sanitized() {
  install_packages "clang-$llvm" "libclang-rt-$llvm-dev" "llvm-$llvm"
  configure "$1" "-DCMAKE_CXX_COMPILER=clang++-$llvm" -DCMAKE_BUILD_TYPE=Debug -DCMAKE_CXX_FLAGS_DEBUG=-g1 "-DMCPSIDECAR_SANITIZE=$2"
  cmake --build "$1" --parallel "$(nproc)" --target "${@:3}" >&2
}

ensure_base_image() {
  local failure
  failure=$(build/mcpsidecar image pull 2>&1) && return 0
  [[ $failure == *"image bootstrap"* ]] || { printf '%s\n' "$failure" >&2; return 1; }
  say "no registry answers, so the base image is made from Debian's packages"
  install_packages mmdebstrap debian-archive-keyring uidmap
  build/mcpsidecar image bootstrap >&2
}

# conda_environment NAME PACKAGE... makes build/conda-NAME from conda-forge. It fails without micromamba.
conda_environment() {
  local folder=$PWD/build/conda-$1
  [[ $(cat "$folder/wanted.txt" 2>/dev/null) != "${*:2}" ]] || return 0
  command -v micromamba >/dev/null || return 1
  say "installing ${*:2}"
  micromamba create -q -y -p "$folder" -c conda-forge "${@:2}" >&2 || die "micromamba failed"
  echo "${*:2}" >"$folder/wanted.txt"
}

# python_environment NAME makes build/venv-NAME from tests/requirements/NAME.txt.
python_environment() {
  local folder=build/venv-$1 requirements=tests/requirements/$1.txt
  cmp -s "$requirements" "$folder/requirements.txt" && return 0
  install_packages python3 python3-venv
  say "installing $requirements"
  /usr/bin/python3 -m venv --clear "$folder"
  "$folder/bin/pip" install -q --disable-pip-version-check -r "$requirements" >&2
  cp "$requirements" "$folder/requirements.txt"
}
