# What every kind of store must do alike.

load ../lib/harness
load ../lib/stores

odd_keys_work() {
	local key long keys

	long=$(printf 'é%.0s' {1..256})
	keys=('a/b+c%2F=&d e' .. ../escape a a/b A .dot "$long" "${long%é}x")
	mkdir tree
	for key in "${keys[@]}"; do
		echo "$key" >tree/key
		cachepipe save -q "$key" tree
	done
	for key in "${keys[@]}"; do
		cachepipe restore -q "$key"
		equal "$(<tree/key)" "$key"
	done
	equal "$(listed)" "$(printf '%s\n' "${keys[@]}" | sort)"
	equal "$(listed a)" $'a\na/b\na/b+c%2F=&d e'
	equal "$(listed "${long%é}x")" "${long%é}x"
	equal "$(field .matched_key restore none --fallback a/b+)" 'a/b+c%2F=&d e'
	cachepipe rm -q "${keys[@]}"
	equal "$(listed)" ''
}

@test "any key works in a directory, and stays inside it" {
	use_directory
	odd_keys_work
	equal "$(ls -A "$SCRATCH")" $'home\nstore\ntmp\nwork'
	equal "$(ls -A "$CACHEPIPE_STORE")" ''
}

@test "any key works on MinIO" {
	use_minio
	CACHEPIPE_STORE="$CACHEPIPE_STORE/with space+plus" odd_keys_work
}

@test "any key works on Garage" {
	use_garage
	CACHEPIPE_STORE="$CACHEPIPE_STORE/with space+plus/" odd_keys_work
}

@test "any key works on nginx, listed by its index" {
	use_nginx
	odd_keys_work
}

@test "any key works on nginx, listed by WebDAV" {
	use_nginx dav
	odd_keys_work
}

@test "a large archive comes back from every store, through memory and through files" {
	random_file tree/noise 11M
	for store in directory minio garage nginx 'nginx no-ranges'; do
		eval "use_$store"
		equal "$(field '[.spill[]] | add' save memory tree)" 0
		equal "$(field '.spill.bytes == .archive_bytes' save file tree --staging file)" true
		equal "$(field '[.spill[]] | add' restore -C "$(fresh)" file)" 0
		same_tree tree out/tree
		equal "$(field '.spill.bytes >= .archive_bytes' restore -C "$(fresh)" memory --staging file)" true
		same_tree tree out/tree
	done
}

@test "a key is not matched by a longer one, nor from a nested store" {
	echo text >file
	for store in directory minio nginx; do
		"use_$store"
		equal "$(listed)" ''
		cachepipe save -q d64x file
		cachepipe save -q --store "$CACHEPIPE_STORE/d64" d64 file
		equal "$(result_of restore d64)" miss
		equal "$(listed d64)" d64x
	done
}

@test "a miss, and a save on a key that exists, are one round trip" {
	echo text >file
	for store in minio nginx; do
		"use_$store"
		cachepipe save -q key file
		use_relay
		equal "$(field '[.result, .io.errors] | @text' restore other)" '["miss",0]'
		equal "$(result_of save key file)" exists
		equal "$(relay_count)" 2
	done
}

@test "fallbacks are tried in order: by name, then newest by prefix, then in the next store" {
	use_directory
	echo text >file
	for key in go-old go-new go-mid npm- npm-new; do
		cachepipe save -q "$key" file
	done
	touch -d '2 hours ago' "$CACHEPIPE_STORE"/{go-old,npm-}.tar.zst
	touch -d '1 hour ago' "$CACHEPIPE_STORE/go-mid.tar.zst"
	equal "$(field .matched_key restore key --fallback none- --fallback go- --fallback npm-)" go-new
	equal "$(field .matched_key restore key --fallback npm- --fallback go-)" npm-
	equal "$(field .matched_key restore go-old --store empty --fallback-store "$CACHEPIPE_STORE" --fallback go-)" go-old
	run -0 cachepipe restore key --fallback none- --fallback-store empty
	contains "$output" "key 'key' in $CACHEPIPE_STORE"
	contains "$output" "prefix 'none-' in empty"
	[ ! -e empty ]
}

@test "the newest match is chosen though it is on the last page" {
	echo text >file
	for store in minio garage; do
		"use_$store"
		for key in k-{1..7}; do
			cachepipe save -q "$key" file
		done
		use_relay
		equal "$("$TOOLS/scaled" restore --json none --fallback k- | jq -r .matched_key)" k-7
		equal "$(relay_count continuation-token)" 3
		relay_rule path=list-type status=200 \
			'body=<ListBucketResult><IsTruncated>true</IsTruncated><NextContinuationToken>a</NextContinuationToken></ListBucketResult>'
		run -1 cachepipe ls
		contains "$output" 'repeats one page for ever'
	done
}

@test "on a store that cannot list, a fallback is an exact name and a miss says so" {
	use_nginx no-index
	echo text >file
	cachepipe save -q go-1 file
	equal "$(field .matched_key restore key --fallback go-1)" go-1
	run -0 cachepipe restore key --fallback go-
	contains "$output" 'the store cannot list'
}

@test "of eight jobs that save one key, one is killed and one whole archive remains" {
	for job in {1..8}; do
		random_file "$job/tree/noise" 6M
	done
	for store in directory minio garage nginx; do
		"use_$store"
		jobs=()
		for job in {1..8}; do
			background cachepipe save -q --part-size 5M -C "$job" key tree
			jobs+=($!)
		done
		kill -KILL "${jobs[3]}" || true
		for job in 0 1 2 4 5 6 7; do
			wait "${jobs[job]}"
		done
		cachepipe restore -q --fail-on-miss -C "$(fresh)" key
		restored=$(cksum <out/tree/noise)
		equal "$(cksum [1-8]/tree/noise | grep -c "^$restored ")" 1
	done
}

@test "a spill directory matters only when a spill is needed, and a full one publishes nothing" {
	use_minio
	random_file tree/noise 20M
	TMPDIR=/nonexistent cachepipe save -q --memory 32M key tree
	TMPDIR=/nonexistent cachepipe restore -q --memory 32M key
	run -1 cachepipe save --memory 32M --spill-limit 1M "$(presign PUT cache/limited)" tree
	contains "$output" "cannot spill to $TMPDIR"
	mount_tmpfs small 1m
	run -1 mounted cachepipe save --staging file --spill-dir small other tree
	contains "$output" 'cannot spill to small: No space left on device'
	equal "$(mounted ls -A small)$(ls -A "$TMPDIR")$(s3_uploads)" ''
	equal "$(s3_objects)" cache/key.tar.zst
}

@test "a local store that fills up is named, and keeps nothing" {
	random_file tree/noise 2M
	mount_tmpfs small 1m
	run -1 mounted cachepipe save --store small key tree
	contains "$output" 'cannot write to the store small: No space left on device'
	equal "$(mounted ls -A small)" ''
}

@test "without unnamed files, a local store still publishes whole archives and leaves nothing else" {
	need strace
	! sanitized || impossible 'the sanitizers do not run under strace'
	use_directory
	mkdir "$CACHEPIPE_STORE"
	for text in first second; do
		echo "$text" >file
		strace -fo trace -P "$CACHEPIPE_STORE/." -e inject=/^open:error=EOPNOTSUPP \
			cachepipe save -q --overwrite key file
		grep -q 'O_TMPFILE.*INJECTED' trace
	done
	equal "$(ls -A "$CACHEPIPE_STORE")" key.tar.zst
	equal "$(tar --zstd -xOf "$CACHEPIPE_STORE/key.tar.zst" file)" second
}

@test "an archive that another machine replaces on NFS is read again" {
	need strace
	! sanitized || impossible 'the sanitizers do not run under strace'
	use_directory
	random_file tree/noise 1M
	cachepipe save -q key tree
	strace -o trace -P "$CACHEPIPE_STORE/key.tar.zst" -e inject=pread64:error=ESTALE:when=1 \
		cachepipe restore -q -C "$(fresh)" key
	grep -q 'ESTALE.*INJECTED' trace
	same_tree tree out/tree
}

@test "a write to standard output that fails only at close is a failure" {
	need strace
	! sanitized || impossible 'the sanitizers do not run under strace'
	echo text >file
	touch archive
	run -1 strace -fo trace -P "$PWD/archive" -e inject=close:error=EDQUOT \
		bash -c 'exec cachepipe save - file >archive'
	[[ $output =~ 'cannot write to standard output: '('Disk quota'|Quota)' exceeded' ]] # glibc's words, or musl's
}

@test "a broken link in a local store does not hide its keys" {
	use_directory
	echo text >file
	cachepipe save -q key-1 file
	ln -s key-1.tar.zst/beneath "$CACHEPIPE_STORE/link"
	equal "$(result_of restore -C "$(fresh)" --fallback key- key-2)" fallback
}

@test "64 descriptors are enough for any number of connections" {
	use_minio
	random_file tree/noise 16M
	(
		ulimit -n 64
		cachepipe save -q --connections 64 --staging file key tree
		cachepipe restore -q --connections 64 --staging file -C "$(fresh)" key
	)
	same_tree tree out/tree
}

# Beside the signal watcher's, there is a descriptor for a cancellation to ring only during such a wait.
waits_for_pipe() {
	[[ $(readlink "/proc/$1/fd/"*) == *eventfd*eventfd* ]]
}

@test "an archive goes through a pipe, and a signal ends a wait for one" {
	random_file tree/noise 3M
	cachepipe save -q - tree | cachepipe restore -q -C "$(fresh)" -
	same_tree tree out/tree
	mkfifo pipe
	for command in 'restore - <>pipe' 'save - tree 1<>pipe'; do
		background bash -c "exec cachepipe $command"
		eventually waits_for_pipe $!
		dies_of TERM $!
	done
}

@test "a bad location is a usage error that quotes no secret" {
	for store in ftp://user:hush@host/x http:/host http:// 'http://user:hush@host:port/x' s3:// \
		s3://key:hush@bucket s3://bucket/a/../b file://relative/path; do
		run -2 cachepipe restore --store "$store" key
		lacks "$output" hush
	done
	run -2 cachepipe restore --store s3://bucket --endpoint 127.0.0.1:1 key
	contains "$output" 'must start with http://'
}

@test "staging in a file waits rather than pass --spill-limit" {
	use_minio
	random_file tree/large 40M
	cachepipe save --staging file --spill-limit 20M key tree
	cachepipe restore --staging file --spill-limit 9M -C out key
	same_tree tree out/tree
}
