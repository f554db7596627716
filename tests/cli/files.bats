# What is kept exactly, and what may stand in a restore's way.
load ../lib/harness

setup() {
	harness_setup
	use_directory
}

round_trip() {
	cachepipe save --overwrite key tree
	cachepipe restore -C out key tree
	same_tree tree out/tree
}

meddled() {
	MEDDLE_FILE=$1 MEDDLE_ACTION=$2 LD_PRELOAD=$TOOLS/meddle.so "${@:3}"
}

@test "nanosecond mtimes are kept, before 1970 and after 2038 too" {
	mkdir -p tree/directory
	touch -d '1960-01-02 03:04:05.25 UTC' tree/old
	touch -d '1969-12-31 23:59:59.000000001 UTC' tree/almost
	touch -d '2200-01-02 03:04:05.999999999 UTC' tree/new tree/directory
	ln -s old tree/link
	touch -h -d '2001-01-01 00:00:00.000000001 UTC' tree/link
	touch -d @0 tree/epoch tree
	round_trip
}

@test "a read-only tree restores twice, and can be cleaned" {
	sample_tree tree
	chmod -R a-w tree
	as_user cachepipe save key tree
	for _ in 1 2; do
		as_user cachepipe restore -C out key tree
		same_tree tree out/tree
	done
	chmod u+w out/tree/lib
	cp -a tree/bin out/tree/lib/extra
	chmod u-w out/tree/lib
	as_user cachepipe restore -C out --clean key tree
	same_tree tree out/tree
}

@test "any kind of entry replaces any other" {
	mkdir -p tree out/tree elsewhere
	make_file() { echo "$2" >"$1"; }
	make_directory() { mkdir "$1" && echo "$2" >"$1/inner"; }
	make_symlink() { ln -s "$PWD/elsewhere" "$1"; }
	make_dangling() { ln -s "nowhere-$2" "$1"; }
	for new in file directory symlink dangling; do
		for old in file directory symlink dangling; do
			"make_$new" "tree/$new-over-$old" new
			"make_$old" "out/tree/$new-over-$old" old
		done
	done
	cachepipe save key tree
	run -0 cachepipe restore -C out key tree
	contains "$output" "removed the directory $PWD/out/tree/file-over-directory"
	same_tree tree out/tree
	equal "$(ls -A elsewhere)" ''
}

@test "a PATH, a .git or a mount point is never removed to make way, and nothing changes" {
	mkdir -p tree out/tree/.git out/single
	echo new | tee tree/a tree/.git tree/volume single
	echo old >out/tree/a
	cachepipe save key tree single
	cp -a out before
	run -1 cachepipe restore -C out key tree
	contains "$output" "$PWD/out/tree/.git"
	run -1 cachepipe restore -C out key single
	same_tree before out
	rmdir out/tree/.git
	mount_tmpfs out/tree/volume 1M
	run -1 mounted cachepipe restore -C out key tree
	contains "$output" "$PWD/out/tree/volume"
	equal "$(cat out/tree/a)" old
}

@test "an old symlink into the source tree is replaced, and its target is untouched" {
	sample_tree tree
	cachepipe save key tree
	echo edited >tree/lib/module-3.js
	cp -a tree before
	mkdir -p out/tree
	ln -s "$PWD/tree/lib" out/tree/lib
	cachepipe restore -C out key tree
	[[ ! -L out/tree/lib ]]
	same_tree before tree
}

@test "a workspace, home or cached directory that is a symlink is restored through, and stays" {
	sample_tree real/tree
	ln -s real/tree tree
	sample_tree "$HOME/.m2"
	cachepipe save key tree ~/.m2
	mkdir real-work real-home volume
	ln -s real-work work
	ln -s real-home home
	ln -s ../volume/not-yet real-work/tree
	for _ in 1 2; do
		HOME=$PWD/home cachepipe restore -C work key tree '~'/.m2
		[[ -L work && -L home && -L real-work/tree ]]
		same_tree real/tree volume/not-yet
		same_tree "$HOME/.m2" real-home/.m2
	done
}

@test "a cached directory that is a mount point, or holds one, is restored through, and it stays" {
	sample_tree tree
	rm tree/lib/deep/hard-link
	ln -s module-1.js tree/lib/link
	truncate -s 50M tree/lib/holes
	cachepipe save key tree
	mount_tmpfs out/tree 4M
	mounted mkdir out/tree/lib
	mounted mount -t tmpfs -o size=4M none out/tree/lib
	for _ in 1 2; do
		mounted cachepipe restore -C out --clean key tree
		mounted same_tree tree out/tree
	done
	mounted mountpoint out/tree/lib
}

@test "a destination whose parent is read-only is restored" {
	sample_tree tree
	cachepipe save key tree
	mkdir -p out/tree
	chmod 555 out
	as_user cachepipe restore -C out key
	same_tree tree out/tree
}

@test "a directory that cannot be written stops the restore before anything changes" {
	((EUID == 0)) || impossible "only root can make another user's directory"
	sample_tree tree
	cachepipe save key tree
	mkdir -p out/tree/lib
	chown 1234 out/tree/lib
	cp -a out before
	run -1 as_user cachepipe restore -C out key
	contains "$output" 'Permission denied'
	same_tree before out
}

@test "relative links, cycles and absolute links keep their text and are never followed" {
	mkdir -p tree/.pnpm/a/node_modules
	ln -s .pnpm/a tree/a
	ln -s ../../../a tree/.pnpm/a/node_modules/cycle
	ln -s self tree/self
	ln -s /usr/bin/python3 tree/python
	ln -s 'odd//text/./' tree/untidy
	round_trip
}

@test "hard links are one inode, restored twice with many workers" {
	mkdir -p tree/{a,b,c}
	for i in {1..200}; do
		echo "$i" >"tree/a/$i"
	done
	random_file tree/a/large 300K
	ln -s nowhere tree/a/link
	cp -al tree/a/. tree/b
	cp -al tree/a/. tree/c
	cachepipe save --frame-size 64K key tree
	for _ in 1 2; do
		cachepipe restore -j8 -C out key
		same_tree tree out/tree
	done
	equal "$(stat -c %h out/tree/c/{1,large,link} | xargs)" '3 3 3'
	cachepipe restore -C part key tree/c
	equal "$(ls part/tree)" c
	cmp tree/a/large part/tree/c/large
}

@test "a socket or FIFO is skipped with a warning, and never opened" {
	mkdir tree
	mkfifo tree/fifo
	"$PYTHON" -c 'import socket; socket.socket(socket.AF_UNIX).bind("tree/socket")'
	run -0 cachepipe save key tree
	contains "$output" 'tree/fifo: it is a socket, FIFO or device'
	contains "$output" tree/socket
	cachepipe restore -C out key
	equal "$(ls out/tree)" ''
}

@test "holes stay holes, at the end of a file and past 8 GiB too" {
	mkdir tree
	echo start >tree/gigabyte
	truncate -s 1G tree/gigabyte
	echo far | dd of=tree/huge bs=1G seek=9 status=none
	cachepipe save key tree
	cachepipe restore -C out key
	equal "$(stat -c '%s %b %y' out/tree/*)" "$(stat -c '%s %b %y' tree/*)"
	equal "$(head -c 5 out/tree/gigabyte) $(tail -c 4 out/tree/huge)" 'start far'
}

@test "a 255-byte name, a 300-byte link and a path of 4,095 bytes are exact; a longer path is named at the save" {
	part=$(printf 'n%.0s' {1..255})
	deep=tree$(printf "/${part:6}%.0s" {1..16})
	mkdir -p "$deep"
	echo long >"tree/$part"
	ln -s "$part/${part::44}" tree/link
	echo deep >"$deep/${part::90}"
	cachepipe save key tree
	for _ in 1 2; do
		cachepipe restore -C out key
		equal "$(cd out && cat "$deep/${part::90}" "tree/$part" | xargs)" 'deep long'
	done
	equal "$(readlink out/tree/link)" "$(readlink tree/link)"
	(cd "$deep" && touch "${part::91}")
	run -1 cachepipe save longer tree
	contains "$output" 'longer than the limit of 4095 bytes'
}

@test "names that are not UTF-8, are decomposed or hold a newline are the same bytes under any locale" {
	mkdir tree
	for name in $'\xff\xfe' $'cafe\xcc\x81' $'caf\xc3\xa9' $'new\nline' '-rf' 'back\slash' ' '; do
		echo x >"tree/$name"
		ln -s -- "$name" "tree/link-$name"
		ln -- "tree/$name" "tree/hard-$name"
		truncate -s 1M "tree/holes-$name"
	done
	for locale in C C.UTF-8; do
		LC_ALL=$locale round_trip
		rm -r out
	done
}

@test "the saved modes come back under any umask" {
	sample_tree tree
	chmod 777 tree/empty tree/nothing
	random_file tree/large 200K
	cachepipe save --frame-size 64K key tree
	for mask in 077 027 000; do
		(umask "$mask" && as_user cachepipe restore -C "out-$mask" key)
		same_tree tree "out-$mask/tree"
	done
}

@test "an unreadable file or directory fails the save, and is named" {
	sample_tree tree
	for name in private/key lib/deep; do
		chmod 0 "tree/$name"
		run -1 as_user cachepipe save key tree
		contains "$output" "cannot read $PWD/tree/$name: Permission denied"
		chmod 700 "tree/$name"
	done
	run -3 cachepipe restore --fail-on-miss key
}

@test "a file that vanishes is skipped with a warning, be it small, large or the first of two links" {
	need_preload
	for name in module-5.js noise hard-link; do
		sample_tree "$name/tree"
		run -0 meddled "$name" remove cachepipe save -C "$name" --frame-size 64K "$name" tree
		contains "$output" "$name: it vanished"
		cachepipe restore -C "out-$name" "$name"
		diff -r --no-dereference "$name" "out-$name"
	done
}

@test "a small file that grows or shrinks is read again" {
	need_preload
	sample_tree tree
	for action in grow shrink; do
		meddled numbers "$action" cachepipe save "$action" tree
		cachepipe restore -C "$action" "$action"
		same_tree tree "$action/tree"
	done
	equal "$(stat -c %s shrink/tree/lib/deep/er/numbers)" 3
}

@test "a file that will not settle, or that spans frames, fails the save and is named" {
	need_preload
	sample_tree tree
	run -1 meddled numbers churn cachepipe save key tree
	contains "$output" 'er/numbers changed while it was being saved'
	run -1 meddled noise grow cachepipe save --frame-size 64K key tree
	contains "$output" 'lib/noise changed'
	run -3 cachepipe restore --fail-on-miss key
}

@test "a running executable is replaced by a new file" {
	mkdir -p tree out/tree
	cp "$(type -P true)" tree/sleep
	cp "$(type -P sleep)" out/tree/sleep
	background out/tree/sleep 60
	running=$!
	eventually test "/proc/$running/exe" -ef out/tree/sleep
	round_trip
	kill -0 "$running"
}

@test "a merge keeps what the archive lacks, and the directories that were there" {
	sample_tree tree
	cachepipe save key tree
	mkdir -p out/tree/{lib,empty}
	echo mine >out/tree/lib/mine
	inodes=$(stat -c %i out/tree out/tree/{lib,empty})
	cachepipe restore -C out key
	equal "$(cat out/tree/lib/mine)" mine
	equal "$(stat -c %i out/tree out/tree/{lib,empty})" "$inodes"
}
