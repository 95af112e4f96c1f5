# shellcheck shell=bash
# Shared by the scripts here. Each names what it needs, then calls install_missing.

cd "$(dirname "${BASH_SOURCE[0]}")/.." || exit

# Outside the checkout, so that a fresh clone finds it. Anything in it is made again if it is missing.
cache=${XDG_CACHE_HOME:-$HOME/.cache}/leasefs-dev
# Where cargo, pip and npm put tools that only these scripts use.
tools=$cache/tools
PATH=$PATH:${CARGO_HOME:-$HOME/.cargo}/bin:$tools/bin
missing=()

say() { printf '==> %s\n' "$*" >&2; }

die() {
    printf 'error: %s\n' "$*" >&2
    exit 1
}

have() { command -v "$1" >/dev/null; }

as_root() {
    if ((EUID == 0)); then
        "$@"
    elif have sudo; then
        sudo "$@"
    else
        die "this needs root, and there is no sudo. Run as root: $*"
    fi
}

# need PROGRAM [PACKAGE...]: the Debian packages that provide a program, by default its name.
need() {
    have "$1" && return
    if (($# > 1)); then shift; fi
    missing+=("$@")
}

# Debian keeps the server's programs off the PATH.
need_postgres() {
    have initdb || compgen -G "/usr/lib/postgresql/*/bin/initdb" >/dev/null || missing+=(postgresql)
}

install_missing() {
    ((${#missing[@]})) || return 0
    have apt-get || die "install your system's equivalents of these Debian packages: ${missing[*]}"
    say "Installing with apt-get: ${missing[*]}"
    as_root apt-get update -qq
    as_root env DEBIAN_FRONTEND=noninteractive \
        apt-get install -y -qq --no-install-recommends "${missing[@]}" >&2
    missing=()
}

# need_crate PROGRAM VERSION: a tool from the crate of the same name.
need_crate() {
    have "$1" && return
    say "Installing $1 $2 into $tools with cargo"
    cargo install --quiet --locked --root "$tools" --version "$2" "$1"
}

# need_python_tool PROGRAM VERSION: a tool from the Python package of the same name.
need_python_tool() {
    [[ -x $tools/bin/$1 ]] && return
    python3 -c 'import ensurepip' 2>/dev/null || missing+=(python3-venv)
    install_missing
    say "Installing $1 $2 into $tools with pip"
    [[ -x $tools/python/bin/pip ]] || python3 -m venv "$tools/python"
    "$tools/python/bin/pip" install --quiet --disable-pip-version-check "$1==$2"
    mkdir -p "$tools/bin"
    ln -sf "../python/bin/$1" "$tools/bin/$1"
}

# need_node_tool PROGRAM VERSION: a tool from the npm package of the same name.
need_node_tool() {
    [[ -x $tools/bin/$1 ]] && return
    say "Installing $1 $2 into $tools with npm"
    npm install --global --silent --no-audit --no-fund --ignore-scripts --prefix "$tools" "$1@$2"
}

# Git from conda-forge, which is newer than Debian's. It stays off the PATH.
need_newest_git() {
    [[ -x $tools/git/bin/git ]] && return
    have micromamba || die "the newest git comes from conda-forge; install micromamba first"
    say "Installing the newest git into $tools/git with micromamba"
    micromamba create --yes --quiet --prefix "$tools/git" --channel conda-forge git git-lfs
}

need_rust() {
    local wanted found
    wanted=$(sed -n 's/^rust-version = "\(.*\)"/\1/p' Cargo.toml)
    found=$(rustc --version 2>/dev/null | cut -d' ' -f2) || true
    if printf '%s\n' "$wanted" "${found:-0}" | sort --version-sort --check=quiet; then
        return
    fi
    if ! have rustup; then
        need curl curl ca-certificates
        install_missing
        say "Installing rustup into ${CARGO_HOME:-$HOME/.cargo}, from rustup.rs"
        curl --proto '=https' --tlsv1.2 -fsS https://sh.rustup.rs |
            sh -s -- -y --no-modify-path --default-toolchain "$wanted"
    fi
    say "Installing Rust $wanted with rustup, and using it for this script only"
    rustup toolchain install "$wanted"
    export RUSTUP_TOOLCHAIN=$wanted
    PATH=$(dirname "$(rustup which cargo)"):$PATH
}

# Installs what building and mounting take, along with whatever was named before.
prepare() {
    [[ $(uname -s) == Linux ]] || die "leasefs runs on Linux only; use a Linux VM or WSL 2"
    need cc gcc libc6-dev
    need git
    need fusermount3 fuse3
    install_missing
    need_rust
    [[ -c /dev/fuse ]] || die "there is no /dev/fuse. Run 'sudo modprobe fuse', or start the" \
        "container with --device /dev/fuse --cap-add SYS_ADMIN"
}

# run_benchmark NAME ARGUMENT...: one of scripts/benchmarks, on $LEASEFS or a fresh release build.
run_benchmark() {
    if [[ -z ${LEASEFS:-} ]]; then
        cargo build --locked --release
        LEASEFS=${CARGO_TARGET_DIR:-target}/release/leasefs
    fi
    exec python3 -B "scripts/benchmarks/$1.py" "$(realpath "$LEASEFS")" "${@:2}"
}
