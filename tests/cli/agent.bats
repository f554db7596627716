# Agents that are small, full, confined or shared.
load ../lib/harness

setup() {
	harness_setup
	use_directory
	sample_tree tree
}

@test "a destination that fills up is named, and is left as it was" {
	random_file tree/large 3M
	cachepipe save key tree
	tar -cf theirs tree
	mount_tmpfs out 1M
	for key in key "file://$PWD/theirs"; do
		run -1 mounted cachepipe restore -C out "$key"
		contains "$output" "in $PWD/out: No space left on device"
		equal "$(mounted ls -A out)" ''
	done
}

@test "a TMPDIR that is missing or read-only does not matter without a spill" {
	use_minio
	mkdir -m 555 read-only
	for name in absent read-only; do
		TMPDIR=$PWD/$name as_user cachepipe save "$name" tree
		TMPDIR=$PWD/$name as_user cachepipe restore -C "out-$name" "$name"
		same_tree tree "out-$name/tree"
	done
}

@test "64 descriptors are enough for a deep tree, many PATHs and many workers" {
	use_minio
	mkdir -p "tree/$(printf 'd/%.0s' {1..150})" packages/{1..80}/modules
	random_file tree/large 20M
	(
		ulimit -n 64
		cachepipe save -j32 key tree 'packages/*/modules'
		cachepipe restore -j32 -C out key
		mkdir -p "out/tree/$(printf 'stale/%.0s' {1..150})"
		cachepipe restore -j32 -C out --clean --staging file key tree 'packages/*/modules'
	)
	same_tree tree out/tree
	[[ -d out/packages/80/modules ]]
}

@test "a small memory budget means fewer workers, and the largest default frame restores within it" {
	! sanitized || impossible "sanitizers take memory of their own"
	need /usr/bin/time
	random_file tree/large 100M
	/usr/bin/time -o peak -f %M cachepipe save -j64 --memory 48M key tree
	(($(<peak) < 80 << 10))
	/usr/bin/time -o peak -f %M cachepipe restore -j64 --memory 48M -C out key
	(($(<peak) < 80 << 10))
	cmp tree/large out/tree/large
}

@test "workers and buffers are sized to the cores and the memory that may be used" {
	! sanitized || impossible "sanitizers cannot run in so few addresses"
	run -0 taskset -c "$(taskset -cp $$ | grep -oP ': \K\d+')" cachepipe save -v one tree
	contains "$output" 'Workers: 1,'
	! is_static || impossible "mimalloc reserves more addresses than that"
	random_file tree/large 40M
	run -0 prlimit --as=$((256 << 20)) cachepipe save -v -j64 --store other many tree
	contains "$output" 'Workers: 7,'
}

@test "without openat2, renameat2, statx and getrandom it works, and follows no symlink" {
	mkdir elsewhere
	helper forge tar attack "s:link:$PWD/elsewhere" f:link/file:x
	for cause in ENOSYS EPERM; do
		"$TOOLS/deny" "$cause" cachepipe save "$cause" tree
		mkdir -p "$cause/tree/bin"
		ln -s "$PWD/elsewhere" "$cause/tree/lib"
		for _ in 1 2; do
			"$TOOLS/deny" "$cause" cachepipe restore -C "$cause" "$cause"
			same_tree tree "$cause/tree"
		done
		run -1 "$TOOLS/deny" "$cause" cachepipe restore -C "$cause" - <attack
		equal "$(ls -A elsewhere)" ''
	done
}

@test "a restore merges over a lower layer of overlayfs" {
	cachepipe save key tree
	mkdir -p lower/tree/{lib/deep,nothing} out
	echo old | tee lower/tree/{lib/module-1.js,lib/stale,bin}
	mount_tmpfs layers 8M
	mounted mkdir layers/{upper,work}
	mounted mount -t overlay -o lowerdir=lower,upperdir=layers/upper,workdir=layers/work none out ||
		impossible "no overlayfs"
	for _ in 1 2; do
		mounted cachepipe restore -C out --clean key tree
		mounted same_tree tree out/tree
	done
}

@test "restores into one directory at once all end with whole files, and leave nothing behind" {
	mkdir tree/many
	(cd tree/many && seq 500 | xargs touch)
	cachepipe save key tree
	for _ in new existing; do
		ids=()
		for _ in 1 2 3 4; do
			background cachepipe restore -C out key tree
			ids+=($!)
		done
		for id in "${ids[@]}"; do
			wait "$id"
		done
		same_tree --below tree out/tree
		equal "$(ls -A out)" tree
	done
}

@test "a restore leaves another's staging alone, and a save does not pack it" {
	cachepipe save - tree >archive
	mkdir -p out/tree
	mkfifo pipe
	background sh -c 'exec cachepipe restore -C out - <pipe'
	slow=$!
	exec {feed}>pipe
	head -c -50 archive >&"$feed"
	eventually compgen -G 'out/tree/.cachepipe-stage-*'
	cachepipe restore -C out --clean - tree <archive
	compgen -G 'out/tree/.cachepipe-stage-*'
	cachepipe save -C out again tree
	tail -c 50 archive >&"$feed"
	exec {feed}>&-
	wait "$slow"
	same_tree tree out/tree
	cachepipe restore -C copy again
	same_tree tree copy/tree
}

@test "a half-merged tree is not saved, fails a miss, and is healed by a restore or by deleting it" {
	cachepipe save key tree
	cachepipe restore -C out key
	touch out/tree/.cachepipe-incomplete
	for path in tree tree/lib .; do
		run -1 cachepipe save -C out other "$path"
		contains "$output" 'half restored'
	done
	run -4 cachepipe restore -C out --soft-fail absent tree
	run -4 cachepipe restore -C out absent
	cachepipe restore -C out key
	same_tree tree out/tree
	touch out/tree/.cachepipe-incomplete
	rm -r out/tree
	cachepipe restore -C out absent tree
}
