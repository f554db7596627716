# The credentials of gs://, each from a mock on loopback. clouds.bats has what az:// promises too.
# shellcheck disable=SC2030,SC2031 # Each test exports its own variables.

load ../lib/harness
load ../lib/stores

TOKEN=ya29.write-granted
STORAGE_SCOPE=https://www.googleapis.com/auth/devstorage.read_write

setup_file() {
	openssl genpkey -quiet -algorithm rsa -out "$BATS_FILE_TMPDIR/key.pem"
}

setup() {
	harness_setup
	need jq
	use_gcs
	unset CLOUDSDK_AUTH_ACCESS_TOKEN
	use_identity
	export GCE_METADATA_HOST=${IDENTITY#http://}
	mkdir tree
	echo content >tree/file
}

# use_file JQ-OBJECT: in it, $identity is the mock and $pem a private key.
use_file() {
	jq -n --arg identity "$IDENTITY" --rawfile pem "$BATS_FILE_TMPDIR/key.pem" "$1" >credentials.json
	export GOOGLE_APPLICATION_CREDENTIALS=$PWD/credentials.json
}

# shellcheck disable=SC2016 # These are jq's variables.
SERVICE_ACCOUNT='{type: "service_account", client_email: "ci@example.test", private_key_id: "k1", private_key: $pem,
	token_uri: "\($identity)/token"}' \
	USER_LOGIN='{type: "authorized_user", client_id: "id", client_secret: "client-secret", refresh_token: "1//refresh",
	token_uri: "\($identity)/token"}' \
	EXTERNAL='{type: "external_account", audience: "//iam/pool", subject_token_type: "urn:jwt",
	token_url: "\($identity)/exchange", credential_source: {file: "subject"}}' \
	IMPERSONATION='{service_account_impersonation_url: "\($identity)/ci:generateAccessToken"}'

decode_part() {
	cut -d . -f "$1" <<<"$2" | tr -- -_ +/ | sed 's/$/==/' | base64 -d 2>/dev/null || true
}

@test "a service account signs an assertion that OpenSSL accepts" {
	use_file "$SERVICE_ACCOUNT"
	grants "$TOKEN" 3599 path=^/token$ 'if-header=x-www-form-urlencoded'
	keeps_secrets "$TOKEN" eyJ
	equal "$(relay_count)" 2
	: >forms
	cachepipe ls
	equal "$(form_field grant_type)" urn:ietf:params:oauth:grant-type:jwt-bearer
	assertion=$(form_field assertion)
	[[ $assertion =~ ^[A-Za-z0-9_.-]+$ ]]
	decode_part 1 "$assertion" | jq -e '. == {alg: "RS256", typ: "JWT", kid: "k1"}'
	decode_part 2 "$assertion" | jq -e --arg aud "$IDENTITY/token" --arg scope "$STORAGE_SCOPE" '
		.iss == "ci@example.test" and .aud == $aud and .scope == $scope and .iat <= now and .exp > now + 3000 and
		.exp - .iat <= 3600'
	decode_part 3 "$assertion" >signature
	printf %s "${assertion%.*}" | openssl dgst -sha256 -prverify "$BATS_FILE_TMPDIR/key.pem" -signature signature
}

@test "a key file works as Windows saves it, and as the variable's own value" {
	use_file "$SERVICE_ACCOUNT"
	grants "$TOKEN" 3599
	GOOGLE_APPLICATION_CREDENTIALS=$(<credentials.json) keeps_secrets PRIVATE
	sed -i '1s/^/\xef\xbb\xbf/; s/$/\r/' credentials.json
	keeps_secrets PRIVATE
}

# unusable WORDS: the credentials are refused so, with nothing of the key in the message.
unusable() {
	run -1 cachepipe restore key
	contains "$output" "$1"
	lacks "$output" "$(sed -n 2p "$BATS_FILE_TMPDIR/key.pem" | cut -c 40-)"
}

@test "a file that cannot be used is named, with what it lacks" {
	use_file "$SERVICE_ACCOUNT | del(.client_email)"
	unusable "GOOGLE_APPLICATION_CREDENTIALS: $PWD/credentials.json: it has no \"client_email\""
	use_file "$SERVICE_ACCOUNT"' | .private_key |= gsub("\n"; "\\n")'
	unusable 'escaped twice'
	GOOGLE_APPLICATION_CREDENTIALS=$(base64 -w 0 credentials.json) unusable 'looks like its content'
	sed '2s/,$/,,/' credentials.json >broken.json
	GOOGLE_APPLICATION_CREDENTIALS=broken.json unusable 'broken.json: it is not a JSON object: there is a mistake on line 2'
	iconv -t utf-16 credentials.json >wide.json
	GOOGLE_APPLICATION_CREDENTIALS=wide.json unusable UTF-16
	GOOGLE_APPLICATION_CREDENTIALS=absent.json unusable 'absent.json: No such file'
	use_file '{type: "gdch_service_account"}'
	unusable 'gdch_service_account, is not supported'
	use_file "$EXTERNAL"' | .credential_source = {executable: {command: "touch ran"}}'
	unusable 'only a file or a URL'
	equal "$(relay_count)" 0
}

@test "gcloud's login is refreshed, and may act as a service account" {
	use_file "$USER_LOGIN"
	unset GOOGLE_APPLICATION_CREDENTIALS
	install -D credentials.json "$HOME/.config/gcloud/application_default_credentials.json"
	grants "$TOKEN" 3599 nth=1-2
	keeps_secrets "$TOKEN" 1//refresh client-secret
	equal "$(form_field grant_type) $(form_field client_id) $(form_field client_secret)" 'refresh_token id client-secret'
	contains "$(form_field refresh_token)" 1//refresh

	use_file "$IMPERSONATION + {type: \"impersonated_service_account\", delegates: [\"d\"], source_credentials: $USER_LOGIN}"
	unset GOOGLE_APPLICATION_CREDENTIALS
	install -D credentials.json elsewhere/application_default_credentials.json
	grants ya29.user 3599 path=^/token$
	relay_rule 'if-header=^Authorization: Bearer ya29.user$' status=200 "body={\"accessToken\": \"$TOKEN\"}"
	CLOUDSDK_CONFIG=elsewhere keeps_secrets "$TOKEN" ya29.user
	contains "$(<forms)" '"delegates":["d"]'
}

@test "a federated token is read from a file, and exchanged" {
	use_file "$EXTERNAL"
	echo subject.to+ken >subject
	grants "$TOKEN" 3599 path=^/exchange$
	keeps_secrets "$TOKEN" subject.to
	: >forms
	cachepipe ls
	equal "$(form_field grant_type)" urn:ietf:params:oauth:grant-type:token-exchange
	equal "$(form_field requested_token_type)" urn:ietf:params:oauth:token-type:access_token
	equal "$(form_field audience) $(form_field subject_token_type)" '//iam/pool urn:jwt'
	equal "$(form_field subject_token) $(form_field scope)" "subject.to+ken $STORAGE_SCOPE"
}

# shellcheck disable=SC2016
@test "a federated token is fetched from the CI system, exchanged, and traded for a service account's" {
	use_file "$EXTERNAL + $IMPERSONATION"' + {credential_source: {url: "\($identity)/oidc?audience=a",
		headers: {Authorization: "Bearer request-token"}, format: {type: "json", subject_token_field_name: "value"}}}'
	relay_rule method=GET path=^/oidc.audience=a$ 'if-header=^Authorization: Bearer request-token$' status=200 \
		'body={"count": 1, "value": "subject.token"}'
	grants ya29.federated 3599 path=^/exchange$
	relay_rule path=generateAccessToken nth=3 status=403 \
		'body={"error": {"code": 403, "message": "Permission denied.", "status": "PERMISSION_DENIED"}}'
	relay_rule path=generateAccessToken 'if-header=^Authorization: Bearer ya29.federated$' status=200 \
		"body={\"accessToken\": \"$TOKEN\", \"expireTime\": \"2099-01-01T00:00:00Z\"}"
	keeps_secrets "$TOKEN" ya29.federated subject.token request-token
	equal "$(form_field scope)" https://www.googleapis.com/auth/cloud-platform
	contains "$(form_field subject_token)" subject.token
	contains "$(<forms)" "{\"scope\":[\"$STORAGE_SCOPE\"]"
	run -1 cachepipe restore key
	contains "$output" 'HTTP 403 PERMISSION_DENIED: Permission denied.'
}

# shellcheck disable=SC2016
@test "the metadata server is asked, even if it is slow, unless that is turned off" {
	relay_rule nth=1 delay=1.2
	grants "$TOKEN" 3599 'if-header=^Metadata-Flavor: Google$' \
		path=^/computeMetadata/v1/instance/service-accounts/default/token$
	run -1 cachepipe restore key
	for place in 'found no Google credentials' GOOGLE_APPLICATION_CREDENTIALS "$HOME/.config/gcloud" \
		'CACHEPIPE_NO_METADATA turns the metadata server off'; do
		contains "$output" "$place"
	done
	use_file "$EXTERNAL"' + {credential_source: {url: "\($identity)/token", headers: {Metadata: "True"}}}'
	run -1 cachepipe restore key
	contains "$output" 'CACHEPIPE_NO_METADATA turns the metadata service off'
	equal "$(relay_count)" 0
	unset GOOGLE_APPLICATION_CREDENTIALS
	CACHEPIPE_NO_METADATA=false keeps_secrets "$TOKEN"
	equal "$(relay_count)" 2
}

@test "a token is renewed before it expires" {
	use_file "$USER_LOGIN"
	grants ya29.write-first 2 nth=1
	grants ya29.write-second 3599
	use_relay
	relay_rule nth=1 delay=1.1
	cachepipe save key tree
	equal "$(relay_count write-first)" 1
	relay_saw '^PUT.*write-second'
}

@test "a token that is withdrawn in mid-transfer is renewed once, however many parts meet that" {
	use_file "$USER_LOGIN"
	grants ya29.write-first 3599 nth=1
	grants ya29.write-second 3599
	asked=$RELAY_DIR/requests
	use_relay
	relay_rule path=partNumber if-header=write-first status=401
	random_file tree/noise 11M
	cachepipe save --part-size 5M key tree
	equal "$(wc -l <"$asked")" 2
	restores
}

@test "a refusal says what is wrong with the token, and never repeats it" {
	export CLOUDSDK_AUTH_ACCESS_TOKEN=ya29.read-hush-hush
	run -1 cachepipe save key tree
	contains "$output" 'the identity from CLOUDSDK_AUTH_ACCESS_TOKEN needs the role Storage Object User'
	use_relay
	relay_rule status=401 'body=<Error><Code>Bad</Code><Message>What is ya29.read-hush-hush</Message></Error>'
	run -1 cachepipe restore -v --json --trace trace key
	contains "$output" 'the token from CLOUDSDK_AUTH_ACCESS_TOKEN has expired'
	lacks "$output$(<trace)" hush
	equal "$(relay_count)" 1
}

# libcurl takes any name below localhost for this machine, and cachepipe for another.
@test "no token and no proof goes to another machine in the clear" {
	use_file "$USER_LOGIN | .token_uri |= sub(\"127.0.0.1\"; \"far.localhost\")"
	run -1 cachepipe restore key
	contains "$output" 'in plain HTTP only to this machine, and not to far.localhost'
	equal "$(relay_count)" 0

	export CLOUDSDK_AUTH_ACCESS_TOKEN=$TOKEN
	far=${IDENTITY/127.0.0.1/far.localhost}
	STORAGE_EMULATOR_HOST='' CLOUDSDK_API_ENDPOINT_OVERRIDES_STORAGE=$far/storage/v1/ run -1 cachepipe restore key
	contains "$output" 'in plain HTTP only to this machine'
	equal "$(relay_count)" 0
	STORAGE_EMULATOR_HOST=${far#http://}/storage/v1/ cachepipe restore key
	equal "$(relay_count "^GET /$BUCKET/cache/key") $(relay_count Authorization)" '1 0'
}

@test "a public bucket is read without credentials" {
	use_gcs public
	random_file tree/noise 1K
	cachepipe save key tree
	unset CLOUDSDK_AUTH_ACCESS_TOKEN
	restores
	run -1 cachepipe save other tree
	contains "$output" 'found no Google credentials'
}

@test "prune spares an object that is replaced just before it is removed" {
	export CLOUDSDK_AUTH_ACCESS_TOKEN=$TOKEN
	cachepipe save key tree
	use_relay
	relay_rule method=DELETE hold=removal
	background cachepipe prune --max-size 1
	eventually relay_saw ^DELETE
	random_file tree/noise 1K
	cachepipe save --overwrite key tree
	relay_release removal
	wait $!
	restores
}
