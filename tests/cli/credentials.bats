# Each source is a mock on loopback, which hands out real sessions of the MinIO behind it.
# shellcheck disable=SC2030,SC2031 # Each test exports its own variables.

load ../lib/harness

ROLE=arn:aws:iam::123456789012:role/ci
ROLES=/latest/meta-data/iam/security-credentials/

setup() {
	harness_setup
	use_minio
	unset AWS_ACCESS_KEY_ID AWS_SECRET_ACCESS_KEY
	mkdir tree out "$HOME/.aws"
	echo content >tree/file
}

# Has MinIO's own STS open a session: sets KEY, SECRET and TOKEN, and keeps the reply in sts.xml.
new_session() {
	curl -q -sSf --aws-sigv4 "aws:amz:$S3_REGION:sts" --user "$S3_KEY:$S3_SECRET" -o sts.xml \
		--data 'Action=AssumeRole&Version=2011-06-15' "$SERVER/"
	KEY=$(grep -oP '(?<=<AccessKeyId>)[^<]*' sts.xml)
	SECRET=$(grep -oP '(?<=<SecretAccessKey>)[^<]*' sts.xml)
	TOKEN=$(grep -oP '(?<=<SessionToken>)[^<]*' sts.xml)
	sed -i 's/AssumeRole/&WithWebIdentity/g' sts.xml
}

# session_json TOKEN-FIELD [EXPIRATION]
session_json() {
	printf '{"Version": 1, "AccessKeyId": "%s", "SecretAccessKey": "%s", "%s": "%s", "Expiration": "%s"}' \
		"$KEY" "$SECRET" "$1" "$TOKEN" "${2:-$(date -u -d '1 hour' +%FT%TZ)}"
}

use_process() {
	printf '[default]\ncredential_process = %s\n' "$1" >"$HOME/.aws/config"
}

use_web_identity() {
	relay_start
	echo 'header.pay+load.signature' >token
	export AWS_ENDPOINT_URL_STS=$RELAY AWS_WEB_IDENTITY_TOKEN_FILE=$PWD/token AWS_ROLE_ARN=$ROLE
}

use_instance() {
	relay_start
	export AWS_EC2_METADATA_SERVICE_ENDPOINT=$RELAY/ AWS_EC2_METADATA_DISABLED=false CACHEPIPE_NO_METADATA=false
}

assert_no_secret() {
	lacks "$1" "$SECRET"
	lacks "$1" "$TOKEN"
}

round_trip() {
	run -0 cachepipe save -v --json --trace trace key tree
	assert_no_secret "$output$(cat trace)"
	equal "$(s3_objects)" cache/key.tar.zst
	cachepipe restore --fail-on-miss -C out key
	same_tree tree out/tree
}

@test "signatures agree with botocore's" {
	"$PYTHON" -c 'import botocore' || missing botocore
	run -0 "$PYTHON" "$BATS_TEST_DIRNAME/signing.py" "$TOOLS/sign" 60
	equal "$output" '60 signatures agree'
}

@test "a session pasted into variables with newlines works" {
	new_session
	export AWS_ACCESS_KEY_ID=$KEY$'\n' AWS_SECRET_ACCESS_KEY=$SECRET$'\r\n' AWS_SESSION_TOKEN=" $TOKEN"$'\n'
	round_trip
}

@test "a profile saved on Windows gives the keys, the region and the endpoint" {
	new_session
	printf '\xef\xbb\xbf[ci]\r\n; keys\r\naws_access_key_id=%s \r\n\r\naws_secret_access_key = %s\r\naws_session_token = %s' \
		"$KEY" "$SECRET" "$TOKEN" >"$HOME/.aws/credentials"
	printf '[profile ci]\r\nregion = %s\r\nendpoint_url = %s\r\n' "$S3_REGION" "$SERVER" >"$HOME/.aws/config"
	unset AWS_REGION AWS_ENDPOINT_URL
	export AWS_PROFILE=ci
	round_trip
}

@test "a file in UTF-16, and a kind of profile that is not supported, are named" {
	printf '[default]\nsso_start_url = https://sso.invalid\n' >"$HOME/.aws/config"
	run -1 cachepipe restore key
	contains "$output" 'sso_start_url, which is not supported'
	echo '[default]' | iconv -t UTF-16 >"$HOME/.aws/credentials"
	run -1 cachepipe restore key
	contains "$output" '.aws/credentials: it is in UTF-16'
}

@test "a credential_process runs once, and leaves an archive on standard input alone" {
	new_session
	session_json SessionToken >session
	use_process "sh -c 'cat >>eaten; echo >>calls; cat session'"
	echo input | cachepipe save key tree
	equal "$(s3_objects)" cache/key.tar.zst
	equal "$(wc -l <calls) $(wc -c <eaten)" '1 0'
}

@test "SIGTERM ends a credential_process that hangs, and its children" {
	local pid status=0

	use_process "sh -c 'sleep 600 & echo \$! >child; wait'"
	background cachepipe restore key 2>log
	pid=$!
	eventually test -s child
	kill -TERM "$pid"
	wait "$pid" || status=$?
	equal "$status" 143
	eventually test ! -e "/proc/$(<child)/exe"
}

@test "a web identity token is traded at STS, unsigned, in spite of a hiccup" {
	local form='Action=AssumeRoleWithWebIdentity&Version=2011-06-15'

	form+='&RoleArn=arn%3Aaws%3Aiam%3A%3A123456789012%3Arole%2Fci&RoleSessionName=job%401'
	form+='&WebIdentityToken=header.pay%2Bload.signature'
	new_session
	use_web_identity
	export AWS_ROLE_SESSION_NAME=job@1
	relay_rule nth=1 status=400 'body=<Error><Code>IDPCommunicationError</Code></Error>'
	relay_rule method=POST nth=2- status=200 "body-file=$PWD/sts.xml"
	round_trip
	contains "$(relay_replies)" "$(printf %s "$form" | sha256sum | cut -c1-64)"
	equal "$(relay_count Authorization)" 0
}

@test "a profile can name the role and the token" {
	new_session
	use_web_identity
	unset AWS_WEB_IDENTITY_TOKEN_FILE AWS_ROLE_ARN
	printf '[default]\nrole_arn = %s\nweb_identity_token_file = %s\n' "$ROLE" "$PWD/token" >"$HOME/.aws/config"
	relay_rule method=POST status=200 "body-file=$PWD/sts.xml"
	round_trip
}

# MinIO's own STS checks the signature of each AssumeRole.
@test "a profile's role is assumed with the keys of its source profile, or its own" {
	printf '[base]\naws_access_key_id = %s\naws_secret_access_key = %s\n' "$S3_KEY" "$S3_SECRET" \
		>"$HOME/.aws/credentials"
	printf '[default]\nrole_arn = %s\nsource_profile = base\n' "$ROLE" >"$HOME/.aws/config"
	printf '[profile base]\nrole_arn = %s\nsource_profile = base\n' "$ROLE" >>"$HOME/.aws/config"
	use_relay
	cachepipe save key tree
	equal "$(relay_count "^POST /.*Credential=$S3_KEY/[0-9]*/$S3_REGION/sts/")" 1
	AWS_PROFILE=base cachepipe restore --fail-on-miss -C out key
	same_tree tree out/tree
	equal "$(relay_count "Credential=$S3_KEY")" 2
	relay_saw '^PUT.*x-amz-security-token'
}

@test "a chain of roles is assumed link by link, with each one's settings" {
	local form='Action=AssumeRole&Version=2011-06-15&RoleArn=second&RoleSessionName=job&DurationSeconds=900&ExternalId=a%2Bb'

	new_session
	relay_start
	relay_rule method=POST status=200 "body-file=$PWD/sts.xml"
	export AWS_ENDPOINT_URL_STS=$RELAY AWS_ACCESS_KEY_ID=FIRST AWS_SECRET_ACCESS_KEY=secret
	printf '%s\n' '[profile first]' 'role_arn = first' 'credential_source = Environment' \
		'[default]' 'role_arn = second' 'source_profile = middle' 'role_session_name = job' \
		'duration_seconds = 900' 'external_id = a+b' \
		'[profile middle]' 'role_arn = first' 'credential_source = EcsContainer' >"$HOME/.aws/config"
	AWS_PROFILE=first cachepipe save key tree
	equal "$(relay_count) $(relay_count Credential=FIRST/)" '1 1'

	relay_reset
	relay_rule method=POST status=200 "body-file=$PWD/sts.xml"
	relay_rule path=^/agent status=200 'body={"AccessKeyId": "AGENT", "SecretAccessKey": "s", "Token": "t"}'
	unset AWS_ACCESS_KEY_ID AWS_SECRET_ACCESS_KEY CACHEPIPE_NO_METADATA
	AWS_CONTAINER_CREDENTIALS_FULL_URI=$RELAY/agent cachepipe restore --fail-on-miss -C out key
	equal "$(relay_requests | grep -oP 'Credential=\K\w+' | xargs)" "AGENT $KEY"
	contains "$(relay_replies | tail -n 1)" "$(printf %s "$form" | sha256sum | cut -c1-64)"
}

@test "a refusal by STS gives the role and the reason, and never the token" {
	use_web_identity
	relay_rule nth=1 status=403 \
		'body=<ErrorResponse><Error><Code>AccessDenied</Code><Message>Not authorized</Message></Error></ErrorResponse>'
	relay_rule status=400 "body=<Error><Code>InvalidIdentityToken</Code><Message>Bad: $(<token)</Message></Error>"
	run -1 cachepipe save key tree
	contains "$output" "did not grant $ROLE: it answered HTTP 403: AccessDenied (Not authorized)"
	run -1 cachepipe save key tree
	contains "$output" InvalidIdentityToken
	lacks "$output" "$(<token)"
}

@test "a container's agent is asked with its token, the file's before the variable's" {
	new_session
	relay_start
	export AWS_CONTAINER_CREDENTIALS_FULL_URI=$RELAY/v1/credentials AWS_CONTAINER_AUTHORIZATION_TOKEN=variable
	unset CACHEPIPE_NO_METADATA
	relay_rule path=^/v1/credentials 'if-header=^Authorization: file$' status=200 "body=$(session_json Token)"
	relay_rule 'if-header=^Authorization: variable$' status=401
	run -1 cachepipe save key tree
	contains "$output" "container's credentials endpoint: it answered HTTP 401"
	echo file >token
	export AWS_CONTAINER_AUTHORIZATION_TOKEN_FILE=$PWD/token
	round_trip
}

@test "the instance's role is fetched with a session token, past any proxy" {
	local session='if-header=^X-aws-ec2-metadata-token: opaque$'

	new_session
	use_instance
	relay_rule method=PUT path=^/latest/api/token$ if-header=ttl-seconds status=200 body=opaque
	relay_rule "path=^$ROLES\$" "$session" status=200 body=ci-role
	relay_rule "path=^${ROLES}ci-role\$" "$session" status=200 "body=$(session_json Token)"
	round_trip
	relay_start "$SERVER"
	http_proxy=$RELAY run cachepipe ls --retries 0
	relay_saw "$BUCKET"
	equal "$(relay_count /latest/)" 0
}

@test "a slow metadata service is waited for, as long and as often as the AWS variables say" {
	new_session
	use_instance
	relay_rule method=PUT nth=1 delay=1.3
	relay_rule method=PUT nth=2-4 hold=forever
	relay_rule method=PUT status=200 body=opaque
	relay_rule "path=^$ROLES\$" status=200 body=ci-role
	relay_rule status=200 "body=$(session_json Token)"
	cachepipe save key tree
	equal "$(relay_count ^PUT)" 1
	AWS_METADATA_SERVICE_TIMEOUT=0.2 run -1 cachepipe ls
	contains "$output" 'no answer in 0.2s'
	AWS_METADATA_SERVICE_TIMEOUT=0.5 AWS_METADATA_SERVICE_NUM_ATTEMPTS=9 cachepipe ls
	relay_saw ^PUT 5
	AWS_METADATA_SERVICE_NUM_ATTEMPTS=none run -1 cachepipe ls
	contains "$output" AWS_METADATA_SERVICE_NUM_ATTEMPTS
}

@test "CACHEPIPE_NO_METADATA keeps the instance's and the container's services from being asked" {
	local value

	use_instance
	export AWS_CONTAINER_CREDENTIALS_FULL_URI=$RELAY/v1/credentials
	for value in true 1 ture; do
		CACHEPIPE_NO_METADATA=$value run -1 cachepipe save key tree
		contains "$output" "CACHEPIPE_NO_METADATA turns the container's endpoint off"
		contains "$output" 'CACHEPIPE_NO_METADATA turns the instance metadata service off'
	done
	equal "$(relay_count)" 0
	run -1 cachepipe save key tree
	equal "$(relay_count)" 1
}

@test "with no credentials the message lists where it looked" {
	local place

	use_instance
	relay_rule nth=1 hold=forever
	relay_rule method=PUT status=200 body=opaque
	run -1 cachepipe save key tree
	for place in AWS_ACCESS_KEY_ID AWS_WEB_IDENTITY_TOKEN_FILE "$HOME/.aws/credentials" "$HOME/.aws/config" \
		AWS_CONTAINER_CREDENTIALS 'metadata service did not answer'; do
		contains "$output" "$place"
	done
	equal "$(relay_count)" 1
	run -1 cachepipe restore key
	contains "$output" 'metadata service knows of no role'
}

@test "a public bucket is read without credentials, and not written" {
	AWS_ACCESS_KEY_ID=$S3_KEY AWS_SECRET_ACCESS_KEY=$S3_SECRET cachepipe save key tree
	s3 PUT '?policy' --data '{"Version": "2012-10-17", "Statement": [{"Effect": "Allow", "Principal": "*",
		"Action": ["s3:GetObject", "s3:ListBucket"], "Resource": ["arn:aws:s3:::'"$BUCKET"'*"]}]}'
	cachepipe restore --fail-on-miss -C out other --fallback k
	same_tree tree out/tree
	run -1 cachepipe save other tree
	contains "$output" 'found no AWS credentials'
}

@test "credentials are renewed before they expire" {
	local first

	new_session
	first=$KEY
	session_json SessionToken SOON >session
	new_session
	session_json SessionToken >next
	cat >process <<-'END'
		sed "s/SOON/$(date -u -d '2 seconds' +%FT%T.%NZ)/" session && cp next session
	END
	use_process 'sh process'
	use_relay
	relay_rule nth=1 delay=1.1
	cachepipe save key tree
	equal "$(relay_count "Credential=$first")" 1
	relay_saw "^PUT.*Credential=$KEY"
}

@test "credentials that expire in mid-transfer are fetched again, once" {
	local expired='body=<Error><Code>ExpiredToken</Code></Error>' first

	new_session
	first=$KEY
	session_json SessionToken >first
	new_session
	session_json SessionToken >next
	use_process "sh -c 'echo >>calls; cat session; cp next session'"
	random_file tree/large 16M
	use_relay
	relay_rule "if-header=Credential=$first" path=partNumber nth=2- status=400 "$expired"
	relay_rule "if-header=Credential=$first" method=GET 'range=bytes=[1-9]' status=400 "$expired"

	cp first session
	cachepipe save --part-size 5M key tree
	equal "$(wc -l <calls)" 2
	cp first session
	cachepipe restore --part-size 5M -C out key
	equal "$(wc -l <calls)" 4
	same_tree tree out/tree
}
