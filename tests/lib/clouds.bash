# Azure's Blob Storage, as Azurite serves it.
# shellcheck disable=SC2034 # The variables are for the tests.

AZURE_ACCOUNT=tester
AZURE_KEY=c2VzYW1lIHNlc2FtZSBzZXNhbWUgc2VzYW1lIHNlc2FtZSE=

# launch_azurite SCHEME [OPTION...]
launch_azurite() {
	local port

	port=$(free_port)
	AZURITE_ACCOUNTS=$AZURE_ACCOUNT:$AZURE_KEY launch azurite-blob --blobHost 127.0.0.1 --blobPort "$port" \
		--location . --silent --disableTelemetry --skipApiVersionCheck "${@:2}"
	await curl -qk "$1://127.0.0.1:$port/"
	echo "AZURITE=$1://127.0.0.1:$port"
}

start_azurite() {
	launch_azurite http
}

# Azurite takes bearer tokens only over TLS.
start_azurite_tls() {
	make_certificates 2>openssl.log
	launch_azurite https --oauth basic --cert server.pem --key server.key
}

# use_azurite [tls]
use_azurite() {
	need azurite-blob curl openssl jq
	shared_server "azurite${1:+_$1}"
	SERVER=$AZURITE
	CA_FILE=$SUITE/azurite_tls/ca.pem
	CONTAINER=$(fresh_name)
	blob PUT '?restype=container' --data '' >/dev/null
	export AZURE_STORAGE_ACCOUNT=$AZURE_ACCOUNT AZURE_STORAGE_KEY=$AZURE_KEY
	export AZURE_STORAGE_SERVICE_ENDPOINT=$SERVER/$AZURE_ACCOUNT CACHEPIPE_STORE=az://$CONTAINER/cache
}

# azure_sas [PERMISSIONS [EXPIRY]]: the query of a shared access signature for the whole account.
azure_sas() {
	local permissions=${1:-rwdlac} expiry=${2:-2099-01-01} version=2021-08-06 key signature

	key=$(base64 -d <<<"$AZURE_KEY")
	signature=$(printf '%s\n' "$AZURE_ACCOUNT" "$permissions" b sco '' "$expiry" '' '' "$version" '' |
		openssl dgst -sha256 -hmac "$key" -binary | base64)
	signature=${signature//+/%2B}
	signature=${signature//\//%2F}
	echo "sv=$version&ss=b&srt=sco&sp=$permissions&se=$expiry&sig=${signature//=/%3D}"
}

# blob METHOD NAME[?QUERY] [CURL-OPTION...]: a request to the test's container, past any relay.
blob() {
	local url=$SERVER/$AZURE_ACCOUNT/$CONTAINER/$2 separator='?'

	[[ $url != *\?* ]] || separator='&'
	curl -q -sSk --noproxy '*' --fail-with-body -X "$1" "${@:3}" "${url/\/\?/?}$separator$(azure_sas)"
}

# The names of the container's blobs. A failure is printed too, lest it pass for an empty listing.
blobs() {
	local listing

	listing=$(blob GET '?restype=container&comp=list') || echo 'cannot list'
	grep -oP '<Name>\K[^<]*' <<<"$listing" || true
}
