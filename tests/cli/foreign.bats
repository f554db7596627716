# Other tools' archives.
load ../lib/harness

setup() {
	harness_setup
	use_directory
	sample_tree tree
	random_file tree/large 3M
}

@test "tar, gzip, zstd, long windows and pzstd restore from standard input" {
	need zstd pzstd
	tar --posix -cf plain tree
	for filter in cat gzip zstd 'zstd --long=30' 'zstd --long=31' pzstd; do
		$filter <plain >archive
		run -0 cachepipe restore -C out - <archive
		contains "$output" 'on decompression'
		same_tree tree out/tree
		rm -r out
	done
}

@test "they restore from every store, by key" {
	need zstd
	tar --posix --zstd -cf archive tree
	use_minio
	s3 PUT cache/key.tar.zst -T archive
	cachepipe restore -C from-s3 key
	for kind in '' no-ranges; do
		use_nginx "$kind"
		curl -qf -T archive "$CACHEPIPE_STORE/key.tar.zst"
		cachepipe restore -C "from-http$kind" key
	done
	for out in from-*; do
		same_tree tree "$out/tree"
	done
}

@test "long names, long links and holes come back from every dialect, as from its maker" {
	need bsdtar
	mkdir "tree/$(printf 'd%.0s' {1..120})"
	ln -s "$(printf 'l%.0s' {1..300})" tree/long-link
	truncate -s 40M tree/holes
	printf data | dd of=tree/holes bs=1M seek=20 conv=notrunc status=none
	for maker in 'tar -S --format=gnu' 'tar -S --format=oldgnu' 'tar --posix --sparse-version=0.0' \
		'tar --posix --sparse-version=0.1' 'tar --posix -S' 'bsdtar --format=pax' 'bsdtar -z'; do
		$maker -cf - tree >archive
		mkdir theirs
		${maker%% *} -C theirs -xpf archive
		cachepipe restore -C ours - <archive
		same_tree theirs/tree ours/tree
		(($(stat -c %b ours/tree/holes) < 1000))
		rm -r theirs ours
	done
}

@test "an archive of a dot is the working directory" {
	tar --posix -C tree -cf archive .
	cachepipe restore -C out - <archive
	same_tree tree out
	cachepipe restore -C out - <archive
	same_tree tree out
}

@test "of two entries with one name the later wins, and earlier hard links keep the earlier file" {
	helper forge tar archive f:a:first h:b:a f:a:second d:kind f:kind:file f:other:file d:other f:other/x:in h:c:b h:c:c
	cachepipe restore -j4 -C out - <archive
	equal "$(cd out && cat a b c kind other/x)" secondfirstfirstfilein
	[[ out/b -ef out/c ]]
}

@test "a directory that the archive only implies keeps its mode" {
	helper forge tar archive f:a/b/file:x
	mkdir -p out/a
	chmod 710 out/a
	cachepipe restore -C out - <archive
	equal "$(stat -c %a out/a out/a/b | xargs)" '710 755'
}

@test "PATHs, globs and excludes select entries" {
	tar --posix -cf archive tree
	run -0 cachepipe restore -C out --json=report --exclude deep - tree/lib 'tree/b*' absent <archive
	contains "$output" "nothing at 'absent'"
	equal "$(jq -r .result report)" hit
	equal "$(echo out/tree/*)" 'out/tree/bin out/tree/lib'
	same_tree tree/bin out/tree/bin
	[[ -e out/tree/lib/noise && ! -e out/tree/lib/deep ]]
}

@test "a FIFO is skipped with a warning" {
	helper forge tar archive p:pipe f:file:x
	run -0 cachepipe restore -C out - <archive
	contains "$output" "skipping 'pipe'"
	equal "$(ls out)" file
}

@test "one that is cut, even between entries, or fails its checksum changes nothing" {
	need zstd
	helper forge tar small f:a:x f:b:y
	head -c 1024 small >cut-between
	tar -cf plain tree
	head -c 100000 plain >cut-within
	gzip <plain | head -c -4 >cut-gzip
	zstd <plain | head -c -2 >cut-zstd
	gzip <plain >bad-gzip
	zstd <plain >bad-zstd
	for archive in bad-*; do
		printf damage | dd of="$archive" bs=1 seek=1000000 conv=notrunc status=none
	done
	for archive in cut-* bad-*; do
		run -1 cachepipe restore -C out - <"$archive"
		contains "$output" 'damaged'
		[[ ! -e out ]]
	done
}

@test "what is no archive is named for what it looks like" {
	run -1 cachepipe restore - <<<'<!DOCTYPE html><title>Sign in</title>'
	contains "$output" 'not an archive: it looks like an HTML page'
	run -1 cachepipe restore - < <(printf 'PK\3\4')
	contains "$output" 'a zip file'
}

@test "inspect and verify read them too" {
	tar -czf archive tree
	cachepipe verify - <archive
	run -0 cachepipe inspect --files - <archive
	contains "$output" tree/lib/deep/er/numbers
}

@test "a hard link to what the PATHs leave out fails, and does not count as damage" {
	helper forge tar archive f:a/file:x h:b/link:a/file
	run -1 cachepipe restore -C out - b <archive
	contains "$output" 'restore both'
	lacks "$output" damaged
}

@test "run does without a split that the archive does not allow" {
	mkdir "$CACHEPIPE_STORE"
	tar -cf "$CACHEPIPE_STORE/key.tar.zst" tree
	CACHEPIPE_SPLIT=auto cachepipe run -C out key tree -- test -f tree/large
}

@test "a later volume of several is refused by name" {
	random_file long/large 50K
	echo small >long/small
	for options in '--format=gnu' '--format=posix' '--format=gnu --label=set' '--format=posix --label=set'; do
		# shellcheck disable=SC2086
		tar $options --sort=name -c --multi-volume --tape-length=40 -f one.tar -f two.tar long </dev/null
		run -1 cachepipe restore -C out - <two.tar
		contains "$output" 'later volume of a multi-volume tar'
		[[ ! -e out/long ]]
	done

	tar --label='Volume 2 of nothing' -cf labelled.tar long
	cachepipe restore -C out - <labelled.tar
	diff -r long out/long
}

@test "a sparse file in star's format is refused by name" {
	helper forge tar star.tar f:before:text 'S:holes:a map and data'
	run -1 cachepipe restore -C out - <star.tar
	contains "$output" "'holes' is a sparse file in star's format"
	[[ ! -e out/before ]]
}
