# A restore in two arms. tests/unit/pipeline/split.c has the executor's own promises.
load ../lib/harness

setup() {
	harness_setup
	use_directory
	mkdir tree
	(cd tree && seq 1001 1496 | xargs touch)
	random_file tree/1250-large 300K
	echo linked >tree/0-first
	ln tree/0-first tree/z-last
}

arms() {
	jq -r '[.split.arms[] | "\(.first_entry)+\(.entries)"] | join(" ")' report
}

@test "the tree is the same at every share, with a hard link across the boundary" {
	cachepipe save --frame-size 64K key tree
	for share in 0 0.13 0.5 0.6 0.87 1 auto; do
		cachepipe restore -C "out-$share" --split "$share" --json=report key
		same_tree tree "out-$share/tree"
		equal "$(jq '[.entries, ([.split.arms[].entries] | add)] | unique[]' report)" 500
	done
}

@test "the report gives the counts that were used, and only the arms that ran" {
	cachepipe save key tree
	cachepipe restore -C out --json=report --split 0.5975 --split-granularity 4 key
	equal "$(arms)" '0+300 300+200'
	jq -e '.split.marshal_s > 0 and all(.split.arms[]; .workers >= 1 and .elapsed_s > 0)' report
	cachepipe restore -C out --json=report --split 1 --split-granularity 8 key
	equal "$(arms)" '0+496 496+4'
	cachepipe restore -C out --json=report --split 0 key
	equal "$(arms)" 0+500
}

@test "it works from every store that can seek" {
	for store in use_minio use_garage use_nginx; do
		$store
		cachepipe save --frame-size 64K key tree
		cachepipe restore -C "$store" --split 0.5 key
		same_tree tree "$store/tree"
	done
}

@test "both arms download at once" {
	use_nginx
	random_file tree/0-large 6M
	random_file tree/y-large 6M
	cachepipe save key tree
	use_relay
	relay_rule method=GET nth=3- hold=ranges
	background cachepipe restore -C out --split 0.5 --connections 2 key
	restore=$!
	eventually relay_saw 'bytes=[0-9]{5,6}-'
	eventually relay_saw 'bytes=6[0-9]{6}-'
	relay_release ranges
	wait "$restore"
	same_tree tree out/tree
}

@test "another tool's archive, or a server without ranges, is refused before anything is written" {
	tar -cf theirs tree
	run -2 cachepipe restore -C out --split 0.5 "file://$PWD/theirs"
	contains "$output" 'needs an archive with an index'
	use_nginx no-ranges
	random_file tree/large 3M
	cachepipe save key tree
	run -2 cachepipe restore -C out --split 0.5 key
	contains "$output" 'serves ranges'
	[[ ! -e out ]]
}

@test "a failed arm fails the restore, and there is no short tree" {
	random_file tree/y-large 1M
	cachepipe save --frame-size 64K key tree
	printf damage | dd of="$CACHEPIPE_STORE/key.tar.zst" bs=1K seek=1000 conv=notrunc status=none
	run -1 cachepipe restore -C out --split 0.5 key
	contains "$output" damaged
	[[ ! -e out ]]
}
