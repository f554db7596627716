# A restore keeps the files that are right already, and must never mistake one for such.

load ../lib/harness

# Where the scratch folder is of another kind, such as overlayfs in a container, /dev/shm serves.
move_to_where_files_are_reused() {
	[[ ! $(stat -f -c %T .) =~ ^(tmpfs|ext2/ext3|xfs|btrfs)$ ]] || return 0
	[[ $(stat -f -c %T /dev/shm) == tmpfs ]] || missing 'a tmpfs at /dev/shm'
	ELSEWHERE=$(mktemp -d /dev/shm/cachepipe-test.XXXXXX)
	cd "$ELSEWHERE" || return
}

teardown() {
	[[ -z ${ELSEWHERE:-} ]] || { chmod -R u+rwX "$ELSEWHERE" && rm -r "$ELSEWHERE"; }
	harness_teardown
}

setup() {
	harness_setup
	move_to_where_files_are_reused
	use_directory
	sample_tree from/tree
	cachepipe save -C from key tree
	cachepipe restore -C to key
}

# Holds FILE open as $held, so that no new file can get its inode's number.
hold() {
	exec {held}<"$1"
}

@test "a file that is right already stays, under its one name" {
	hold to/tree/lib/noise
	cachepipe restore -C to key
	[[ /dev/fd/$held -ef to/tree/lib/noise ]]
	equal "$(stat -c %h to/tree/lib/noise)" 1
	same_tree from/tree to/tree
}

@test "the same under --clean, by PATH, and in two arms" {
	hold to/tree/lib/noise
	touch to/tree/lib/stale
	cachepipe restore -C to --clean key tree
	cachepipe restore -C to key tree/lib
	cachepipe restore -C to --split 0.5 key
	[[ /dev/fd/$held -ef to/tree/lib/noise ]]
	same_tree from/tree to/tree
}

@test "a file that differs only in its mode or its mtime stays, and gets the archive's" {
	local file=to/tree/lib/deep/er/numbers

	hold $file
	chmod 600 $file
	find to/tree -exec touch -h {} +
	as_user cachepipe restore -C to key
	[[ /dev/fd/$held -ef $file ]]
	same_tree from/tree to/tree
}

@test "one difference deep in a tree that is otherwise right is put right" {
	local deep=tree/lib/deep/er change

	for change in 'chmod 700 .' 'touch .' 'touch numbers' 'rm numbers' 'touch stray' 'mkdir stray'; do
		(cd "to/$deep" && $change)
		[[ $change == 'touch .' ]] || touch -r "from/$deep" "to/$deep"
		cachepipe restore -C to --clean key tree
		same_tree from/tree to/tree
	done
}

@test "a file that differs only in one byte, or is setuid, is replaced, and not written into" {
	local file=to/tree/lib/deep/er/numbers

	for change in first-byte last-byte setuid; do
		case $change in
		first-byte) printf x | dd of=$file conv=notrunc status=none ;;
		last-byte) printf x | dd of=$file conv=notrunc status=none bs=1 seek=$(($(stat -c %s $file) - 1)) ;;
		setuid) chmod u+s $file ;;
		esac
		touch -r from/${file#to/} $file
		hold $file
		cachepipe restore -C to key
		[[ ! /dev/fd/$held -ef $file ]] || fail "kept in spite of its $change"
		same_tree from/tree to/tree
	done
}

@test "a program is replaced, and so is a file with a name elsewhere" {
	ln to/tree/lib/noise elsewhere
	hold to/tree/bin/hello
	cachepipe restore -C to key
	[[ ! /dev/fd/$held -ef to/tree/bin/hello && ! elsewhere -ef to/tree/lib/noise ]]
	same_tree from/tree to/tree
}

@test "a file with holes does not stand in for one without" {
	head -c 1M /dev/zero >from/tree/zeros
	cachepipe save --overwrite -C from key tree
	cp -p --sparse=always from/tree/zeros to/tree
	hold to/tree/zeros
	cachepipe restore -C to key
	[[ ! /dev/fd/$held -ef to/tree/zeros ]]
}

@test "a hard link that has gone missing is made to the file that stayed" {
	rm to/tree/lib/module-1.js
	cachepipe restore -C to key
	same_tree from/tree to/tree
}

@test "nothing is taken from behind a symlink, or from what the caller excludes" {
	mv to/tree/lib/deep/er outside
	ln -s "$PWD/outside" to/tree/lib/deep/er
	cachepipe restore -C to key
	equal "$(stat -c %h outside/numbers)" 1
	same_tree from/tree to/tree

	rm to/tree/lib/module-1.js
	cachepipe restore -C to --exclude hard-link key
	[[ -f to/tree/lib/module-1.js && ! to/tree/lib/module-1.js -ef to/tree/lib/deep/hard-link ]]
}

@test "a restore that fails at its last byte leaves the files that it had compared as they were" {
	truncate -s -1 "$CACHEPIPE_STORE/key.tar.zst"
	run -1 cachepipe restore -C to - <"$CACHEPIPE_STORE/key.tar.zst"
	equal "$(stat -c %h to/tree/lib/noise)" 1
	same_tree from/tree to/tree
}
