# shellcheck shell=bash
# Shared by the scripts. Sourcing it moves to the repository's root. Only install_packages uses sudo.
set -euo pipefail
cd "$(dirname "${BASH_SOURCE[0]}")/../.."

say() { printf '==> %s\n' "$*" >&2; }
die() { printf 'error: %s\n' "$*" >&2; exit 1; }

# system FIELD prints that field of /etc/os-release.
system() { sed -n "s/^$1=//p" /etc/os-release | tr -d '"'; }

install_packages() {
  local missing=() package elevate=()
  command -v dpkg-query >/dev/null || die "these scripts install with apt. Elsewhere, install the equivalents of: $*"
  for package in "$@"; do
    [[ $(dpkg-query -W -f '${db:Status-Status}' "$package" 2>/dev/null) == installed* ]] || missing+=("$package")
  done
  ((${#missing[@]})) || return 0
  say "installing ${missing[*]}"
  ((EUID == 0)) || elevate=(sudo)
  ((EUID == 0)) || command -v sudo >/dev/null || die "there is no sudo. As root, run: apt-get install ${missing[*]}"
  # One broken third-party source shouldn't stop us: the install says if it mattered.
  "${elevate[@]}" apt-get update -qq >&2 || true
  "${elevate[@]}" env DEBIAN_FRONTEND=noninteractive apt-get -o DPkg::Lock::Timeout=300 install -y -qq --no-install-recommends "${missing[@]}" >&2
}

# unpack_packages FOLDER SUITE ARCHITECTURE PACKAGE... unpacks Debian's packages there, with their dependencies, and installs nothing.
unpack_packages() {
  local folder=$1 packages=${*:4}
  [[ $(cat "$folder/wanted.txt" 2>/dev/null) != "${*:2}" ]] || return 0
  install_packages mmdebstrap debian-archive-keyring
  say "unpacking Debian $2's packages for $3"
  rm -rf "$folder"
  mkdir -p "$folder"
  # Unstable's index expires after a week, and a mirror may be a snapshot. Its signature is still checked.
  mmdebstrap --quiet --mode=chrootless --variant=extract --keyring=/usr/share/keyrings/debian-archive-keyring.gpg \
    '--aptopt=Acquire::Check-Valid-Until "false"' "--architectures=$3" "--include=${packages// /,}" "$2" "$folder" >&2
  echo "${*:2}" >"$folder/wanted.txt"
}

# await FOLDER COMMAND... repeats the command until it succeeds. After three minutes it shows the end of the folder's logs.
await() {
  for _ in {1..600}; do
    "${@:2}" >/dev/null 2>&1 && return
    sleep 0.3
  done
  tail -n 5 "$1"/*.log >&2
  die "gave up waiting for: ${*:2}"
}

libraries=(libarchive-dev libboost-dev libboost-filesystem-dev libc6-dev libcli11-dev libdtl-dev libfmt-dev libgmock-dev libgtest-dev
  libpcre2-dev librapidcheck-dev libseccomp-dev libspdlog-dev libssl-dev libtomlplusplus-dev libvalijson-dev libyaml-cpp-dev
  libzstd-dev nlohmann-json3-dev rapidjson-dev zlib1g-dev)

httplib_version() { sed -n 's/^set(httplib_version \(.*\))$/\1/p' cmake/Httplib.cmake; }

# configure FOLDER [CMAKE_OPTION...]
configure() {
  local httplib=${HTTPLIB_INCLUDE_DIR:-}
  install_packages ca-certificates g++ cmake ninja-build ccache "${libraries[@]}"
  # CMake checks the header's hash wherever it comes from, and downloads it if conda-forge can't give it.
  if [[ -z $httplib${HTTPLIB_URL:-} ]] && (conda_environment httplib --no-deps "cpp-httplib=$(httplib_version)"); then
    httplib=$PWD/build/conda-httplib/include
  fi
  cmake -S . -B "$1" -G Ninja --log-level=NOTICE "-DHTTPLIB_INCLUDE_DIR=$httplib" "${@:2}" >&2
}

# The most that compiling one of our files takes.
compiler_mib=1500

# What the machine has free, or this cgroup's limit if that is less.
available_mib() {
  local limit kib
  kib=$(awk '/^(MemAvailable|SwapFree):/ { sum += $2 } END { print sum }' /proc/meminfo)
  limit=$(cat "/sys/fs/cgroup$(sed -n 's/^0:://p' /proc/self/cgroup)/memory.max" 2>/dev/null) || true
  if [[ $limit =~ ^[0-9]+$ ]] && ((limit / 1024 < kib)); then kib=$((limit / 1024)); fi
  echo $((kib / 1024))
}

# compile FOLDER TARGET... runs one compiler for each core, or as many as fit in memory.
compile() {
  local jobs=$(($(available_mib) / compiler_mib))
  ((jobs <= $(nproc))) || jobs=$(nproc)
  say "building"
  cmake --build "$1" --parallel "$((jobs > 0 ? jobs : 1))" --target "${@:2}" >&2
}

# build [TARGET...]
build() {
  configure build
  compile build "${@:-mcpsidecar}"
}

# build_for PROCESSOR TARGET... cross-compiles in build/PROCESSOR, with the libraries of this machine's Debian release.
build_for() {
  local sysroot=$PWD/build/sysroot-$1 link
  local -A architecture=([aarch64]=arm64 [x86_64]=amd64)
  install_packages "g++-${1/_/-}-linux-gnu" qemu-user
  unpack_packages "$sysroot" "$(system VERSION_CODENAME)" "${architecture[$1]}" libstdc++6 "${libraries[@]}"
  # Absolute links would lead to this machine's own files.
  find "$sysroot" -type l -lname '/*' ! -lname "$sysroot/*" | while read -r link; do ln -sfn "$sysroot$(readlink "$link")" "$link"; done
  [[ -e $sysroot/lib ]] || ln -s usr/lib "$sysroot/lib"
  configure "build/$1" --toolchain "$PWD/cmake/Cross.cmake" "-DCMAKE_SYSTEM_PROCESSOR=$1" "-DCMAKE_SYSROOT=$sysroot"
  compile "build/$1" "${@:2}"
}

llvm=${LLVM_VERSION:-22}

# build_sanitized FOLDER SANITIZERS TARGET...
build_sanitized() {
  install_packages "clang-$llvm" "libclang-rt-$llvm-dev" "llvm-$llvm"
  configure "$1" "-DCMAKE_CXX_COMPILER=clang++-$llvm" -DCMAKE_BUILD_TYPE=Debug "-DCMAKE_CXX_FLAGS_DEBUG=-O1 -g1" "-DMCPSIDECAR_SANITIZE=$2"
  compile "$1" "${@:3}"
}

# ensure_base_image DEBIAN_RELEASE
ensure_base_image() {
  local failure release=--debian=$1
  failure=$(build/mcpsidecar image pull "$release" 2>&1) && return 0
  [[ $failure == *"image bootstrap"* ]] || { printf '%s\n' "$failure" >&2; return 1; }
  say "no registry answers, so the base image is made from Debian's packages"
  install_packages mmdebstrap debian-archive-keyring uidmap
  build/mcpsidecar image bootstrap "$release" >&2
}

# conda_environment NAME PACKAGE... makes build/conda-NAME from conda-forge. It fails without micromamba.
conda_environment() {
  local folder=$PWD/build/conda-$1
  [[ $(cat "$folder/wanted.txt" 2>/dev/null) != "${*:2}" ]] || return 0
  command -v micromamba >/dev/null || return 1
  say "installing $1 from conda-forge"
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
