# ls, rm, prune, inspect, verify and key.
# shellcheck disable=SC2154 # bats sets $stderr.
load ../lib/harness

setup() {
	harness_setup
	use_directory
	sample_tree tree
}

keys() {
	output_of cachepipe ls --json "$@" | jq -r 'map(.key) | join(" ")'
}

# saved KEY DAYS: an archive of that age in the directory store.
saved() {
	cachepipe save -q "$1" tree
	touch -d "$2 days ago" "$CACHEPIPE_STORE/$1.tar.zst"
}

@test "ls, rm and prune work on every kind of store" {
	for use in use_directory use_minio use_garage use_nginx 'use_nginx dav'; do
		$use
		equal "$(cachepipe ls --json)" '[]'
		for key in b/é a-2 a-1; do
			cachepipe save -q "$key" tree
		done
		equal "$(keys)" 'a-1 a-2 b/é'
		equal "$(keys a-)" 'a-1 a-2'
		equal "$(cachepipe rm --json absent b/é | jq -c 'map(.removed)')" '[false,true]'
		equal "$(cachepipe prune --older-than 1h --json)" '[]'
		cachepipe prune --max-size 0 a-1
		equal "$(keys)" a-2
	done
}

@test "ls gives each key's time and size" {
	cachepipe save key tree
	touch -d '2024-05-17 09:30:00 UTC' "$CACHEPIPE_STORE/key.tar.zst"
	cachepipe ls | grep -qxE '2024-05-17T09:30:00Z +[0-9.]+ KiB  key'
	equal "$(cachepipe ls --json | jq -c .)" \
		"[{\"key\":\"key\",\"bytes\":$(stat -c %s "$CACHEPIPE_STORE/key.tar.zst"),\"modified\":\"2024-05-17T09:30:00Z\"}]"
}

@test "a store that cannot list fails ls and prune" {
	use_nginx no-index
	cachepipe save key tree
	run -1 cachepipe ls
	contains "$output" 'cannot list'
	run -1 cachepipe prune --max-size 0
}

@test "rm takes templates and URLs, and removes nothing if one is bad" {
	saved a-linux 0
	saved b 0
	run -2 cachepipe rm b '{nonsense}'
	equal "$(keys)" 'a-linux b'
	cachepipe rm 'a-{os}' "file://$CACHEPIPE_STORE/b.tar.zst"
	equal "$(keys)" ''
}

@test "--read-only and --dry-run remove nothing" {
	saved key 9
	cachepipe rm --read-only key
	CACHEPIPE_READ_ONLY=true cachepipe prune --max-size 0
	run -0 cachepipe prune --dry-run --older-than 1d
	contains "$output" 'Would remove key ('
	equal "$(keys)" key
}

@test "prune removes by age, then the oldest until the rest fit" {
	saved c 30
	saved a 10
	saved d 5
	saved b 1
	size=$(stat -c %s "$CACHEPIPE_STORE/a.tar.zst")
	cachepipe prune --older-than 14d
	equal "$(keys)" 'a b d'
	cachepipe prune --max-size $((3 * size))
	equal "$(keys)" 'a b d'
	equal "$(cachepipe prune --max-size $((2 * size - 1)) --json | jq -c 'map(.key)')" '["a","d"]'
	equal "$(keys)" b
}

@test "prune neither removes nor counts what is not cachepipe's own" {
	saved ours 9
	cachepipe save --store "$CACHEPIPE_STORE/nested" inner tree
	random_file "$CACHEPIPE_STORE/noise.tar.zst" 1M
	tar -c tree | zstd >"$CACHEPIPE_STORE/theirs.tar.zst"
	cp "$CACHEPIPE_STORE"/{ours.tar.zst,backup}
	touch "$CACHEPIPE_STORE/empty.tar.zst"
	before=$(find "$CACHEPIPE_STORE" -type f ! -name ours.tar.zst | sort)
	cachepipe prune --max-size 500K
	contains "$(keys)" ours
	run -0 cachepipe prune --max-size 0 --older-than 0
	contains "$output" 'Left alone 3'
	equal "$(find "$CACHEPIPE_STORE" -type f | sort)" "$before"
}

@test "prune goes on past an object that it cannot read, and then fails" {
	saved locked 9
	saved old 9
	chmod 0 "$CACHEPIPE_STORE/locked.tar.zst"
	run -1 as_user cachepipe prune --older-than 1d
	contains "$output" 'Permission denied'
	equal "$(keys)" locked
}

@test "prune removes a temporary file only once it is a day old" {
	mkdir "$CACHEPIPE_STORE"
	leftover=$CACHEPIPE_STORE/.key.tar.zst.cachepipe-abcdefghijkl
	touch -d '23 hours ago' "$leftover"
	cachepipe prune --older-than 0
	[[ -e $leftover ]]
	touch -d '25 hours ago' "$leftover"
	cachepipe prune --older-than 30d --dry-run
	[[ -e $leftover ]]
	cachepipe prune --older-than 30d
	[[ ! -e $leftover ]]
}

@test "prune leaves a young multipart upload alone, and aborts an old one" {
	use_garage
	s3 POST 'cache/key.tar.zst?uploads' >/dev/null
	cachepipe prune --older-than 0
	equal "$(s3_uploads)" cache/key.tar.zst
	s3 GET '?uploads' | sed -E 's/<Initiated>[0-9]{4}/<Initiated>2001/' >aged
	use_relay
	relay_rule method=GET path=uploads status=200 "body-file=$PWD/aged"
	cachepipe prune --older-than 30d
	equal "$(s3_uploads)" ''
}

@test "inspect shows paths, counts, sizes and the largest directories" {
	cachepipe save key tree absent '!*.log'
	run -0 --separate-stderr cachepipe inspect key
	for part in 'Key       key' ratio 'symlinks: 2, hard links: 1' 'Asked for absent' 'Excluded  *.log' \
		'File sizes' 'under 256.00 KiB' 'Largest directories' tree/lib; do
		contains "$output" "$part"
	done
	cachepipe inspect --json key | jq -e --argjson entries "$(find tree -printf . | wc -c)" '
		.entries == $entries and .listing == [] and .archive.paths[0].name == "tree" and
		(.archive.histogram | map(.files) | add) == .files and
		.archive.histogram[0] == {min_bytes: 0, max_bytes: 0, files: 1}'
}

@test "inspect fetches a small part of the archive" {
	use_nginx
	random_file tree/large 24M
	cachepipe save key tree
	cachepipe inspect --json key | jq -e '.io.transferred_bytes < .archive_bytes / 10'
}

@test "inspect --files lists every entry, each on one line" {
	touch $'tree/two\nlines'
	cachepipe save key tree
	run -0 --separate-stderr cachepipe inspect --files key
	equal "${#lines[@]}" "$(find tree -printf . | wc -c)"
	contains "$output" '-rwxr-xr-x           21  2021-03-04T05:06:07Z  tree/bin/hello'
	contains "$output" 'tree/bin/link -> ../lib/module-2.js'
	contains "$output" 'tree/two\nlines'
	cachepipe inspect --files --json key | jq -j '.listing[] | .name, "\u0000"' | sort -z >listed
	find tree -print0 | sort -z | cmp - listed
}

@test "verify finds damage and writes nothing" {
	cachepipe save key tree
	mkdir empty
	run -0 cachepipe verify -C empty key
	contains "$output" 'Every check passed'
	printf damage | dd of="$CACHEPIPE_STORE/key.tar.zst" bs=1 seek=100000 conv=notrunc status=none
	run -1 cachepipe verify -C empty key
	equal "$(find empty "$TMPDIR" -mindepth 1)" ''
	run -1 --separate-stderr cachepipe inspect --files --json key
	jq -e '.result == "error" and .archive == null' <<<"$output"
}

@test "inspect and verify treat a miss as restore does" {
	for command in inspect verify; do
		run -0 cachepipe "$command" absent
		contains "$output" 'Cache miss'
		run -3 cachepipe "$command" --fail-on-miss absent
	done
}

@test "key prints the expansion, and needs no store" {
	equal "$(CACHEPIPE_STORE=nonsense://x NAME=value cachepipe key '{env:NAME}-{{-{os}')" 'value-{-linux'
	equal "$(cachepipe key --json 'k-{os}')" '{"key": "k-linux"}'
}
