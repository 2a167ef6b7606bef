# shellcheck shell=bash
# How the test scripts get the programs that they need. Source it from the repository's root.

readonly playwright_package=playwright==1.66.1
readonly pytest_package=pytest==9.2.0
readonly tools="$PWD/target/tools"

stop() {
    echo "error: $1" >&2
    exit 1
}

has() {
    command -v "$1" >/dev/null
}

# Installs Debian packages. Fails if there is no apt, or no way to be root without a password.
apt_install() {
    local as_root=(env DEBIAN_FRONTEND=noninteractive)
    has apt-get || return 1
    if ((EUID != 0)); then
        sudo -n true 2>/dev/null || return 1
        as_root=(sudo -n "${as_root[@]}")
    fi
    # One unreachable source fails the update, though the others may have the packages.
    "${as_root[@]}" apt-get update -qq || true
    "${as_root[@]}" apt-get install -qq --yes --no-install-recommends "$@"
}

# Puts a pinned Python package, and any program in it, on the paths. It needs no root.
use_wheel() {
    local name=$1 package=$2
    local folder="$tools/${package/==/-}"
    if [[ ! -d $folder ]]; then
        python3 -m pip --version &>/dev/null || apt_install python3 python3-pip ca-certificates ||
            stop "pip is needed to fetch $name; install python3 and python3-pip"
        # An install that is cut short must not look finished.
        rm -rf "$folder" "$folder.partial"
        PIP_ROOT_USER_ACTION=ignore python3 -m pip install --quiet --disable-pip-version-check \
            --only-binary :all: --target "$folder.partial" "$package" ||
            stop "pip could not install $package; check the network and pip's settings"
        mv "$folder.partial" "$folder"
    fi
    PATH="$folder/bin:$PATH"
    export PYTHONPATH="$folder${PYTHONPATH:+:$PYTHONPATH}"
}

# Debian has Chromium. Elsewhere, Playwright fetches its own.
need_chromium() {
    [[ -n ${WORLDMESH_TEST_CHROMIUM:-} ]] || has chromium || { apt_install chromium fonts-dejavu-core && has chromium; } ||
        playwright install --with-deps chromium ||
        stop "Chromium is missing; install it, or set WORLDMESH_TEST_CHROMIUM to its program"
}

step() {
    echo "==> $*" >&2
    "$@"
}

need_pytest_and_browser() {
    use_wheel pytest "$pytest_package"
    use_wheel playwright "$playwright_package"
    need_chromium
}
