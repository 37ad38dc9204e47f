#!/usr/bin/env bash
# image.sh GATE LAYOUT: runs the example maker on the image that `need_image` makes, fetched from a
# real registry, on this machine and on a made-up one. Then tries an image with musl. It needs root
# in contained.sh.
set -euo pipefail
gate=$1
layout=$2
maker=$(dirname "$(realpath "$0")")/maker
work=$(mktemp -d)
cd "$work"
export HOME=$work/home XDG_CACHE_HOME=$work/cache SSL_CERT_FILE=$work/trusted.pem
registry=127.0.0.1:5443
mkdir "$HOME"

openssl req -x509 -newkey ed25519 -nodes -subj /CN=registry.test -keyout key.pem -out trusted.pem \
    -addext subjectAltName=IP:127.0.0.1 -addext basicConstraints=CA:FALSE 2>/dev/null
perl -e 'print "maker:", crypt("made-up", q($2b$04$).("a" x 21)."e"), "\n"' >users
cat >registry.yml <<END
version: 0.1
storage: {filesystem: {rootdirectory: $work/registry}}
http: {addr: "$registry", tls: {certificate: trusted.pem, key: key.pem}}
auth: {htpasswd: {realm: registry, path: users}}
END
docker-registry serve registry.yml &>registry.log &
trap 'kill $!' EXIT
curl --silent --retry 30 --retry-delay 1 --retry-connrefused --cacert trusted.pem "https://$registry/v2/" >/dev/null
skopeo login --authfile "$HOME/.docker/config.json" --username maker --password made-up "$registry" >/dev/null

# push SOURCE TAG [FLAG...] prints the line of config.
push() {
    skopeo --tmpdir "$work" copy --quiet --authfile "$HOME/.docker/config.json" "${@:3}" "$1" "docker://$registry/$2"
    "$gate" image pin "$registry/$2"
}

echo "== the maker, on Debian with Go" >&2
cp -r "$maker" project
{ push "oci:$layout:go" ci/go:v1 --format=v2s2 --dest-compress-level=1 && cat "$maker/gate.toml"; } >project/gate.toml
git init --quiet project
"$gate" -C project --json "$work/here.json"
"$gate" -C project isolation example.com/maker

echo "== the same, as an ordinary user on a host with only busybox and git" >&2
mkdir -p host/{bin,etc,proc,sys,dev,tmp,old,home/else}
cp /bin/busybox host/bin
for name in sh env; do ln -s busybox host/bin/$name; done
for file in /usr/bin/git $(ldd /usr/bin/git "$gate" 2>/dev/null | grep -oP '\s\K/\S+'); do
    cp --parents "$file" host
done
cp -r "$gate" project trusted.pem "$HOME/.docker" host/home/else
chown -R 4321:4321 host/home/else
chmod 1777 host/tmp
echo 'else:x:4321:4321::/home/else:/bin/sh' >host/etc/passwd
# shellcheck disable=SC2016 # The inner shell expands it.
unshare --mount bash -ec '
    mount --bind host host
    for folder in proc sys dev; do mount --rbind /$folder host/$folder; done
    cd host
    pivot_root . old
    exec /bin/busybox sh -ec "/bin/busybox umount -l /old; exec /bin/busybox start-stop-daemon -S -c 4321:4321 -x /bin/env -- \
        -i HOME=/home/else SSL_CERT_FILE=/home/else/trusted.pem PATH=/usr/bin:/bin \
        /home/else/gate -C /home/else/project --json /tmp/there.json"'
python3 - here.json host/tmp/there.json <<'END'
import json, re, sys

def without_times(text):
    times = ("seconds", "cached")
    report = json.loads(text, object_hook=lambda it: {key: it[key] for key in it if key not in times})
    return re.sub(r"\(\d+\.\d+s\)", "", json.dumps(report, indent=1)).splitlines()

here, there = (without_times(open(name).read()) for name in sys.argv[1:])
assert '"status": "pass"' in "".join(here) and '"go": ' in "".join(here)
assert here == there, [pair for pair in zip(here, there) if pair[0] != pair[1]][:5]
END

echo "== a fake, called from a program on musl" >&2
mkdir -p musl/{bin,lib} small
cp /bin/busybox musl/bin
ln -s busybox musl/bin/sh
cp /lib/ld-musl-*.so.1 musl/lib
musl-gcc -xc -o musl/bin/caller - <<<'#include <stdlib.h>
int main(void) { return system("gh auth status") != 0; }'
tar -cf musl.tar -C musl .
{
    push tarball:musl.tar ci/musl:v1 --dest-compress-format=zstd
    echo 'fake = [{ program = "gh", replies = [{ stdout = "faked" }] }]'
} >small/gate.toml
[[ $("$gate" -C small exec -- caller) == faked ]]
echo "== the image's checks passed" >&2
