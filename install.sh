#!/bin/sh
# Installs, upgrades or removes Cryo Vault on Linux and macOS. See docs/guide/install.md.
#
# This finds a Python and a source, and builds a new environment beside the one in use. The rest is done
# from inside that environment, by cryo_daemon/machine/installer.py, which install.ps1 uses too.
# Nothing runs before the last line, so a download that was cut short does nothing.
set -eu

# The git repository to install from when this script is not in a checkout. Whoever publishes the project
# sets it here and in install.ps1. The project is on no package index, and is never installed by name.
DEFAULT_REPO=""

usage() {
    cat <<'END'
Install, upgrade or remove Cryo Vault.

Usage: install.sh [OPTIONS]
       curl -fsSL URL/install.sh | bash -s -- [OPTIONS]

  --version V   The git tag to install; the v is optional. Default: the newest.
  --prefix P    Where to install. Default: ~/.cryo-vault.
  --source S    local: the checkout, or the wheel in dist/, beside this script.
                github (or git): the repository. Or a wheel, a checkout or a
                git URL. Default: local if there is one, else the repository.
  --repo URL    The repository. Default: $CRYO_REPO.
  --python P    The Python to use, 3.11 or later. Default: $CRYO_PYTHON, else
                one on the PATH.
  --semantic    Add search by meaning. Upgrades keep it.
  --force       Install even if this version is installed.
  --no-path     Leave the shell's files alone.
  --uninstall   Remove what was installed and set up. The archive stays.
  -h, --help    Show this help.
END
}

say() { printf '%s\n' "$*"; }
die() { printf 'Error: %s\n' "$*" >&2; exit 1; }
have() { command -v "$1" >/dev/null 2>&1; }

absolute() {
    case $1 in
        /*) say "$1" ;;
        \~ | \~/*) say "$HOME${1#\~}" ;;
        *) say "$PWD/$1" ;;
    esac
}

parse() {
    version="" prefix="$HOME/.cryo-vault" source=auto repo=${CRYO_REPO:-$DEFAULT_REPO} python=${CRYO_PYTHON:-}
    extra="" force="" path_flag="" removing=""
    while [ $# -gt 0 ]; do
        flag=$1
        shift
        case $flag in
            --version=* | --prefix=* | --source=* | --repo=* | --python=*) value=${flag#*=} flag=${flag%%=*} ;;
            --version | --prefix | --source | --repo | --python) value=${1:-}; [ $# -eq 0 ] || shift ;;
            *) value="(none)" ;;
        esac
        # An unset variable, as in `--prefix $P --uninstall`, must not make a folder of the next flag.
        case $value in "" | --*) die "$flag needs a value." ;; esac
        case $flag in
            --version) version=v${value#v} ;;
            --prefix) prefix=$(absolute "$value") ;;
            --source) source=$value ;;
            --repo) repo=$value ;;
            --python) python=$value ;;
            --semantic) extra="[semantic]" ;;
            --force) force=1 ;;
            --no-path) path_flag=--no-path ;;
            --uninstall) removing=1 ;;
            -h | --help) usage; exit 0 ;;
            *) die "Unknown option: $flag. Try --help." ;;
        esac
    done
    case $prefix in *:*) die "A folder on the PATH cannot have a colon in its name: $prefix. Choose a --prefix." ;; esac
}

suitable() { "$1" -c 'import sys; sys.exit(sys.version_info < (3, 11))' >/dev/null 2>&1; }

# Whether the pinned libraries have wheels for this Python. On macOS, search by meaning needs one before 3.14.
has_wheels() {
    "$1" -c '
import sys, sysconfig
newest = (3, 13) if sys.platform == "darwin" and sys.argv[1] else (3, 14)
is_usual = sys.implementation.name == "cpython" and not sysconfig.get_config_var("Py_GIL_DISABLED")
sys.exit(not (is_usual and (3, 11) <= sys.version_info[:2] <= newest))' "$extra" >/dev/null 2>&1
}

find_python() {
    if [ -n "$python" ]; then
        suitable "$python" || die "$python is not Python 3.11 or later."
        return
    fi
    fallback=""
    for python in python3 python3.13 python3.12 python3.11 python3.14 python; do
        if has_wheels "$python"; then return; fi
        if [ -z "$fallback" ] && suitable "$python"; then fallback=$python; fi
    done
    python=$fallback
    if have uv; then python=3.13; fi # uv finds or fetches it.
    [ -n "$python" ] || die "Cryo Vault needs Python 3.11 or later, and none is on the PATH. Install it (brew install python@3.13, apt install python3 python3-venv) or uv, or name one with --python."
}

is_checkout() { [ -f "$1/protocol/cryo_protocol/version.py" ]; }

# These set `origin`, a folder or a wheel; `found`, its version; and `commit`, where there is one.
use_checkout() {
    origin=$1
    found=v$(sed -n 's/^VERSION = "\(.*\)".*/\1/p' "$1/protocol/cryo_protocol/version.py")
    if [ -e "$1/.git" ]; then commit=$(git -C "$1" rev-parse HEAD 2>/dev/null) || commit=""; fi
}

use_wheel() {
    origin=$1 found=${1##*/}
    case $found in cryo_vault-*.whl) ;; *) die "$1 is not a wheel of Cryo Vault." ;; esac
    found=${found#cryo_vault-}
    found=v${found%%-*}
}

use_git() {
    [ -n "$1" ] || die "There is no checkout here, and no repository is set. Pass --repo URL or set CRYO_REPO."
    have git || die "Installing from a repository needs git."
    say "Fetching the source..."
    git clone --quiet -- "$1" "$scratch/source" || die "Cannot clone the repository."
    tag=${version:-$(git -C "$scratch/source" tag --list --sort=-version:refname 'v[0-9]*' | grep -E '^v[0-9.]+$' | head -n 1)}
    if [ -n "$tag" ]; then
        git -C "$scratch/source" checkout --quiet --detach "refs/tags/$tag" 2>/dev/null || die "The repository has no tag $tag."
    fi
    is_checkout "$scratch/source" || die "${tag:-The repository} is not Cryo Vault 0.3 or later."
    use_checkout "$scratch/source"
    version=""
}

use_local() {
    # When this is piped, $0 is the shell, and the current folder is nothing to install from.
    if [ -f "$0" ] && grep -q '^DEFAULT_REPO=' "$0"; then here=$(CDPATH='' cd -- "$(dirname -- "$0")" && pwd); else return 0; fi
    if is_checkout "$here"; then
        use_checkout "$here"
        [ -n "$repo" ] || [ -z "$commit" ] || repo=$here
        return
    fi
    newest=""
    for wheel in "$here/dist/cryo_vault-${version#v}${version:+-}"*.whl; do
        if [ -f "$wheel" ] && { [ -z "$newest" ] || [ -n "$(find "$wheel" -newer "$newest")" ]; }; then newest=$wheel; fi
    done
    [ -z "$newest" ] || use_wheel "$newest"
}

find_source() {
    origin="" found="" commit=""
    case $source in
        auto)
            use_local
            if [ -z "$origin" ] || [ "${version:-$found}" != "$found" ]; then use_git "$repo"; fi
            ;;
        local)
            use_local
            [ -n "$origin" ] || die "There is no checkout, and no wheel in dist/, beside this script."
            ;;
        github | git) use_local; use_git "$repo" ;;
        *://* | *@*:*) use_git "${source#git+}" ;;
        *.whl)
            [ -f "$source" ] || die "There is no file $source."
            use_wheel "$(absolute "$source")"
            ;;
        *)
            if is_checkout "$source"; then use_checkout "$(absolute "$source")"
            elif [ -d "$source/refs" ]; then use_git "$source"
            else die "--source takes local, github, a wheel, a checkout or a git URL, not $source."; fi
            ;;
    esac
    [ "${version:-$found}" = "$found" ] || die "$origin is $found, not $version."
}

add_package() {
    # The download can take minutes, so a person at a terminal is shown its progress.
    [ -t 1 ] || set -- --quiet "$@"
    if have uv; then
        uv pip install --compile-bytecode --reinstall-package cryo-vault --python "$new/bin/python" "$@"
    else
        "$new/bin/python" -m pip install --disable-pip-version-check --no-user --compile "$@"
    fi
}

# A library's newest version may have no wheel for this system, so compiling comes last.
add_with_libraries() {
    # Paths are relative, because uv splits that of a constraints file at spaces.
    if [ -f "$origin" ]; then
        cd "${origin%/*}" || return
        package=./${origin##*/}$extra
        add_package --only-binary :all: "$package" && return
    else
        cd "$origin" || return
        package=.$extra
        set -- --only-binary :all: --no-binary cryo-vault
        add_package "$@" --constraint packaging/constraints.txt "$package" && return
        say "Trying again, without the pinned versions of the libraries..."
        add_package "$@" "$package" && return
    fi
    say "Trying again, compiling the libraries that have no wheel for this Python and system..."
    add_package "$package" && return
    say "If a library has no wheel, Python 3.13 may help: name it with --python. See docs/reference/tested.md." >&2
    return 1
}

build() {
    if have uv; then
        # uv may be unable to fetch a Python, as behind a firewall.
        uv venv --quiet --no-project --python "$python" "$new" ||
            { [ -n "${fallback:-}" ] && uv venv --quiet --no-project --python "$fallback" "$new"; } || return
    elif ! "$python" -m venv "$new" >&2; then
        die "$python cannot make an environment. On Debian and Ubuntu: apt install python3-venv"
    fi
    (add_with_libraries) || return
    # Python 3.11's setuptools would otherwise be loaded by every command.
    rm -f "$new"/lib/python*/site-packages/distutils-precedence.pth
    inside "$new" check
}

inside() {
    environment=$1
    shift
    "$environment/bin/python" -I -m cryo_daemon.machine.installer "$@"
}

clean_up() {
    rm -rf "$scratch"
    # From the moment that `current` leads to it, the new environment is the installation.
    if [ -n "$new" ] && [ "$(readlink "$envs/current")" != "${new##*/}" ]; then rm -rf "$new"; fi
    rmdir "$envs/installing" 2>/dev/null || true
    if rmdir "$envs" 2>/dev/null; then rmdir "$prefix" 2>/dev/null || true; fi
}

install() {
    stamp=$(cat "$envs/current/stamp" 2>/dev/null) || stamp=""
    case $stamp in *"[semantic]") extra="[semantic]" ;; esac
    find_python
    find_source
    if [ -z "$force" ] && [ "$stamp" = "$found $commit $extra" ] && "$prefix/bin/cryo" --version >/dev/null 2>&1; then
        say "Cryo Vault ${found#v} is already installed in $prefix."
        say "--force installs it again."
        return
    fi
    say "Installing Cryo Vault ${found#v} and its libraries, which can take a few minutes..."
    new=$(mktemp -d "$envs/XXXXXX")
    build || die "The installation failed${stamp:+, and the version that you had is untouched}."
    say "$found $commit $extra" >"$new/stamp"
    inside "$new" activate ${path_flag:+"$path_flag"}
}

uninstall() {
    if [ ! -d "$envs/current" ]; then
        [ ! -f "$prefix/.version" ] || die "$prefix holds Cryo Vault 0.2. Use its own installer, or install this version over it first."
        say "Cryo Vault is not installed in $prefix."
        return
    fi
    suitable "$envs/current/bin/python" || die "The Python of this installation is gone. Install again, then uninstall."
    inside "$envs/current" uninstall
    rm -rf "$envs"
    rmdir "$prefix" 2>/dev/null || true
    say "Cryo Vault is uninstalled. Your archive is untouched."
}

main() {
    parse "$@"
    case $(uname -s) in MINGW* | MSYS* | CYGWIN*) die "On Windows, run install.ps1 in PowerShell." ;; esac
    unset PYTHONHOME PYTHONPATH VIRTUAL_ENV
    mkdir -p "$prefix/cryo-envs" || die "Cannot create $prefix."
    prefix=$(CDPATH='' cd -- "$prefix" && pwd)
    envs=$prefix/cryo-envs new=""
    mkdir "$envs/installing" 2>/dev/null || die "Another installer is running. If it is not, remove the folder $envs/installing."
    scratch=$(mktemp -d)
    trap clean_up EXIT
    trap 'exit 130' INT TERM HUP
    if [ -n "$removing" ]; then uninstall; else install; fi
}

# When this is piped, standard input is the script itself.
main "$@" </dev/null
