# shellcheck shell=bash
# Sourced by sanitize and fuzz: builds with clang and sanitizers, each set in a folder of its own.

# shellcheck source=scripts/setup.sh
source "$(dirname "${BASH_SOURCE[0]}")/setup.sh"
clang_version=${BELAY_CLANG_VERSION:-19}
plain_build=$build

# build_sanitized address|thread TARGET...
build_sanitized() {
  local options=(-DBELAY_SANITIZE=thread)
  [[ $1 == thread ]] || options=("-DBELAY_SANITIZE=address,undefined" -DBELAY_FUZZ=ON)
  build=$plain_build/$1
  install_packages hdf5-tools "clang-$clang_version" "libclang-rt-$clang_version-dev" \
    "llvm-$clang_version"
  # gfortran cannot link clang's runtimes.
  cmake -S "$root" -B "$build" --log-level=WARNING "${options[@]}" \
    -DCMAKE_C_COMPILER="clang-$clang_version" -DCMAKE_CXX_COMPILER="clang++-$clang_version" \
    -DCMAKE_BUILD_TYPE=Sanitized -DCMAKE_CXX_FLAGS_SANITIZED="-O1 -gline-tables-only" \
    -DBELAY_WERROR=ON -DBELAY_CUDA=OFF -DBELAY_FORTRAN=OFF -DBELAY_BUILD_BENCH=OFF
  cmake --build "$build" --parallel "${BELAY_JOBS:-$(getconf _NPROCESSORS_ONLN)}" --target "${@:2}"
}
