# A bad network and odd HTTP servers: real ones, behind the relay.

load ../lib/harness
load ../lib/stores

@test "a connection that goes silent at 99% is resumed on a new one" {
	saved_behind_relay minio 1M
	relay_rule range=^bytes=65536- silent=970000
	restores --stall-timeout 300ms --part-size 8M
	equal "$(relay_count 'bytes=1035536-.*If-Match.*connection=2')" 1
}

@test "a server that never answers ends in an error that says so" {
	saved_behind_relay nginx 1K
	relay_rule hold=never
	run -1 cachepipe restore --stall-timeout 100ms --retries 1 key
	contains "$output" 'stalled: silent for 0.1s (tried 2 times)'
	run -1 cachepipe restore --timeout 100ms key
}

@test "a range that crawls while the rest are done is asked for again" {
	saved_behind_relay nginx 3M
	relay_rule nth=3 crawl=1000
	restores --timeout 60
	equal "$(relay_requests | grep -oP 'bytes=\d+-\K\d+' | sort | uniq -d | wc -l)" 1
}

@test "a trickle counts as silence, though there is no other range to compare it with" {
	saved_behind_relay nginx 50K
	relay_rule nth=1 crawl=1000
	restores --stall-timeout 200ms --timeout 60
}

@test "a body that ends early is resumed, with or without a length or ranges" {
	saved_behind_relay nginx 600K
	relay_rule nth=1 cut=1000
	relay_rule nth=3 cut=1000 no-length
	restores --connections 1
	relay_reset
	relay_rule ignore-range
	relay_rule nth=2 cut=300000
	relay_rule nth=3 cut=400000 no-length
	restores
	equal "$(relay_count)" 4
}

@test "a body that always ends early is never a success" {
	saved_behind_relay nginx 600K
	for fault in 'cut=0' 'cut=0 no-length' 'cut=300000 no-length ignore-range' 'cut=100 no-length ignore-range'; do
		relay_reset
		# shellcheck disable=SC2086 # Several words.
		relay_rule $fault
		run -1 cachepipe restore --retries 1 -C "$(fresh)" key
		equal "$(ls -A out)" ''
	done
}

@test "after 503, 429, 500 or a reset, the same bytes are sent again" {
	for size in 1K 1M; do
		use_nginx
		use_relay
		random_file tree/noise "$size"
		relay_rule method=GET nth=1 status=429
		relay_rule method=PUT nth=1 status=503
		relay_rule method=PUT nth=2 reset-connection
		relay_rule method=GET nth=3 status=500
		equal "$(field '[.io.retries, .io.errors] | @text' save key tree)" '[3,3]'
		equal "$(relay_replies | awk '/^PUT/ { print $5 }' | uniq)  -" "$(sha256sum <"$NGINX_DIR/key.tar.zst")"
		restores
	done
}

@test "Retry-After is honoured" {
	saved_behind_relay nginx 1K
	relay_rule nth=1 status=503 header='Retry-After: 1'
	start=${EPOCHREALTIME/./}
	restores
	((${EPOCHREALTIME/./} - start >= 1000000)) || fail 'it came back within a second'
	equal "$(relay_count)" 2

	relay_reset
	relay_rule status=503 header='Retry-After: 50'
	run -1 cachepipe restore --timeout 400ms key
	contains "$output" --timeout
	equal "$(relay_count)" 1
}

@test "a refusal is not retried, and a lasting fault only as often as asked" {
	saved_behind_relay nginx 1K
	relay_rule nth=1 status=400
	relay_rule status=502
	run -1 cachepipe restore key
	run -1 cachepipe restore --retries 2 key
	contains "$output" "cannot download $CACHEPIPE_STORE/key.tar.zst: HTTP 502 Injected (tried 3 times)"
	equal "$(relay_count)" 4
}

@test "an unreachable store is named, with the cause" {
	port=$(free_port)
	run -1 cachepipe restore --retries 0 --store "http://user:hush@127.0.0.1:$port/cache?sig=hush" key
	contains "$output" "http://127.0.0.1:$port/cache/key.tar.zst"
	contains "$output" 'Connection refused'
	lacks "$output" hush
}

@test "an upload that fails after its start has left memory begins again, length first" {
	use_nginx
	use_relay
	random_file tree/noise 24M
	relay_rule method=PUT nth=1 cut-upload=22M
	equal "$(field '.spill.bytes == .archive_bytes' save --memory 32M key tree)" true
	equal "$(relay_count '^PUT.*Content-Length')" 1
	restores
}

@test "a server that needs the length first gets it, through a spill if need be" {
	use_nginx
	use_relay
	random_file tree/noise 24M
	relay_rule need-length
	equal "$(field '.spill | .bytes > 0 and .write_s > 0 and .read_s > 0 and .process_s > 0' \
		save --memory 32M --retries 0 key tree)" true
	cachepipe save -q --store local key tree
	cmp local/key.tar.zst "$NGINX_DIR/key.tar.zst"
}

@test "a key that is taken during the save is reported as existing" {
	use_nginx
	use_relay
	relay_rule method=PUT if-header='^If-None-Match: \*' status=412
	for size in 1K 2M; do
		random_file tree/noise "$size"
		equal "$(result_of save key tree)" exists
	done
	equal "$(result_of save --overwrite key tree)" saved
}

@test "an interrupted upload leaves nothing on the server" {
	use_nginx
	use_relay
	random_file tree/noise 4M
	relay_rule method=PUT silent-upload=1M
	background cachepipe save -q key tree
	eventually relay_saw ^PUT
	dies_of INT $!
	[ ! -e "$NGINX_DIR/key.tar.zst" ]
}

@test "an object that is overwritten between two ranges is never mixed" {
	for store in minio nginx; do
		saved_behind_relay "$store" 1M
		random_file tree/noise 1100K
		relay_rule nth=2 hold=range
		background cachepipe restore -q --connections 1 -C "$(fresh)" key
		eventually relay_saw ^GET 2
		cachepipe save -q --overwrite key tree
		relay_release range
		wait $!
		cmp tree/noise out/tree/noise
	done
}

@test "a change is noticed where the server ignores If-Match, and so is a wrong range" {
	saved_behind_relay nginx 1M
	relay_rule if-header=^If-Match header='ETag: "other"'
	run -1 restores
	contains "$output" 'replaced or removed during the download'
	relay_reset
	relay_rule nth=1 header='Content-Range: bytes 5-65540/1050000'
	run -1 restores
	contains "$output" 'another range than was asked for'
}

@test "credentials stay with their origin through a redirect" {
	saved_behind_relay nginx 400K
	elsewhere=$RELAY_DIR
	target=$CACHEPIPE_STORE/key.tar.zst
	relay_start
	relay_rule path=^/c/ status=302 header='Location: /same-origin'
	relay_rule status=307 header="Location: $target"
	echo 'default login user password hush' >~/.netrc
	CACHEPIPE_TOKEN=hush restores --store "$RELAY/c" --header 'X-Key: hush'
	equal "$(relay_count 'X-Key: hush.*Authorization: Bearer hush')" "$(relay_count)"
	relay_reset
	relay_rule status=307 header="Location: $target"
	restores --store "$RELAY/c"
	restores --store "http://user:hush@${RELAY#http://}/c"
	equal "$(relay_count 'Authorization: Basic dXNlcjpodXNo')" "$(relay_count)"
	RELAY_DIR=$elsewhere
	relay_saw ^GET 6
	equal "$(relay_count 'hush|Authorization')" 0
}

@test "a redirect is never followed from https to http, nor for ever" {
	use_nginx tls
	relay_start
	run -1 cachepipe restore --cacert "$CA_FILE" --store "$SERVER/to-http/${RELAY##*:}/c" key
	contains "$output" 'from https to http'
	equal "$(relay_count)" 0
	relay_rule status=302 header='Location: /again'
	run -1 cachepipe restore --store "$RELAY" key
	contains "$output" 'redirects more than 8 times'
}

@test "certificates are checked, and a private CA and the proxy variables are honoured" {
	use_nginx tls
	random_file tree/noise 1K
	run -1 cachepipe save key tree
	contains "$output" certificate
	contains "$output" --cacert
	relay_start "$SERVER"
	https_proxy=$RELAY no_proxy=127.0.0.1 cachepipe save -q --cacert "$CA_FILE" key tree
	equal "$(relay_count)" 0
	https_proxy=$RELAY restores --cacert "$CA_FILE"
	equal "$(relay_count ^CONNECT)" 1
}

@test "the system's CAs are trusted, whether in its directory or only in its bundle" {
	library=$(LD_DEBUG=libs cachepipe --version 2>&1 | sed -n 's|.*calling init: \(.*/libcurl.*\)|\1|p')
	grep -qax -z /etc/ssl/certs "$library" || impossible 'this libcurl keeps its CAs elsewhere'
	use_nginx tls
	mkdir certs
	mount_bind certs /etc/ssl/certs
	cp "$CA_FILE" certs/ca-certificates.crt
	mounted cachepipe restore -q key
	cp "$CA_FILE" "certs/$(openssl x509 -noout -hash -in "$CA_FILE").0"
	openssl req -x509 -nodes -newkey ed25519 -subj /CN=other -keyout /dev/null -out certs/ca-certificates.crt
	mounted cachepipe restore -q key
	rm certs/*.0
	run -1 mounted cachepipe restore key
	contains "$output" certificate
}

@test "a token is sent, trimmed; a wrong one is named but not shown" {
	use_nginx bearer
	random_file tree/noise 1K
	CACHEPIPE_TOKEN=$HTTP_TOKEN$'\n' cachepipe save -q key tree
	restores --header "Authorization: Bearer $HTTP_TOKEN"
	CACHEPIPE_TOKEN=hush run -1 cachepipe restore -v key
	contains "$output" 'HTTP 401 Unauthorized (check the credentials'
	lacks "$output" hush
	CACHEPIPE_TOKEN=$'a\r\nX-More: b' run -2 cachepipe restore key
}

@test "a login page that is answered with 200 is neither an archive nor a save" {
	relay_start
	relay_rule status=200 header='Content-Type: text/html' body='<!DOCTYPE html><title>Sign in</title>'
	echo text >file
	for command in 'restore key' 'restore --lookup-only key' 'save key file' 'save --overwrite key file'; do
		# shellcheck disable=SC2086 # Several words.
		run -1 cachepipe $command --store "$RELAY"
		contains "${output,,}" 'not an archive'
		contains "$output" HTML
	done
}

@test "WebDAV's directories are made when it asks for them, and Azure is told the blob's type" {
	use_nginx
	use_relay
	echo text >file
	relay_rule method=PUT nth=1 status=409
	relay_rule method=MKCOL status=201
	equal "$(result_of save key file)" saved
	equal "$(relay_count ^MKCOL)" 1
	cachepipe save -q --store "$CACHEPIPE_STORE?sv=1&sig=abc" blob file
	equal "$(relay_count '^PUT [^ ]*/blob.tar.zst\?sv=1&sig=abc.*x-ms-blob-type: BlockBlob')" 1
}

@test "a listing that is too long is refused" {
	saved_behind_relay nginx 1K
	truncate -s 65M long
	relay_rule method=GET status=200 body-file="$PWD/long"
	run -1 cachepipe ls
	contains "$output" 'longer than the limit'
}
