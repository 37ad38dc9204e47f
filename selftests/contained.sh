#!/usr/bin/env bash
# Runs a command in an outer sandbox that shares no code with the gate, so that a bug in one of the
# gate's guards can't reach or harm anything: no link out, only its own processes, a read-only
# system and HOME, private /tmp and /run, and no real cloud CLI.
#
# Writable: this repository, and the folders in CONTAINED_WRITABLE (separated by colons).
set -euo pipefail
repo=$(cd "$(dirname "$0")/.." && pwd -P)

[[ -z ${GATE_CONTAINED:-} ]] || exec "$@"
if [[ ${1:-} != --inside ]]; then
    mkdir -p "$repo/.tools"
    as_self=()
    [[ $EUID == 0 ]] || as_self=(--map-current-user --keep-caps)
    exec unshare "${as_self[@]}" --net --mount --ipc --pid --fork --kill-child --mount-proc \
        "$repo/selftests/contained.sh" --inside "$@"
fi
shift

# mount(8) refuses to work for anyone but uid 0, even with the capabilities.
mount_at() {
    python3 -I -c '
import ctypes, os, sys
source, target, kind, flags = sys.argv[1:]
flags = int(flags, 0)
if flags & 0x20:  # a remount must keep nosuid, nodev and noexec
    flags |= os.statvfs(target).f_flag & 0xE
libc = ctypes.CDLL(None, use_errno=True)
if libc.mount(os.fsencode(source), os.fsencode(target), kind.encode(), ctypes.c_ulong(flags), None):
    sys.exit(f"contained.sh: mount {target}: {os.strerror(ctypes.get_errno())}")' "$@"
}
bind() { mount_at "$1" "$2" none 0x5000; }
read_only() { mount_at none "$1" none 0x1021; }

operator_path=$PATH
PATH=/usr/bin:/usr/sbin:/bin:/sbin:$PATH
ip link set lo up

IFS=: read -ra writable <<<"$repo:$(realpath "$repo/.tools")${CONTAINED_WRITABLE:+:$CONTAINED_WRITABLE}"
held=()
for folder in "${writable[@]}"; do
    exec {fd}<"$folder"
    held+=("$fd")
done
[[ $HOME == / || ! -d $HOME ]] || bind "$HOME" "$HOME"
for folder in /tmp /var/tmp /run /dev/shm; do
    [[ ! -d $folder ]] || mount_at tmpfs "$folder" tmpfs 0
done
for index in "${!writable[@]}"; do
    fd=${held[index]}
    mkdir -p "${writable[index]}"
    bind "/proc/$$/fd/$fd" "${writable[index]}"
    exec {fd}<&-
done
# Under this name it is outside the checkout, where the gate will keep a cache.
mkdir /run/tools
bind "$repo/.tools" /run/tools
[[ ! -d $HOME ]] || read_only "$HOME"
read_only /

printf '#!/bin/sh\necho "contained.sh hides this program" >&2\nexit 99\n' >/run/hidden-cli
chmod 755 /run/hidden-cli
shopt -s nullglob
IFS=: read -ra folders <<<"$operator_path:/usr/bin:/usr/local/bin:/opt/homebrew/bin:$HOME/.local/bin"
folders+=("$HOME"/.pyenv/versions/*/bin)
for name in aws gh glab gcloud gsutil bq az eksctl doctl hcloud oci flyctl vercel wrangler railway \
    kubectl helm terraform docker claude; do
    for folder in "${folders[@]}"; do
        program=$folder/$name
        # A link to a multi-call binary, or to the gate's own tripwire, has another name.
        if [[ -f $program && ! $program -ef /run/hidden-cli && $(realpath "$program") == */"$name"* ]]; then
            bind /run/hidden-cli "$program"
        fi
    done
done

cd "$PWD"
unset SSH_AUTH_SOCK DBUS_SESSION_BUS_ADDRESS DOCKER_HOST XDG_RUNTIME_DIR TMPDIR "${!AWS_@}"
export GATE_CONTAINED=1 XDG_CACHE_HOME=/tmp/cache GOCACHE=/run/tools/go-build
drop=()
[[ $EUID == 0 ]] || drop=(setpriv --ambient-caps=-all --inh-caps=-all)
# Not exec: this shell stays as pid 1 and reaps orphans.
"${drop[@]}" env PATH="$operator_path" "$@"
exit
