#!/bin/sh
# Makes the certificates that the TLS tests use, each as NAME.crt and NAME.key in DIR.
#
#   ca              signs the rest, unless stated; ca.crl revokes "revoked", and stale.crl has expired
#   server, rsa     for localhost, 127.0.0.1 and ::1, with a P-256 and an RSA key
#   chained         likewise, from "intermediate", whose certificate follows it in the file
#   expired         likewise, valid in 2020 only
#   not_yet_valid   likewise, valid from 2098
#   stranger        likewise, from "other_ca"
#   wrong_name      for elsewhere.example
#   client, revoked named sensor-1 and sensor-2
#   dns_client      has no common name, but the DNS name sensor-3.example
#   nameless        has neither
#
# keys.psk has pre-shared keys for sensor-4 and sensor-5.
set -eu

[ $# -eq 1 ] || { echo "usage: $0 DIR" >&2; exit 2; }
mkdir -p "$1"
cd "$1"
umask 077

cat > openssl.cnf <<'END'
[ca]
default_ca = test
[test]
database = index.txt
new_certs_dir = issued
rand_serial = yes
default_md = sha256
unique_subject = no
policy = policy
[policy]
organizationName = optional
commonName = optional
[req]
distinguished_name = policy
[authority]
basicConstraints = critical, CA:true
keyUsage = critical, keyCertSign, cRLSign
[local]
subjectAltName = DNS:localhost, IP:127.0.0.1, IP:::1
[elsewhere]
subjectAltName = DNS:elsewhere.example
[client]
extendedKeyUsage = clientAuth
[dns_client]
subjectAltName = DNS:sensor-3.example
END
mkdir -p issued
: > index.txt

quietly() {
    "$@" 2> errors.txt || { cat errors.txt >&2; exit 1; }
}

# issue NAME SUBJECT EXTENSIONS SIGNER [FIRST_YEAR LAST_YEAR]
issue() {
    algorithm=EC option=ec_paramgen_curve:P-256 signer="-cert=$4.crt"
    [ "$1" != rsa ] || algorithm=RSA option=rsa_keygen_bits:2048
    [ "$1" != "$4" ] || signer=-selfsign
    quietly openssl genpkey -algorithm $algorithm -pkeyopt $option -out "$1.key"
    quietly openssl req -new -config openssl.cnf -key "$1.key" -subj "$2" -out request.csr
    quietly openssl ca -batch -notext -config openssl.cnf "$signer" -keyfile "$4.key" \
        -extensions "$3" -startdate "${5:-2020}0101000000Z" -enddate "${6:-2099}1231000000Z" \
        -in request.csr -out "$1.crt"
}

as_ca() {
    quietly openssl ca -config openssl.cnf -cert ca.crt -keyfile ca.key "$@"
}

issue ca "/CN=Test CA" authority ca
issue other_ca "/CN=Other CA" authority other_ca
issue intermediate "/CN=Intermediate CA" authority ca
issue server /CN=localhost local ca
issue rsa /CN=localhost local ca
issue chained /CN=localhost local intermediate
cat intermediate.crt >> chained.crt
issue expired /CN=localhost local ca 2020 2020
issue not_yet_valid /CN=localhost local ca 2098 2099
issue stranger /CN=localhost local other_ca
issue wrong_name /CN=elsewhere.example elsewhere ca
issue client /CN=sensor-1 client ca
issue revoked /CN=sensor-2 local ca
issue dns_client /O=Test dns_client ca
issue nameless /O=Test client ca

as_ca -revoke revoked.crt
as_ca -gencrl -crl_lastupdate 20200101000000Z -crl_nextupdate 20991231000000Z -out ca.crl
as_ca -gencrl -crl_lastupdate 20200101000000Z -crl_nextupdate 20201231000000Z -out stale.crl
printf 'sensor-4:%s\nsensor-5:%s\n' "$(openssl rand -hex 16)" "$(openssl rand -hex 32)" > keys.psk
rm -r issued index.txt* request.csr errors.txt openssl.cnf
