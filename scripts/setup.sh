# shellcheck shell=bash
# Sourced by the other scripts: finds the checkout, installs what is missing, and builds.

root=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)
build=${BELAY_BUILD_DIR:-$root/build}

build_packages=(cmake make g++ gfortran pkg-config mpich libmpich-dev libhdf5-mpich-dev libssl-dev
  libxxhash-dev libisal-dev libblosc-dev libfmt-dev libcli11-dev libinih-dev nlohmann-json3-dev
  libpng-dev libgtest-dev libgmock-dev librapidcheck-dev libbenchmark-dev)

# install_packages [EXTRA...]
install_packages() {
  if ! command -v apt-get >/dev/null; then
    echo "There is no apt-get here. The build names what is missing; Debian calls all it needs:"
    echo "  ${build_packages[*]} $*"
    return
  fi
  local package missing=() as_root=()
  for package in "${build_packages[@]}" "$@"; do
    if [[ $(dpkg-query -W -f '${db:Status-Status}' "$package" 2>/dev/null) != installed ]]; then
      missing+=("$package")
    fi
  done
  ((${#missing[@]} > 0)) || return 0
  if ((EUID != 0)); then
    if ! command -v sudo >/dev/null; then
      echo "Please have these packages installed: ${missing[*]}" >&2
      return 1
    fi
    as_root=(sudo)
  fi
  echo "Installing${as_root[*]:+ with sudo}: ${missing[*]}"
  "${as_root[@]}" apt-get update -qq
  "${as_root[@]}" env DEBIAN_FRONTEND=noninteractive \
    apt-get install -y -qq --no-install-recommends "${missing[@]}"
}

# build_belay TARGET...
build_belay() {
  cmake -S "$root" -B "$build" -DCMAKE_BUILD_TYPE=Release --log-level=WARNING
  cmake --build "$build" --parallel "$(getconf _NPROCESSORS_ONLN)" --target "$@"
}

# The launcher of the MPI that the build found.
found_mpiexec() {
  sed -n 's/^MPIEXEC_EXECUTABLE:[A-Z]*=//p' "$build/CMakeCache.txt"
}
