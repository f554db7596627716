# The three figures on real runs. tests/unit/measure/ledger.c proves the arithmetic on scripted ones.
load ../lib/harness

setup() {
	harness_setup
	use_directory
}

# blames STAGE: it has most of the elapsed time in the report.
blames() {
	jq -e ".stall.$1_s > .elapsed_s / 2" report || fail "expected $1 to be blamed: $(jq -c .stall report)"
}

slowed() {
	MEDDLE_SLOW=$1 LD_PRELOAD=$TOOLS/meddle.so "${@:2}"
}

# Each figure is rounded to the millisecond or finer. The program's clock runs within the outside one.
adds_up() {
	local start=$EPOCHREALTIME

	cachepipe "$@" --json=report
	jq -e --argjson start "$start" --argjson finish "$EPOCHREALTIME" '
		((.stall | add) - .elapsed_s | fabs) < 0.002 and all(.stall[]; . >= 0) and
		.elapsed_s <= $finish - $start and .elapsed_s >= 0.1' report
}

@test "the figures sum to the elapsed time, at any workers, with and without a spill or a split" {
	use_nginx
	use_relay
	relay_rule nth=1- delay=0.1
	sample_tree tree
	random_file tree/large 2M
	for workers in 1 2 8; do
		for staging in memory file; do
			adds_up save -j "$workers" --staging "$staging" --frame-size 256K --overwrite key tree
		done
		adds_up restore -j "$workers" -C out key
		adds_up restore -j "$workers" -C out --staging file --split 0.5 key
	done
}

@test "a throttled link is blamed, in both directions, however busy the workers behind it" {
	use_minio
	use_relay
	relay_rule total-rate=2M
	random_file tree/large 3M
	(cd tree && seq 400 | xargs touch)
	slowed openat cachepipe save -j2 --frame-size 256K --json=report key tree
	blames network
	mv tree/large tree/z-large
	slowed openat cachepipe restore -j2 -C out --json=report key
	blames network
}

@test "a high level is blamed on compression" {
	mkdir tree
	seq 400000 >tree/numbers
	cachepipe save --level 19 --json=report key tree
	blames codec
}

@test "much to decompress and little to write is blamed on decompression" {
	need zstd
	mkdir tree
	head -c 300M /dev/zero | tr '\0' x >tree/large
	echo small >small
	tar -cf - tree small | gzip -1 >archive
	cachepipe restore -C out --json=report - small <archive
	blames codec
}

@test "many tiny files on a slow disk are blamed on files, and do not inflate the download" {
	use_nginx
	mkdir tree
	(cd tree && seq 1500 | xargs touch)
	slowed openat cachepipe save -j2 --json=report key tree
	blames files
	tar -cf theirs tree
	for key in key "file://$PWD/theirs"; do
		slowed openat cachepipe restore -j2 -C out --json=report "$key"
		blames files
	done
}

@test "a slow commit is blamed on the upload" {
	need_preload
	sample_tree tree
	slowed linkat cachepipe save --json=report key tree
	blames network
}

@test "a slow consumer does not inflate its producer" {
	random_file tree/large 24M
	cachepipe save --frame-size 1M --json=report - tree | { sleep 2 && cat >/dev/null; }
	blames network
}
