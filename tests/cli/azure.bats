# az:// against Azurite. Identity services are mocks on loopback. clouds.bats has what gs:// promises too.
# shellcheck disable=SC2030,SC2031 # Each test exports its own variables.

load ../lib/harness
load ../lib/stores

@test "a container's SAS URL serves as a plain HTTP store" {
	use_azurite
	sample_tree tree
	cachepipe save "$SERVER/$AZURE_ACCOUNT/$CONTAINER/one.tar.zst?$(azure_sas)" tree
	equal "$(blobs)" one.tar.zst
}

@test "rclone reads what was saved whole or in blocks, and what it writes is restored" {
	need rclone zstd
	use_azurite
	random_file tree/noise 3M
	cachepipe save whole tree
	cachepipe save --part-size 1M blocks tree
	equal "$(blob GET 'cache/blocks.tar.zst?comp=blocklist' | grep -o '<Block>' | wc -l)" 4
	rclone=(rclone --config /dev/null --azureblob-account "$AZURE_ACCOUNT" --azureblob-key "$AZURE_KEY"
		--azureblob-endpoint "$SERVER/$AZURE_ACCOUNT")
	"${rclone[@]}" copy ":azureblob:$CONTAINER/cache" fetched
	for key in whole blocks; do
		tar -C "$(fresh)" --zstd -xf "fetched/$key.tar.zst"
		cmp tree/noise out/tree/noise
	done
	"${rclone[@]}" copyto fetched/whole.tar.zst ":azureblob:$CONTAINER/cache/key.tar.zst"
	restores
}

@test "a key, a signature and a connection string each work, however they were pasted" {
	use_azurite
	sample_tree tree
	endpoint=$AZURE_STORAGE_SERVICE_ENDPOINT sas=$(azure_sas)
	AZURE_STORAGE_KEY=\"$AZURE_KEY\"$'\r\n' keeps_secrets "$AZURE_KEY"
	cachepipe save --header 'X-Ms-Meta-B: 2' --header 'x-ms-meta-a:1' signed-headers tree
	unset AZURE_STORAGE_KEY AZURE_STORAGE_ACCOUNT
	for token in "$sas" "?$sas" "$endpoint/?$sas"; do
		AZURE_STORAGE_SAS_TOKEN=$token keeps_secrets "${sas#*sig=}"
	done
	unset AZURE_STORAGE_SERVICE_ENDPOINT
	for string in "DefaultEndpointsProtocol=http;AccountName=$AZURE_ACCOUNT;AccountKey=$AZURE_KEY;BlobEndpoint=$endpoint;" \
		$'\n'"blobendpoint=$endpoint/; QueueEndpoint=x;"$'\n'"SharedAccessSignature=$sas"; do
		AZURE_STORAGE_CONNECTION_STRING=$string keeps_secrets "$AZURE_KEY" "${sas#*sig=}"
		AZURE_STORAGE_CONNECTION_STRING=$string AZURE_STORAGE_KEY=b3RoZXI= cachepipe ls | grep -q signed-headers
	done
}

# refused_setting WORDS NAME=VALUE...
refused_setting() {
	run -2 env "${@:2}" cachepipe restore key
	contains "$output" "$1"
	lacks "${output,,}" hush
}

@test "a setting that is missing or malformed is named, and its value never shown" {
	relay_start
	export CACHEPIPE_STORE=az://container AZURE_STORAGE_SERVICE_ENDPOINT=$RELAY AZURE_POD_IDENTITY_AUTHORITY_HOST=$RELAY
	refused_setting 'set AZURE_STORAGE_ACCOUNT' AZURE_STORAGE_KEY=hush
	refused_setting 'name in AZURE_STORAGE_ACCOUNT' AZURE_STORAGE_ACCOUNT=Hush==
	for key in hush! hushh hush=hus ====; do
		refused_setting 'key in AZURE_STORAGE_KEY is not in base64' AZURE_STORAGE_ACCOUNT=a "AZURE_STORAGE_KEY=$key"
	done
	refused_setting 'AZURE_STORAGE_SAS_TOKEN holds no shared' AZURE_STORAGE_SAS_TOKEN=sv=hush
	refused_setting 'must be written as Name=value' AZURE_STORAGE_CONNECTION_STRING=hush
	refused_setting 'neither AccountName nor' AZURE_STORAGE_CONNECTION_STRING=AccountKey=hush
	refused_setting 'endpoint in AZURE_STORAGE_SERVICE_ENDPOINT' "AZURE_STORAGE_SERVICE_ENDPOINT=$RELAY?sig=hush"
	refused_setting 'AZURE_STORAGE_SAS_TOKEN' 'CACHEPIPE_STORE=az://container?sig=hush'
	refused_setting "container's name" CACHEPIPE_STORE=az://container@hush/x
	equal "$(relay_count)" 0
}

@test "a refusal says which credentials were used, or where none were found" {
	use_azurite
	sample_tree tree
	AZURE_STORAGE_KEY=b3RoZXI= run -1 cachepipe restore key
	contains "$output" 'the key in AZURE_STORAGE_KEY is not that of the account tester'
	unset AZURE_STORAGE_KEY
	sas=$(azure_sas rl)
	AZURE_STORAGE_SAS_TOKEN=$sas run -1 cachepipe save key tree
	contains "$output" 'signature in AZURE_STORAGE_SAS_TOKEN has expired, is for another container, or lacks'
	lacks "$output" "${sas#*sig=}"

	# Azure itself denies that the container exists.
	use_relay
	relay_rule nth=1 status=404 'header=x-ms-error-code: ResourceNotFound'
	for _ in as-azure as-azurite; do
		run -1 cachepipe restore key
		for place in 'found no Azure credentials' AZURE_STORAGE_KEY AZURE_FEDERATED_TOKEN_FILE \
			'CACHEPIPE_NO_METADATA turns the managed identity service off'; do
			contains "$output" "$place"
		done
	done
}

@test "a public container is read without credentials" {
	use_azurite
	CONTAINER=public$CONTAINER
	blob PUT '?restype=container' -H 'x-ms-blob-public-access: container' --data ''
	export CACHEPIPE_STORE=az://$CONTAINER
	random_file tree/noise 1K
	cachepipe save key tree
	unset AZURE_STORAGE_KEY
	restores
	equal "$(result_of restore -C out other)" miss
}

@test "a clock that is off is corrected from the server's date" {
	saved_behind_relay azurite 1K
	later=$(LC_ALL=C date -u -d '1 year' '+%a, %d %b %Y %T GMT')
	relay_rule nth=1 status=403 'header=x-ms-error-code: AuthenticationFailed' "header=Date: $later"
	restores
	contains "$(relay_requests | tail -n 1 | grep -oP 'x-ms-date: [^\t]*')" " ${later:12:4} "
}

@test "a listing is followed over its pages" {
	saved_behind_relay azurite 1K
	relay_rule nth=1 status=200 'body=<EnumerationResults><Prefix>cache/</Prefix><Blobs><Blob>
		<Name>cache/first.tar.zst</Name><Properties><Last-Modified>Thu, 01 Jan 2026 00:00:00 GMT</Last-Modified>
		<Content-Length>77</Content-Length></Properties></Blob><BlobPrefix><Name>cache/x.tar.zst/</Name>
		<Properties><Content-Length>0</Content-Length></Properties></BlobPrefix></Blobs>
		<NextMarker>cache/j +&amp;</NextMarker></EnumerationResults>'
	cachepipe ls --json >listing
	equal "$(jq -r '.[].key' listing | sort | xargs)" 'first key'
	contains "$(jq -c '.[] | select(.key == "first")' listing)" :77
	equal "$(relay_count 'marker=cache%2Fj%20%2B%26')" 1
}

# entra_token SECONDS: one that Azurite takes for so long. It checks no signature.
entra_token() {
	local part

	for part in '{"alg": "none"}' "{\"aud\": \"https://storage.azure.com\", \"iss\": \"https://sts.windows.net/t/\",
		\"iat\": 1, \"nbf\": 1, \"exp\": $((EPOCHSECONDS + $1))}"; do
		printf '%s.' "$(printf %s "$part" | basenc --base64url -w 0 | tr -d =)"
	done
}

use_entra() {
	use_azurite tls
	unset AZURE_STORAGE_KEY
	use_identity
	sample_tree tree
	TOKEN=$(entra_token 3600)
	export CACHEPIPE_CACERT=$CA_FILE AZURE_AUTHORITY_HOST=$IDENTITY/ AZURE_POD_IDENTITY_AUTHORITY_HOST=$IDENTITY
}

@test "a workload's token, or a client's secret, is traded for a token, and again when that has expired" {
	use_entra
	printf '\xef\xbb\xbfworkload.asser+tion\r\n' >assertion
	export AZURE_FEDERATED_TOKEN_FILE=$PWD/assertion AZURE_CLIENT_ID=client
	run -1 cachepipe restore key
	contains "$output" 'AZURE_FEDERATED_TOKEN_FILE is set, but AZURE_TENANT_ID is not'
	export AZURE_TENANT_ID=tenant
	grants "$(entra_token -60)" 3599 nth=1
	grants "$TOKEN" 3599 method=POST path=^/tenant/oauth2/v2.0/token$
	keeps_secrets "$TOKEN" workload.asser
	equal "$(relay_count)" 3
	equal "$(form_field client_assertion)" workload.asser+tion
	equal "$(form_field client_assertion_type)" urn:ietf:params:oauth:client-assertion-type:jwt-bearer
	equal "$(form_field grant_type) $(form_field client_id)" 'client_credentials client'
	contains "$(form_field scope)" https://storage.azure.com/.default
	: >forms
	AZURE_CLIENT_SECRET='client~se&cret' keeps_secrets "$TOKEN" client~se
	equal "$(form_field client_secret)" 'client~se&cret'
}

@test "a refusal by Entra gives its reason, unless that repeats the secret" {
	use_entra
	export AZURE_CLIENT_SECRET=hush-hush-hush AZURE_CLIENT_ID=client AZURE_TENANT_ID=tenant
	relay_rule nth=1 status=401 'body={"error": "invalid_client", "error_description": "AADSTS7: No.\r\nTrace ID: 1"}'
	relay_rule status=400 'body={"error": "invalid_request", "error_description": "Bad: hush-hush-hush"}'
	run -1 cachepipe restore key
	contains "$output" 'HTTP 401 invalid_client: AADSTS7: No.'
	lacks "$output" Trace
	run -1 cachepipe restore key
	contains "$output" 'HTTP 400 invalid_request'
	lacks "$output" hush
}

@test "a managed identity is asked for, of the instance or of App Service, unless that is turned off" {
	use_entra
	resource='resource=https%3A%2F%2Fstorage.azure.com%2F'
	relay_rule nth=1 status=410
	grants "$TOKEN" '"86399"' 'if-header=^Metadata: true$' \
		"path=^/metadata/identity/oauth2/token.api-version=2018-02-01&$resource&client_id=client\$"
	relay_rule 'if-header=^X-IDENTITY-HEADER: proof-of-app$' "path=^/msi.api-version=2019-08-01&$resource\$" \
		status=200 "body={\"access_token\": \"$TOKEN\", \"expires_on\": \"$((EPOCHSECONDS + 3600))\"}"
	run -1 cachepipe restore key
	IDENTITY_ENDPOINT=$IDENTITY/msi IDENTITY_HEADER=proof-of-app run -1 cachepipe restore key
	equal "$(relay_count)" 0

	export CACHEPIPE_NO_METADATA=false
	AZURE_CLIENT_ID=client keeps_secrets "$TOKEN"
	equal "$(relay_count)" 3
	IDENTITY_ENDPOINT=$IDENTITY/msi IDENTITY_HEADER=proof-of-app keeps_secrets "$TOKEN" proof-of-app
	relay_rule status=400 'body={"error": "invalid_request", "error_description": "Identity not found"}'
	run -1 cachepipe restore key
	contains "$output" 'the managed identity service answered HTTP 400 invalid_request: Identity not found'
}
