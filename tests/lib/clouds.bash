# Azure's Blob Storage, as Azurite serves it; and Google's Cloud Storage, as MinIO does behind gcs_front.py.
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
	export AZURE_POD_IDENTITY_AUTHORITY_HOST=$SERVER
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
	curl -q -sSk --noproxy '*' --fail-with-body -X "$1" "${@:3}" "${url/\/\?/?}$separator$(azure_sas rwdlac)"
}

# The names of the container's blobs. A failure is printed too, lest it pass for an empty listing.
blobs() {
	local listing

	listing=$(blob GET '?restype=container&comp=list') || echo 'cannot list'
	grep -oP '<Name>\K[^<]*' <<<"$listing" || true
}

start_gcs() {
	local port

	port=$(free_port)
	launch "$PYTHON" -IS "$SUITE/lib/gcs_front.py" "$port" "$MINIO"
	await curl -q "http://127.0.0.1:$port/"
	echo "GCS=http://127.0.0.1:$port"
}

# use_gcs [public]
use_gcs() {
	need minio curl
	shared_server minio
	shared_server gcs
	BUCKET=${1:-}$(fresh_name)
	behind_gcs s3 PUT '' >/dev/null
	behind_gcs s3 PUT '?policy' --data '{"Version": "2012-10-17", "Statement": [{"Effect": "Allow",
		"Principal": "*", "Action": ["s3:*"], "Resource": ["arn:aws:s3:::'"$BUCKET"'*"]}]}'
	SERVER=$GCS
	export STORAGE_EMULATOR_HOST=$GCS CLOUDSDK_AUTH_ACCESS_TOKEN=ya29.write-0123456789
	export CACHEPIPE_STORE=gs://$BUCKET/cache GCE_METADATA_HOST=${GCS#http://}
}

# behind_gcs HELPER...: runs one of S3's helpers on the bucket in MinIO itself.
behind_gcs() {
	SERVER=$MINIO AWS_REGION=$S3_REGION AWS_ACCESS_KEY_ID=$S3_KEY AWS_SECRET_ACCESS_KEY=$S3_SECRET "$@"
}

# A mock of an identity service, at $IDENTITY. The forms that it is sent go to the file "forms".
use_identity() {
	relay_start
	IDENTITY=$RELAY
	relay_rule method=POST "keep-body=$PWD/forms"
}

# grants TOKEN LIFE [CONDITION...]: has the mock give the token, to last so many seconds.
grants() {
	relay_rule "${@:3}" status=200 "body={\"access_token\": \"$1\", \"expires_in\": $2}"
}

# form_field NAME: its decoded value in the first form that has it.
form_field() {
	local value

	value=$(grep -oP "(^|&)$1=\\K[^&]*" forms | head -n 1)
	printf '%b' "${value//%/\\x}"
}

# keeps_secrets SECRET...: a save and a restore of "tree" work, and show none of these however much they tell.
keeps_secrets() {
	local secret

	run -0 cachepipe save -v --json --overwrite --trace save.trace key tree
	# shellcheck disable=SC2154 # bats sets $output.
	echo "$output" >told
	run -0 cachepipe restore -v --json --fail-on-miss --trace restore.trace -C "$(fresh)" key
	same_tree tree out/tree
	for secret; do
		lacks "$output$(cat told save.trace restore.trace)" "$secret"
	done
}
