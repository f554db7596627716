# S3, on MinIO and Garage. The relay stands in for what only a cloud does.

load ../lib/harness
load ../lib/stores

COMPLETE=(method=POST 'path=\?uploadId=')

part_sizes() {
	relay_replies | grep '^PUT.*partNumber' | sort -V | cut -d' ' -f4
}

multipart_behind_relay() {
	"use_$1"
	use_relay
	random_file tree/noise 6M
	export CACHEPIPE_PART_SIZE=5M
}

@test "a small archive is one PUT, and a large one equal parts that travel together" {
	use_minio
	use_relay
	echo text >file
	cachepipe save -q small file
	equal "$(relay_requests | cut -d' ' -f1 | xargs)" 'GET PUT'
	random_file tree/noise 17M
	relay_rule path=partNumber hold=parts
	background cachepipe save -q key tree
	eventually relay_saw partNumber 3
	equal "$(s3_objects)" cache/small.tar.zst
	relay_release parts
	wait $!
	equal "$(part_sizes | head -n -1 | xargs)" '8388608 8388608'
	equal "$(relay_count Expect)" 0
	restores
}

@test "an archive that outgrows its parts is sent in larger ones" {
	use_minio
	use_relay
	random_file tree/noise 17M
	"$TOOLS/scaled" save -q --part-size 5M key tree
	equal "$(relay_count partNumber=3)$(s3_uploads)" 0
	restores
}

@test "parts too large for the memory go through files" {
	use_minio
	random_file tree/noise 22M
	equal "$(field '.spill.bytes > 0' save --memory 32M --part-size 20M key tree)" true
	restores --memory 32M --part-size 20M
}

@test "a part that fails is sent again, the same" {
	multipart_behind_relay minio
	relay_rule 'path=\?uploads' nth=1 status=500
	relay_rule path=partNumber=1 nth=1 status=400 "$(s3_error RequestTimeout)"
	relay_rule path=partNumber=1 nth=2 silent-upload=1M
	relay_rule path=partNumber=2 nth=1 lose-reply
	cachepipe save -q --stall-timeout 1 key tree
	equal "$(relay_replies | grep partNumber | cut -d' ' -f5 | sort -u | wc -l)" 2
	restores
}

@test "a part that is refused aborts the upload" {
	multipart_behind_relay garage
	relay_rule path=partNumber=2 status=403 "$(s3_error AccessDenied)"
	run -1 cachepipe save key tree
	contains "$output" 'HTTP 403 AccessDenied'
	equal "$(relay_count ^DELETE)$(s3_uploads)$(s3_objects)" 1
}

@test "a signal aborts the upload at once, and does not wait for a store that is silent" {
	multipart_behind_relay garage
	relay_rule path=partNumber hold=never
	relay_rule method=DELETE nth=2 hold=never
	for left in '' cache/key.tar.zst; do
		seen=$(relay_count partNumber)
		background cachepipe save -q --stall-timeout 1h key tree
		eventually relay_saw partNumber $((seen + 2))
		dies_of TERM $!
		equal "$(s3_uploads)" "$left"
	done
}

@test "a Complete that answers 200 with an error, or with nothing, is no success" {
	multipart_behind_relay garage
	relay_rule "${COMPLETE[@]}" nth=1 status=200 "$(s3_error InvalidPart)"
	relay_rule "${COMPLETE[@]}" nth=2 status=200 body='  '
	relay_rule "${COMPLETE[@]}" nth=3 status=200 "$(s3_error InternalError)"
	run -1 cachepipe save key tree
	contains "$output" InvalidPart
	equal "$(s3_objects)$(s3_uploads)" ''
	equal "$(field '[.result, .io.retries] | @text' save key tree)" '["saved",2]'
	restores
}

@test "a Complete whose reply is lost is a success only if the object is ours" {
	for store in minio garage; do
		multipart_behind_relay "$store"
		relay_rule "${COMPLETE[@]}" nth=1 lose-reply
		equal "$(result_of save key tree)" saved
		restores
	done
	relay_rule "${COMPLETE[@]}" reset-connection
	run -1 cachepipe save --overwrite --retries 0 key tree
}

@test "a writer who loses the race for a key reports that it exists" {
	echo text >file
	for store in minio garage; do
		multipart_behind_relay "$store"
		relay_rule path=partNumber=2 hold=part
		background cachepipe save -q --json=report key tree
		eventually relay_saw partNumber=2
		cachepipe save -q key file
		relay_release part
		wait $!
		equal "$(jq -r .result report)$(s3_uploads)" exists
	done
}

@test "an overwrite whose upload is dropped starts again, rather than leave the old archive" {
	saved_behind_relay minio 1K
	random_file tree/noise 6M
	relay_rule 'path=\?uploads' header="Date: $(date -uRd '1 minute')"
	relay_rule path=partNumber=1 nth=1 status=404 "$(s3_error NoSuchUpload)"
	equal "$(result_of save --overwrite --part-size 5M key tree)" saved
	restores
}

@test "a store that cannot write conditionally is asked again without the condition" {
	multipart_behind_relay minio
	relay_rule if-header=^If-None-Match status=501 "$(s3_error NotImplemented)"
	echo text >file
	equal "$(result_of save --retries 0 small file)" saved
	equal "$(result_of save --retries 0 key tree)" saved
	equal "$(relay_count If-None-Match)" 2
}

@test "a condition that is refused with 400, or failed with 304, is understood too" {
	multipart_behind_relay minio
	echo text >file
	relay_rule if-header=^If-None-Match status=400 "$(s3_error NotImplemented)"
	equal "$(result_of save --retries 0 small file)" saved
	relay_reset
	relay_rule if-header=^If-None-Match status=304
	equal "$(result_of save --retries 0 other file)" exists
	equal "$(result_of save --retries 0 key tree)" exists
}

@test "credentials that expire in mid-transfer are fetched again" {
	multipart_behind_relay minio
	cat >keys <<-END
		#!/bin/sh
		echo >>"$PWD/asked"
		echo '{"Version": 1, "AccessKeyId": "$S3_KEY", "SecretAccessKey": "$S3_SECRET", "Expiration": "2099-01-01T00:00:00Z"}'
	END
	chmod +x keys
	printf '[default]\ncredential_process = %s\n' "$PWD/keys" >config
	unset AWS_ACCESS_KEY_ID AWS_SECRET_ACCESS_KEY
	relay_rule path=partNumber=2 nth=1 status=400 "$(s3_error ExpiredToken)"
	AWS_CONFIG_FILE=config cachepipe save -q --retries 0 key tree
	equal "$(wc -l <asked)" 2
}

@test "a clock that is 20 minutes off is corrected from the server's date" {
	saved_behind_relay minio 1K
	# The first answer sets the clock wrong, so that the real server refuses it and has to set it right.
	relay_rule nth=1 status=403 "$(s3_error RequestTimeTooSkewed)" header="Date: $(date -uRd '20 minutes')"
	restores --retries 0
	equal "$(relay_replies | cut -d' ' -f3 | xargs)" '403 403 206'
}

@test "a bucket in another region is signed for again" {
	for store in minio garage; do
		saved_behind_relay "$store" 1K
		restores --retries 0 --region eu-west-3
		equal "$(relay_count)" 2
	done
	relay_reset
	relay_rule if-header=eu-west-3 status=301 header="x-amz-bucket-region: $S3_REGION" header='Location: /wrong'
	restores --retries 0 --region eu-west-3
}

@test "wrong credentials, a missing bucket and a miss answered as 403 are told apart" {
	saved_behind_relay minio 1K
	AWS_SECRET_ACCESS_KEY=hush run -1 cachepipe restore key
	contains "$output" 'SignatureDoesNotMatch'
	contains "$output" 'credentials from the environment are wrong'
	lacks "$output" hush
	for command in 'restore key' 'save key tree' ls; do
		# shellcheck disable=SC2086 # Several words.
		run -1 cachepipe $command --store s3://no-such-bucket
		contains "$output" NoSuchBucket
	done
	relay_rule status=403 "$(s3_error AccessDenied)"
	run -1 cachepipe restore other
	contains "$output" credentials
	contains "$output" s3:ListBucket
}

@test "without credentials a public bucket is read, and a private one says where they were sought" {
	saved_behind_relay minio 1K
	unset AWS_ACCESS_KEY_ID AWS_SECRET_ACCESS_KEY
	run -1 cachepipe restore key
	contains "$output" AWS_ACCESS_KEY_ID
	s3 PUT '?policy' -d '{"Version": "2012-10-17", "Statement": [{"Effect": "Allow", "Principal": "*",
		"Action": "s3:GetObject", "Resource": "arn:aws:s3:::'"$BUCKET"'/*"}]}'
	restores
}

@test "a bucket is reached as a virtual host, and one object by its URL" {
	saved_behind_relay minio 1K
	restores --endpoint "http://s3.localhost:${RELAY##*:}" --addressing virtual
	equal "$(relay_count "^GET /cache/key.tar.zst.*Host: $BUCKET.s3.localhost")" 1
	cachepipe save -q "s3://$BUCKET/any name" tree
	equal "$(result_of restore "s3://$BUCKET/any name")" hit
	contains "$(s3_objects)" 'any name'
}

@test "presigned URLs save and restore, and their signatures are never shown" {
	use_minio
	random_file tree/noise 2M
	run -0 cachepipe save -v --json --trace /dev/stderr "$(presign PUT object)" tree
	lacks "$output" X-Amz
	run -0 cachepipe restore -v --json --trace /dev/stderr -C "$(fresh)" "$(presign GET object)"
	lacks "$output" X-Amz
	same_tree tree out/tree
	run -1 cachepipe restore --lookup-only "$(presign PUT object)"
	contains "$output" 'signature may have expired, or be for another method'
}

@test "storage class and encryption are asked for when an object is begun" {
	multipart_behind_relay minio
	echo text >file
	cachepipe save -q --storage-class REDUCED_REDUNDANCY small file
	cachepipe save -q --storage-class REDUCED_REDUNDANCY key tree
	equal "$(s3 GET '?list-type=2' | grep -o '>REDUCED_REDUNDANCY<' | wc -l)" 2
	relay_rule method=PUT status=200
	cachepipe save -q --sse-kms-key alias/ci secret file
	equal "$(relay_count 'encryption: aws:kms.*encryption-aws-kms-key-id: alias/ci')" 1
}

@test "only our own old uploads are swept, over all pages" {
	use_garage
	use_relay
	for object in cache/a.tar.zst cache/b.tar.zst cache/c.tar.zst cache/other cache/nested/a.tar.zst; do
		s3 POST "$object?uploads"
	done
	"$TOOLS/scaled" prune -q --older-than 1s
	equal "$(relay_count key-marker)$(relay_count ^DELETE)" 20
	s3 GET '?uploads' | sed -E 's/<Initiated>[0-9]+/<Initiated>2001/g' >aged
	relay_rule 'path=\?uploads' status=200 body-file="$PWD/aged"
	cachepipe prune -q --older-than 1s --dry-run
	equal "$(relay_count ^DELETE)" 0
	cachepipe prune -q --older-than 1s
	equal "$(s3_uploads | sort | xargs)" 'cache/nested/a.tar.zst cache/other'
}

@test "uploads are swept on MinIO too, which does not list them by prefix or bucket" {
	use_minio
	s3 POST 'cache/of-another-bucket.tar.zst?uploads'
	use_minio
	use_relay
	s3 POST 'cache/a.tar.zst?uploads'
	s3 POST 'other/a.tar.zst?uploads'
	s3 GET '?uploads' | sed -E 's/<Initiated>[0-9]+/<Initiated>2001/g' >aged
	cachepipe prune -q --older-than 1s
	equal "$(relay_count ^DELETE)" 0
	relay_rule 'path=\?uploads=&max-uploads=\d+$' status=200 body-file="$PWD/aged"
	cachepipe prune -q --older-than 1s
	equal "$(s3_uploads)" other/a.tar.zst
	equal "$(relay_count ^DELETE)" 1
}
