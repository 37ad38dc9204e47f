# shellcheck shell=bash
# Finds or installs what check.sh needs. Programs go into .tools; system packages are installed only
# in CI. Where neither can be done, it prints the one command that would, and exits 3.

tools=$PWD/.tools
mkdir -p "$tools/bin"
export PATH=$tools/python/bin:$PATH:$tools/bin

fail() {
    echo "check.sh: $1" >&2
    exit "${2:-1}"
}

# need_conda PREFIX CONDA_PACKAGE[=VERSION]
need_conda() {
    ! compgen -G "$1/conda-meta/${2%%=*}-[0-9]*.json" >/dev/null || return 0
    command -v micromamba >/dev/null || fail "$2 is missing; run: conda create -y -p $1 -c conda-forge $2" 3
    micromamba create --quiet --yes --root-prefix "$tools/mamba" --prefix "$1" --channel conda-forge "$2" >&2
}

# need PROGRAM CONDA_PACKAGE
need() {
    local prefix=$tools/conda/$2
    ! command -v "$1" >/dev/null || return 0
    need_conda "$prefix" "$2"
    ln -sf "$prefix/bin/$1" "$tools/bin/$1"
}

# need_system PROGRAM:DEBIAN_PACKAGE...
need_system() {
    local pair packages=() sudo=()
    for pair in "$@"; do
        PATH=$PATH:/usr/sbin:/sbin command -v "${pair%%:*}" >/dev/null || packages+=("${pair#*:}")
    done
    [[ ${#packages[@]} != 0 ]] || return 0
    [[ ${CI:-} == true ]] || fail "some programs are missing; run: sudo apt-get install ${packages[*]}" 3
    [[ $EUID == 0 ]] || sudo=(sudo)
    "${sudo[@]}" apt-get update -qq
    "${sudo[@]}" env DEBIAN_FRONTEND=noninteractive apt-get install -qq -y "${packages[@]}" >/dev/null
}

need_sandbox_tools() {
    need_system unshare:util-linux ip:iproute2 /usr/bin/python3:python3 gcc:build-essential
}

need_go() {
    need go go-nocgo
    need gofmt go-nocgo
}

need_python() {
    local installed=$tools/python/requirements.txt
    ! cmp -s selftests/requirements.txt "$installed" || return 0
    need_system python3:python3
    if ! "$tools/python/bin/pip" --version &>/dev/null; then
        rm -rf "$tools/python"
        hash -r
        python3 -m venv "$tools/python" ||
            fail "Python can't make a virtual environment; run: sudo apt-get install python3-venv" 3
    fi
    "$tools/python/bin/pip" install --quiet --disable-pip-version-check --requirement selftests/requirements.txt
    cp selftests/requirements.txt "$installed"
    hash -r
}

# They stay off PATH, where contained.sh would hide the AWS CLI.
need_services() {
    local package
    for package in postgresql redis-server moto awscli; do
        need_conda "$tools/conda/$package" $package
    done
}

need_debuggers() {
    need dlv delve
    need_system gdb:gdb gdbserver:gdbserver
}

need_linters() {
    need_python
    need shellcheck shellcheck
    need actionlint actionlint
}

# Unpacks Debian 12's kernel into .tools/kernel. It is not installed.
need_kernel() {
    local package
    need_system qemu-system-x86_64:qemu-system-x86 busybox:busybox-static modprobe:kmod mkfs.ext4:e2fsprogs
    [[ ! -d $tools/kernel ]] || return 0
    [[ ${CI:-} != true || $EUID != 0 ]] || apt-get update -qq
    package=$(apt-cache depends linux-image-amd64 | grep -om1 'linux-image-6\.1\.[0-9.-]*-amd64') ||
        fail "apt has no Linux 6.1; run this on Debian 12 for x86_64, as in the container rust:1-bookworm" 3
    rm -rf "$tools/kernel.new"
    mkdir "$tools/kernel.new"
    (
        cd "$tools/kernel.new" || exit
        apt-get download -qq -o APT::Sandbox::User="$(id -un)" "$package"
        dpkg-deb --extract ./*.deb .
        rm ./*.deb
        PATH=$PATH:/usr/sbin:/sbin depmod --basedir . "${package#linux-image-}"
    )
    mv "$tools/kernel.new" "$tools/kernel"
}

# Makes .tools/image, an OCI layout with a small Debian, git and this machine's Go. It takes root.
need_image() {
    local draft=$tools/image.new
    need_sandbox_tools
    need_go
    need_system debootstrap:debootstrap skopeo:skopeo
    [[ ! -d $tools/image ]] || return 0
    [[ $EUID == 0 ]] || fail "debootstrap needs root; run this once with sudo" 3
    rm -rf "$draft"
    mkdir "$draft"
    # shellcheck disable=SC2016 # apt expands these.
    unshare --mount --pid --fork debootstrap --variant=minbase --include=git bookworm "$draft/debian" \
        "$(apt-get indextargets --format '$(REPO_URI)' 'Codename: bookworm' | head -1)" >/dev/null
    ln -s ../go/bin/go "$draft/debian/usr/local/bin/go"
    tar -cf "$draft/debian.tar" -C "$draft/debian" --exclude=./var/cache/apt --exclude=./var/lib/apt .
    tar -chf "$draft/go.tar" -C "$(go env GOROOT)" --transform='s,^\.,usr/local/go,' .
    skopeo copy --quiet --dest-oci-accept-uncompressed-layers \
        "tarball:$draft/debian.tar:$draft/go.tar" "oci:$draft/layout:go"
    mv "$draft/layout" "$tools/image"
    rm -rf "$draft"
}
