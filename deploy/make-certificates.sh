#!/bin/sh
# Make a certificate authority for one cluster, and FOLDER/ROLE/{ca.crt,tls.crt,tls.key} for each role.
# The authority's key is thrown away. To renew, or after a leak, make a new folder and restart everything with it.
set -eu
folder=${1:?usage: make-certificates.sh FOLDER [DAYS]}
days=${2:-730}

# FOLDER keeps others out. What is in it is readable, so that a container's user can read the role mounted for it.
mkdir -m 700 -- "$folder"
cd -- "$folder"
umask 022
trap 'rm -f ca.key ca.crt' EXIT

certificate() {
    name=$1
    shift
    said=$(openssl req -x509 -config /dev/null -newkey ec -pkeyopt ec_paramgen_curve:P-256 -noenc \
        -days "$days" -subj "/CN=regionmatch $name" "$@" 2>&1) || { echo "$said" >&2; exit 1; }
}

certificate authority -keyout ca.key -out ca.crt \
    -addext basicConstraints=critical,CA:TRUE -addext keyUsage=critical,keyCertSign
for role in scheduler worker client; do
    mkdir "$role"
    certificate "$role" -CA ca.crt -CAkey ca.key -keyout "$role/tls.key" -out "$role/tls.crt" \
        -addext basicConstraints=critical,CA:FALSE -addext extendedKeyUsage=serverAuth,clientAuth
    cp ca.crt "$role"
    chmod 644 "$role/tls.key"
done
