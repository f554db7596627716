# Mounts, owners, permissions and links within a cache.

load ../lib/harness

setup() {
	harness_setup
	use_directory
}

@test "a file that is mounted in a PATH, or is one, is spared with a warning" {
	sample_tree tree
	cachepipe save key tree
	cp -a tree original
	echo mine >settings
	cp tree/lib/module-3.js same-bytes
	touch -d '2001-01-01' same-bytes
	mounted mount --bind settings tree/lib/module-2.js
	mounted mount --bind same-bytes tree/lib/module-3.js
	rm tree/lib/noise
	for paths in tree tree/lib/module-2.js '--clean tree'; do
		# shellcheck disable=SC2086
		run -0 mounted cachepipe restore key $paths
		contains "$output" 'tree/lib/module-2.js: a file is mounted there'
	done
	equal "$(<settings)" mine
	equal "$(date -r same-bytes +%Y)" 2001
	same_tree original tree
}

@test "a directory with a mounted file in it does not give way to a file" {
	mkdir -p from/tree to/tree/name
	touch from/tree/name to/tree/name/inner settings
	cachepipe save -C from key tree
	mounted mount --bind settings to/tree/name/inner
	run -1 mounted cachepipe restore -C to key
	contains "$output" 'a mount point'
	equal "$(ls -A to/tree)" name
}

@test "root's lost+found is neither saved nor cleaned away" {
	((EUID == 0)) || impossible "it takes two users"
	sample_tree tree
	as_user true
	install -d -m 700 -o 54321 tree/lost+found
	run -0 as_user cachepipe save key tree 'tree/**/*.js'
	lacks "$output" warning
	as_user cachepipe restore --clean key tree
	[[ -d tree/lost+found ]]
	cachepipe restore -C out key
	[[ -d out/tree/lib && ! -e out/tree/lost+found ]]
}

@test "root skips it too at the top of a volume, and nowhere else" {
	mount_tmpfs volume 1M
	mounted mkdir -p -m 700 volume/lost+found volume/below/lost+found
	mounted cachepipe save key volume
	cachepipe restore -C out key
	[[ ! -e out/volume/lost+found && -d out/volume/below/lost+found ]]
}

@test "--skip-unreadable leaves out what cannot be read, and names it" {
	sample_tree tree
	touch single
	for options in --overwrite --incremental; do
		chmod 0 tree/lib/noise tree/lib/module-1.js tree/private single
		run -0 as_user cachepipe save --skip-unreadable --frame-size 64K $options "key$options" tree single
		for name in noise module-1.js hard-link private single; do
			contains "$output" "$name: it cannot be read"
		done
		cachepipe restore -C "out$options" "key$options"
		equal "$(diff -rq --no-dereference tree "out$options/tree" | sed 's/.*: //' | xargs)" 'hard-link module-1.js noise private'
		[[ ! -e out$options/single ]]
	done
}

@test "--no-follow saves a PATH that is a symlink as the link, and any restore brings it back" {
	mkdir from to
	echo new >from/libz.so.2
	ln -s libz.so.2 from/libz.so
	echo old >to/libz.so.1
	ln -s libz.so.1 to/libz.so
	cachepipe save -C from --no-follow key libz.so libz.so.2
	as_user cachepipe restore -C to key libz.so libz.so.2
	equal "$(readlink to/libz.so) $(cat to/libz.so to/libz.so.1 | xargs)" 'libz.so.2 new old'
	as_user cachepipe restore -C fresh key
	same_tree --below from fresh
}

owners() {
	(cd "$1" && find . -printf '%p %U:%G\n' | sort)
}

@test "--keep-owners lets root restore numeric owners, and never setuid" {
	((EUID == 0)) || impossible "only root can give files away"
	sample_tree from/tree
	chown -hR 1234:4321 from/tree
	chown -h 3000000:5 from/tree/lib/noise from/tree/dangling from/tree/private
	chmod u+s from/tree/bin/hello
	for options in --overwrite --incremental; do
		cachepipe save -C from --keep-owners --frame-size 64K $options "key$options" tree
		cachepipe restore -C "to$options" "key$options"
		equal "$(find "to$options" ! -uid 0)" ''
		for place in "to$options" "fresh$options"; do
			cachepipe restore -C "$place" --keep-owners "key$options"
			equal "$(owners "$place/tree")" "$(owners from/tree)"
			[[ ! -u $place/tree/bin/hello ]]
		done
	done
	as_user cachepipe restore -C theirs --keep-owners key--overwrite
	equal "$(find theirs ! -uid 65534)" ''
}

@test "a save without --keep-owners records none" {
	need zstd
	sample_tree tree
	as_user cachepipe save key tree
	equal "$(tar --zstd --numeric-owner -tvf "$CACHEPIPE_STORE/key.tar.zst" | awk '{ print $2 }' | sort -u)" 0/0
}

@test "names that differ only in case are refused by name where the file system folds them" {
	need_preload
	mkdir -p files/t folders/t/{Lib,lib}
	touch files/t/{README,readme} folders/t/Lib/a folders/t/lib/b
	for kind in files folders; do
		cachepipe save -C $kind $kind t
		run -1 "$TOOLS/deny" ENOSYS env LD_PRELOAD="$TOOLS/fold.so" cachepipe restore -C out $kind
		contains "$output" 'differs from it only in case'
		lacks "$output" damaged
		[[ ! -e out ]]
	done
}

@test "an absolute glob needs no home directory" {
	local homeless=(env -u HOME)

	((EUID != 0)) || homeless+=(setpriv --reuid=54321 --regid=54321 --clear-groups)
	mkdir -p "$SCRATCH/outside"
	chmod 777 "$SCRATCH" "$SCRATCH/outside"
	echo one >"$SCRATCH/outside/a.o"
	"${homeless[@]}" cachepipe save "key-{hash:$SCRATCH/outside/*.o}" --exclude "$SCRATCH/outside/b.o" "$SCRATCH/outside/*.o"
	rm "$SCRATCH/outside/a.o"
	"${homeless[@]}" cachepipe restore --fallback key- none "$SCRATCH/outside/*.o"
	equal "$(<"$SCRATCH/outside/a.o")" one
}
