# shellcheck shell=bash
# Installs what is missing, and says so first. Nothing here prompts or starts a service.

tools=$PWD/target/tools
export PATH=$tools/bin:$tools/node/bin:$tools/python/bin:$PWD/node_modules/.bin:$PATH:/usr/sbin:/sbin

say() {
    echo "==> $*" >&2
}

fail() {
    echo "error: $*" >&2
    exit 1
}

have() {
    command -v "$1" >/dev/null
}

as_root() {
    if ((EUID == 0)); then
        "$@"
    elif have sudo; then
        sudo "$@"
    else
        fail "this needs root, and sudo is not installed: $*"
    fi
}

apt_get() {
    as_root env DEBIAN_FRONTEND=noninteractive apt-get -qq -y --no-install-recommends \
        -o DPkg::Lock::Timeout=300 "$@" </dev/null >&2
}

refresh_apt() {
    if [[ -z ${apt_is_fresh:-} ]]; then
        apt_get update
        apt_is_fresh=1
    fi
}

need_apt() {
    local package missing=()
    # Elsewhere than on Debian, the user provides these.
    have dpkg-query || return 0
    for package; do
        [[ $(dpkg-query -Wf '${db:Status-Status}' "$package" 2>/dev/null) == installed ]] ||
            missing+=("$package")
    done
    ((${#missing[@]})) || return 0
    say "Installing with apt: ${missing[*]}"
    refresh_apt
    apt_get install "${missing[@]}"
}

# Usage: need_daemon PROGRAM PACKAGE... (the first package that this Debian release has is used).
# Installing the package would enable a service, so only the program is unpacked.
need_daemon() {
    local program=$1 package unpacked=$tools/unpacked libraries
    have "$program" && return
    say "Unpacking $program into target/tools, and installing its libraries with apt"
    refresh_apt
    rm -rf "$unpacked"
    mkdir -p "$unpacked" "$tools/bin"
    for package in "${@:2}"; do
        (cd "$unpacked" && apt-get -qq download "$package" 2>/dev/null) && break
    done
    libraries=$(dpkg-deb --field "$unpacked"/*.deb Depends | tr , '\n' |
        sed -n '/libjs-/d; /^ *lib/p' | paste -sd,)
    [[ -z $libraries ]] || apt_get satisfy "$libraries"
    dpkg-deb --extract "$unpacked"/*.deb "$unpacked"
    install "$unpacked"/usr/*bin/"$program" "$tools/bin"
    rm -rf "$unpacked"
}

need_rust_component() {
    cargo "${1#rust}" --version >/dev/null 2>&1 && return
    have rustup || fail "this needs Rust with $1, which is not on the PATH. Install it (https://rustup.rs), and run this again."
    say "Installing with rustup: $1"
    rustup component add "$1"
}

# Usage: need_micromamba WHAT. No package manager that these scripts use can install it.
need_micromamba() {
    have micromamba || fail "micromamba is not on the PATH, and it is needed for $1 from conda-forge.
Install it (https://mamba.readthedocs.io), and run this again.
To use a Postgres that you already have instead, set PG_CONFIG to its pg_config."
}

conda_create() {
    micromamba create --quiet --yes --override-channels -c conda-forge "$@" >&2
}

# Usage: need_conda DIRECTORY PACKAGE
need_conda() {
    [[ -e $1/.complete ]] && return
    need_micromamba "$2"
    say "Fetching $2 from conda-forge into target/tools"
    rm -rf "$1"
    conda_create --prefix "$1" "$2"
    touch "$1/.complete"
}

need_node() {
    if have npm && (($(node -p 'parseInt(process.versions.node)') >= 22)); then
        return
    elif have micromamba; then
        need_conda "$tools/node" nodejs=22
        hash -r
    elif ! have npm; then
        need_apt nodejs npm
    fi
}

need_node_packages() {
    local list=scripts/packages/package.json
    need_node
    # Node looks for packages in the directories above a script.
    ln -sfn target/tools/npm/node_modules node_modules
    cmp -s "$list" "$tools/npm/installed" && return
    say "Installing $list with npm into target/tools"
    install -D -m 644 "$list" "$tools/npm/package.json"
    npm install --prefix "$tools/npm" --silent --no-audit --no-fund --ignore-scripts
    cp "$list" "$tools/npm/installed"
}

need_python_packages() {
    local list=scripts/packages/requirements.txt
    cmp -s "$list" "$tools/python/installed" && return
    need_apt python3-venv
    say "Installing $list with pip into target/tools"
    rm -rf "$tools/python"
    python3 -m venv "$tools/python"
    "$tools/python/bin/pip" install --quiet --requirement "$list"
    cp "$list" "$tools/python/installed"
    hash -r
}
