# Servers, gateways and proxies that lose bytes, go away, or have demands of their own.

load ../lib/harness
load ../lib/stores

# saves [OPTION...]: saves "tree" as "key", which then restores.
saves() {
	equal "$(result_of save key tree "$@")" saved
	restores "${@/--overwrite/--quiet}"
}

# behind_relay STORE SIZE: an empty store, and a tree to save in it.
behind_relay() {
	eval "use_$1"
	use_relay
	random_file tree/noise "$2"
}

@test "a byte that flips on the way to a bucket is noticed, and sent again" {
	for store in minio garage; do
		for size in 1K 6M; do
			behind_relay $store $size
			relay_rule method=PUT nth=1 flip-upload
			saves --part-size 5M
			equal "$(relay_replies | grep -c '^PUT [^ ]* 400')" 1
		done
	done
}

@test "a byte that always flips fails the save, and leaves nothing" {
	for size in 1K 6M; do
		behind_relay minio $size
		relay_rule method=PUT flip-upload
		run -1 cachepipe save --retries 1 --part-size 5M key tree
		equal "$(s3_objects)$(s3_uploads)" ''
	done
}

@test "a bucket that passes over CRC-32 is found out by its ETag" {
	behind_relay minio 1K
	relay_rule method=PUT nth=1 status=200 header='ETag: "00000000000000000000000000000000"'
	saves
	equal "$(relay_count '^PUT.*Content-MD5')" 1
}

@test "a server that refuses CRC-32, or demands MD5, gets MD5" {
	for refusal in '501 NotImplemented' '400 InvalidArgument' '400 MissingContentMD5'; do
		for size in 1K 6M; do
			behind_relay minio $size
			relay_rule method=PUT if-header=^x-amz-checksum status="${refusal% *}" "$(s3_error "${refusal#* }")"
			relay_rule method=PUT if-header=^Content-MD5 nth=1 flip-upload
			saves --part-size 5M
			relay_saw '^PUT.*Content-MD5' 2
		done
	done
}

@test "a bucket with Object Lock takes archives of any size" {
	use_minio
	BUCKET=locked$BUCKET
	curl -qfsS -X PUT --aws-sigv4 "aws:amz:$S3_REGION:s3" -u "$S3_KEY:$S3_SECRET" \
		-H 'x-amz-content-sha256: UNSIGNED-PAYLOAD' -H 'x-amz-bucket-object-lock-enabled: true' "$SERVER/$BUCKET"
	use_relay
	for size in 1K 6M; do
		random_file tree/noise $size
		saves --store "s3://$BUCKET/$size" --part-size 5M
	done
	equal "$(relay_count ^PUT) $(relay_count '^PUT.*x-amz-checksum-crc32')" '3 3'
}

@test "an HTTP server is sent Content-MD5, again if it finds damage, and not if it cannot take it" {
	behind_relay nginx 1K
	relay_rule method=PUT nth=1 status=400 body='Content-MD5 does not match'
	saves
	equal "$(relay_count '^PUT.*Content-MD5')" 2
	relay_rule if-header=^Content-MD5 status=501
	saves --overwrite
}

@test "a chunked upload that is stored as 0 bytes is sent again with its length" {
	behind_relay nginx 1M
	relay_rule 'if-header=^Transfer-Encoding: chunked' store-at-most=0
	saves
	equal "$(relay_count '^PUT.*Content-Length')" 1
	random_file tree/noise 20M
	saves --overwrite --memory 16M
}

@test "a server that keeps too little even then fails the save, and is left with nothing" {
	for kept in 0 1000; do
		behind_relay nginx 1M
		relay_rule method=PUT store-at-most=$kept
		run -1 cachepipe save key tree
		contains "$output" 'the server kept only'
		equal "$(ls "$NGINX_DIR")" ''
	done
}

@test "an archive in a directory is on the disk before it has its name" {
	need strace
	! sanitized || impossible 'LeakSanitizer does not work under strace'
	use_directory
	random_file tree/noise 1K
	for how in --quiet --overwrite; do
		strace -f -o calls -e trace=fsync,link,linkat,rename,renameat,renameat2 cachepipe save $how key tree
		contains "$(grep -m 1 -E 'fsync|key\.tar\.zst' calls)" fsync
	done
	run -1 strace -f -o calls -e inject=fsync:error=EIO cachepipe save other tree
	equal "$(ls -A "$CACHEPIPE_STORE")" key.tar.zst
}

@test "a store that never answers costs a run two attempts and a probe, and the log says so" {
	behind_relay minio 1K
	relay_rule hold=never
	run -0 cachepipe run --stall-timeout 300ms key --fallback k tree -- true
	equal "$(grep -oP 'silent for \K[0-9.]+' <<<"$output" | xargs)" '0.3 0.2 0.06'
	contains "$output" 'retrying in'
	(($(relay_count) <= 3))
}

@test "a store that is down for longer than the usual retries last is waited for" {
	saved_behind_relay minio 6M
	relay_rule method=GET path=key.tar nth=2-8 status=503
	relay_rule method=PUT nth=1-7 reset-connection
	restores --connections 1 &
	equal "$(result_of save --connections 1 --part-size 5M other tree)" saved
	wait $!
}

@test "--header goes to the store and to fallback stores of its kind, and a token only to HTTP servers" {
	use_nginx
	use_relay
	web=$CACHEPIPE_STORE web_log=$RELAY_DIR
	use_minio
	use_relay
	bucket=$CACHEPIPE_STORE
	export CACHEPIPE_HEADER='X-Gateway: open' CACHEPIPE_TOKEN=sesame
	cachepipe restore -q key --fallback-store "$bucket/b" --fallback-store "$web"
	equal "$(relay_count X-Gateway) $(relay_count sesame)" '2 0'
	equal "$(RELAY_DIR=$web_log relay_count X-Gateway) $(RELAY_DIR=$web_log relay_count sesame)" '0 1'
	cachepipe restore -q key --store "$web" --fallback-store "$bucket" --fallback-store "$web/b"
	equal "$(relay_count X-Gateway) $(RELAY_DIR=$web_log relay_count X-Gateway)" '2 2'
}

@test "a proxy before a bucket may drop Range, If-Match and the gateway's own header" {
	saved_behind_relay minio 3M
	relay_rule ignore-range drop-header=If-Match drop-header=X-Gateway
	restores --header 'X-Gateway: open'
	equal "$(result_of save key tree)" exists
}

@test "where a miss is answered with 403, save and run still save" {
	for how in save 'save --incremental' run 'run --incremental'; do
		behind_relay minio 1K
		relay_rule method=GET 'path=list-type|key.tar.zst' status=403 "$(s3_error AccessDenied)"
		[[ $how == run* ]] && command=(-- true) || command=()
		# shellcheck disable=SC2086 # Several words.
		cachepipe $how key tree "${command[@]}"
		equal "$(result_of save key tree)" exists
		relay_reset
		restores
	done
}

@test "fallbacks work in a bucket that lists only whole directories" {
	saved_behind_relay minio 1K
	relay_rule 'path=prefix=cache(%2F|/)[^&]' status=400 "$(s3_error InvalidRequest)"
	cachepipe save -q later tree
	equal "$(field .matched_key restore none --fallback ke)" key
	equal "$(listed l)" later
}

@test "throttling is retried, whatever its status" {
	saved_behind_relay minio 1K
	for code in ThrottlingException RequestLimitExceeded RequestTimeout SlowDown; do
		relay_reset
		relay_rule nth=1 status=400 "$(s3_error $code)"
		restores
	done
}

@test "a server may be silent while it digests a finished upload" {
	for store in nginx minio; do
		behind_relay $store 6M
		[[ $store == nginx ]] && last=(method=PUT) || last=(method=POST path=uploadId)
		relay_rule "${last[@]}" hold-reply=digested
		result_of save --stall-timeout 1s --part-size 5M key tree >result &
		eventually grep -qE "^${last[0]#*=} [^ ]*(zst|uploadId=[^ ]*) " "$RELAY_DIR/replies"
		sleep 1.3
		relay_release digested
		wait $!
		equal "$(<result) $(jq .io.retries "$PRIVATE/report.json")" 'saved 0'
	done
}

@test "WebDAV's missing parents are made, several deep" {
	need rclone
	mkdir root
	random_file tree/noise 1K
	port=$(free_port)
	background rclone --config /dev/null serve webdav --addr "127.0.0.1:$port" root 2>log
	eventually curl -qfso /dev/null "http://127.0.0.1:$port"
	export CACHEPIPE_STORE=http://127.0.0.1:$port/a/b/c
	saves
	random_file tree/noise 1M
	saves --store "$CACHEPIPE_STORE/d/e"
	equal "$(cachepipe ls --recursive --json | jq length)" 2
}

@test "a download goes on where If-Match always fails" {
	for store in nginx minio; do
		saved_behind_relay $store 2M
		relay_rule if-header=^If-Match status=412
		restores
		relay_saw If-Match
		cachepipe prune -q --max-size 0
		equal "$(listed)" ''
	done
}

@test "an overwrite that keeps nginx's ETag gets a fresh start" {
	saved_behind_relay nginx 2M
	touch -r tree/noise when
	random_file tree/noise 2M
	touch -r when tree/noise
	cachepipe save -q next tree
	touch -r "$NGINX_DIR"/{key,next}.tar.zst
	relay_reset
	relay_rule method=GET nth=2 hold=second
	restores --connections 1 &
	eventually relay_saw ^GET 2
	mv "$NGINX_DIR"/{next,key}.tar.zst
	relay_release second
	wait $!
	equal "$(relay_count 'Range: bytes=0-')" 2
}

@test "413 says how much was sent" {
	for case in 'nginx 100K 101.' 'nginx 2M after' 'minio 6M 5.00 MiB'; do
		read -r store size words <<<"$case"
		behind_relay "$store" "$size"
		relay_rule method=PUT status=413
		run -1 cachepipe save --connections 1 --part-size 5M key tree
		contains "${output#*HTTP 413}" " $words"
	done
}

@test "a client certificate is presented, and each mistake with one is named" {
	use_nginx client-cert
	random_file tree/noise 1K
	cp "${CA_FILE%/*}"/client.{pem,key} .
	export CACHEPIPE_CACERT=$CA_FILE
	saves --cert client.pem --cert-key client.key
	(printf '\xef\xbb\xbf' && cat client.pem client.key) | sed 's/$/\r/' >both.pem
	CACHEPIPE_CERT=both.pem restores
	run -1 cachepipe restore key
	contains "$output" 'wants a client certificate'
	openssl pkey -in client.key -aes128 -passout pass:hush -out locked.key
	openssl genpkey -algorithm ec -pkeyopt ec_paramgen_curve:prime256v1 -out other.key
	for key in client.pem locked.key other.key; do
		run -1 cachepipe restore key --cert client.pem --cert-key $key
		contains "$output" 'its key, not encrypted'
	done
	run -2 cachepipe restore key --cert absent.pem
	run -2 cachepipe restore key --cert-key client.key
}
