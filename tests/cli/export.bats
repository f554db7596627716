# Any cache as a plain archive.
load ../lib/harness
load ../lib/stores

setup() {
	harness_setup
	use_directory
	sample_tree tree
}

@test "an incremental cache becomes an archive that tar and cachepipe restore" {
	need zstd
	random_file tree/large 9M
	truncate -s 3M tree/holes tree/one-hole
	echo end >>tree/holes
	cachepipe save --incremental key tree
	run -0 cachepipe export key cache.tar.zst
	contains "$output" 'Exported key'

	tar --zstd -xpf cache.tar.zst -C "$(fresh)"
	same_tree tree out/tree
	cachepipe restore -C "$(fresh)" - <cache.tar.zst
	same_tree tree out/tree
	cachepipe export key - | cmp - cache.tar.zst
	cachepipe save - tree | cmp - cache.tar.zst

	cp cache.tar.zst "$CACHEPIPE_STORE/plain.tar.zst"
	cachepipe restore --split 0.5 -C "$(fresh)" plain
	same_tree tree out/tree
}

@test "a hard link between two PATHs becomes a copy" {
	mkdir second
	ln tree/lib/noise second/one
	ln tree/lib/noise second/two
	cachepipe save --incremental key tree second
	cachepipe export key - | cachepipe restore -C out -
	cmp tree/lib/noise out/tree/lib/noise
	same_tree second out/second
}

@test "the record of the sources goes along" {
	mkdir project
	echo source >project/main.c
	touch -d @1600000000 project/main.c
	mv tree project
	cachepipe save -C project --incremental --sources . key tree
	cachepipe export key cache.tar.zst
	touch project/main.c
	rm -r project/tree
	cachepipe restore -C project --sources . - tree <cache.tar.zst
	equal "$(stat -c %Y project/main.c)" 1600000000
}

@test "a plain archive is copied, and another tool's is compressed with zstd" {
	need zstd
	cachepipe save key tree
	cachepipe export key - | cmp - "$CACHEPIPE_STORE/key.tar.zst"

	tar --posix -czf "$CACHEPIPE_STORE/other.tar.zst" tree
	cachepipe export other - | zstd -d | cmp - <(gzip -d <"$CACHEPIPE_STORE/other.tar.zst")
}

@test "a miss, damage or a stranger's cache writes nothing" {
	need openssl
	openssl genpkey -algorithm ed25519 -out own.pem
	openssl pkey -in own.pem -pubout -out own.pub
	echo earlier >"$(fresh)/file"
	run -3 cachepipe export absent out/file

	for kind in incremental no-incremental; do
		cachepipe save "--$kind" --sign-key own.pem "signed-$kind" tree
		cachepipe export --trust own.pub "signed-$kind" - | cachepipe verify -
		cachepipe save "--$kind" "$kind" tree
		run -1 cachepipe export --trust own.pub "$kind" out/file
		contains "$output" unsigned
	done
	find "$CACHEPIPE_STORE"/{@packs,no-incremental.tar.zst} -type f -exec truncate -s -1 {} +
	for kind in incremental no-incremental; do
		run -1 cachepipe export "$kind" out/file
		run -1 --separate-stderr cachepipe export "$kind" -
		equal "$output" ''
	done
	equal "$(ls -A out) $(<out/file)" 'file earlier'
}

@test "mistakes in the call are named" {
	cachepipe save key tree
	run -2 cachepipe export key
	contains "$output" 'needs a FILE'
	run -2 cachepipe export --json key -
	contains "$output" 'standard output is taken'
	run -1 cachepipe export key absent/file
	contains "$output" 'cannot write to absent/file'
	run -1 cachepipe export key /dev/full
	contains "$output" 'No space left'
}
