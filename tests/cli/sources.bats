# The rules of --sources, seen in the times themselves. builds.bats shows what real tools make of them.
load ../lib/harness
load ../lib/repository

SOURCES=(a.c b.c lib/c.c lib/d.h)

# A checkout whose sources are from second 1000, with outputs from second 2000, saved as `key`.
save_build() {
	local name

	use_directory
	start_repository
	put .gitignore /build /other '*.log'
	for name in "${SOURCES[@]}"; do
		put "$name" "$name"
	done
	ln -s lib/d.h link.h
	commit_all
	put build/out one
	date_sources 1000
	touch -d @2000 build/out build
	cachepipe save --sources . "$@" key build
}

# A new checkout, with no outputs, whose sources are from that second.
check_out() {
	rm -rf build other .git/cachepipe-sources
	date_sources "$1"
}

date_sources() {
	find . \( -name .git -o -name build -o -name other \) -prune -o -exec touch -h -d "@$1" {} +
}

# times_of NAME...: each one's second, or "new" for the present.
times_of() {
	stat -c %Y "$@" | sed 's/^.\{10\}$/new/' | paste -sd ' '
}

@test "an unchanged source gets its time back, and a changed one becomes newer than the outputs" {
	local kind

	for kind in --no-incremental --incremental; do
		mkdir "$SCRATCH/work/$kind"
		cd "$SCRATCH/work/$kind"
		save_build --overwrite "$kind"
		put a.c A.c
		chmod +x lib/c.c
		check_out 1500
		run -0 cachepipe restore --sources . key build
		contains "$output" 'Sources: 4 of 6 unchanged; to be built anew: a.c and others'
		equal "$(times_of a.c lib/c.c b.c lib/d.h link.h lib build/out)" 'new new 1000 1000 1000 1000 2000'
	done
}

@test "a source that is older than its record moves forward to it, and a changed one that is newer stays" {
	save_build
	put a.c changed
	check_out 500
	touch -d @3000 a.c
	cachepipe restore --sources . key build
	equal "$(times_of a.c b.c)" '3000 1000'
}

@test "with an archive that has no record, every source is changed" {
	save_build
	cachepipe save bare build
	check_out 1500
	run -0 cachepipe restore --sources . bare build
	contains "$output" 'the archive was saved without --sources'
	equal "$(times_of "${SOURCES[@]}")" 'new new new new'
}

@test "a restore without --sources, and tar, pass over the record" {
	need zstd
	save_build
	check_out 1500
	cachepipe restore key build
	equal "$(times_of a.c build/out)" '1500 2000'
	equal "$(tar --zstd -tf "$CACHEPIPE_STORE/key.tar.zst" | paste -sd ' ')" 'build/ build/out'
}

@test "a source that is gone changes its siblings, and a new symlink its target" {
	save_build
	rm a.c
	check_out 1500
	cachepipe restore --sources . key build
	equal "$(times_of b.c lib/c.c)" 'new 1000'

	git checkout -q a.c
	ln -sfn lib/c.c link.h
	check_out 1500
	cachepipe restore --sources . key build
	equal "$(times_of a.c link.h lib/c.c lib/d.h)" '1000 new new 1000'
}

@test "a symlink that now leads out of the sources makes a miss, and nothing out there is touched" {
	save_build
	put "$SCRATCH/outside.h" outside
	touch -d @10 "$SCRATCH/outside.h"
	ln -sfn "$SCRATCH/outside.h" link.h
	check_out 1500
	run -3 cachepipe restore --fail-on-miss --sources . key build
	contains "$output" 'link.h has changed and leads out of the sources'
	equal "$(times_of "$SCRATCH/outside.h" a.c)" '10 1500'
	[ ! -e build ]
}

@test "what git ignores is no source, unless it is tracked or git cannot be asked" {
	save_build
	put loose.log text
	put tracked.log text
	git add -f tracked.log
	check_out 1500
	cachepipe restore --sources . key build
	equal "$(times_of loose.log tracked.log)" '1500 new'

	check_out 1500
	run -0 env PATH=/nonexistent "$CACHEPIPE" restore --sources . key build
	contains "$output" 'git cannot tell'
	equal "$(times_of loose.log)" new
}

@test "no time goes back while the PATHs hold a leftover, which --clean removes" {
	save_build
	check_out 1500
	put build/leftover stale
	run -0 cachepipe restore --sources . key build
	contains "$output" 'the PATHs do not hold exactly the archive'
	equal "$(times_of a.c)" 1500
	cachepipe restore --clean --sources . key build
	equal "$(times_of a.c)" 1000
}

@test "nor after a restore of part of the archive, or one that --clean spared something in" {
	save_build --exclude '*.tmp'
	check_out 1500
	cachepipe restore --sources . --exclude out key build
	equal "$(times_of a.c)" 1500

	check_out 1500
	put build/spared.tmp stale
	cachepipe restore --clean --sources . key build
	equal "$(times_of a.c)" 1500
}

@test "outputs from a fast clock are waited for up to 2 s, and beyond that are a miss" {
	save_build
	touch -d '1 hour' build/out
	cachepipe save --sources . far build
	touch -d '1.5 seconds' build/out
	cachepipe save --sources . near build
	put a.c changed
	check_out 1500
	run -3 cachepipe restore --fail-on-miss --sources . far build
	contains "$output" 'in the future'
	[ ! -e build ]
	cachepipe restore --fail-on-miss --sources . near build
	[ a.c -nt build/out ]
}

@test "where two caches share sources the latest time wins, in either order" {
	local order

	save_build
	put other/out two
	touch -d @1200 a.c
	touch -d @2000 other/out other
	cachepipe save --sources . second other
	for order in 'key build second other' 'second other key build'; do
		read -r first_key first_path second_key second_path <<<"$order"
		check_out 1500
		cachepipe restore --sources . "$first_key" "$first_path"
		HOME=$SCRATCH/tmp cachepipe restore --sources . "$second_key" "$second_path"
		equal "$(times_of a.c b.c)" '1200 1000'
	done
}

@test "a cache that misses over outputs of its own keeps times from going back, before or after" {
	save_build
	check_out 1500
	put other/out stale
	cachepipe restore --sources . absent other
	run -0 cachepipe restore --sources . key build
	contains "$output" 'the cache of other shares these sources'
	equal "$(times_of a.c)" 1500

	check_out 1500
	put other/out stale
	cachepipe restore --sources . key build
	run -0 cachepipe restore --sources . absent other
	contains "$output" 'making every source new'
	[ a.c -nt other/out ]
}

@test "a change after the restore is never taken for built, even if it kept an old time" {
	save_build
	check_out 1500
	cachepipe restore --sources . key build
	put a.c changed
	touch -d @1000 a.c
	cachepipe save --sources . next build
	check_out 1500
	cachepipe restore --sources . next build
	equal "$(times_of a.c b.c)" 'new 1000'
}

@test "nothing is published if a changed source cannot be made newer" {
	((EUID == 0)) || impossible 'no second user'
	save_build
	put a.c changed
	check_out 1500
	chown 1234 a.c
	run -1 as_user cachepipe restore --sources . key build
	contains "$output" "cannot set the time of the source $PWD/a.c"
	equal "$(times_of b.c)" 1500
	[ ! -e build ]
}

@test "a source with another name elsewhere keeps its time" {
	save_build
	check_out 1500
	ln a.c "$SCRATCH/elsewhere"
	run -0 cachepipe restore --sources . key build
	contains "$output" 'hard links'
	equal "$(times_of a.c b.c)" '1500 1000'
}

@test "--sources must name a directory" {
	use_directory
	put build/out one
	run -2 cachepipe save --sources absent key build
	contains "$output" '--sources: cannot read absent'
	run -2 cachepipe restore --sources build/out key build
	contains "$output" 'is not a directory'
}

@test "the fixture with a record of sources still sets their times" {
	cp -r "$ROOT/tests/fixtures/sources-1/checkout/." .
	chmod 644 same changed
	date_sources 1500
	cachepipe restore --sources . "file://$ROOT/tests/fixtures/sources-1/key.tar.zst" build
	equal "$(times_of same changed build/out)" '1000 new 2000'
}

@test "a source that was patched, built and moved back is built again, after a hit or a miss" {
	local key

	save_build
	for key in key absent; do
		check_out 1500
		cachepipe restore --sources . "$key" build
		sed -i.bak s/a/patched/ a.c
		put build/out patched
		mv a.c.bak a.c
		cachepipe save --overwrite --sources . next build
		check_out 1500
		cachepipe restore --sources . next build
		[ a.c -nt build/out ]
		[ ! b.c -nt build/out ]
	done
}

@test "a later restore does not hide that a source was moved back" {
	save_build
	put other/out two
	cachepipe save --sources . second other
	check_out 1500
	cachepipe restore --sources . key build
	sed -i.bak s/a/patched/ a.c
	put build/out patched
	mv a.c.bak a.c
	cachepipe restore --sources . second other
	[ a.c -nt build/out ]
	equal "$(times_of b.c)" 1000
}

@test "git sees a clean checkout after the times are set, in a submodule too, and still sees a change" {
	use_directory
	git init -q "$SCRATCH/part"
	put "$SCRATCH/part/p.c" part
	start_repository
	(cd "$SCRATCH/part" && commit_all)
	git -c protocol.file.allow=always submodule add -q "$SCRATCH/part" part
	save_build
	check_out 1500
	git update-index -q --refresh
	cachepipe restore --sources . key build
	equal "$(times_of a.c part/p.c)" '1000 1000'
	git diff-index --quiet HEAD
	git -C part diff-index --quiet HEAD

	put a.c changed
	check_out 1500
	cachepipe restore --sources . key build
	equal "$(git diff-index --name-only HEAD)" a.c
}

@test "a save names an output that is dated in the future, and refuses one that is far ahead" {
	save_build
	touch -d '1 hour' build/out
	run -0 cachepipe save --sources . soon build
	contains "$output" 'build/out is dated'
	touch -d '10 years' build/out
	run -1 cachepipe save --sources . never build
	contains "$output" 'build/out is dated 365'
	[ ! -e "$CACHEPIPE_STORE/never.tar.zst" ]
	cachepipe save never build
}

@test "a save whose key exists reads no source" {
	need strace
	! sanitized || impossible 'LeakSanitizer does not work under strace'
	save_build
	strace -f -o "$SCRATCH/first" cachepipe save --sources . new build
	grep -q '"a\.c"' "$SCRATCH/first"
	run -0 strace -f -o "$SCRATCH/second" cachepipe save --sources . key build
	contains "$output" 'already exists'
	run -1 grep '"a\.c"' "$SCRATCH/second"
}

@test "a cache looks at no outputs of the caches that lie apart from its sources" {
	local part

	need strace
	! sanitized || impossible 'LeakSanitizer does not work under strace'
	use_directory
	start_repository
	for part in one two; do
		put "$part/src/a.c" "$part"
		put "$part/out/a.o" "$part"
		cachepipe save --sources "$part/src" "$part" "$part/out"
	done
	strace -f -e trace=%file -o "$SCRATCH/calls" cachepipe save --sources two/src again two/out
	grep -q two/out "$SCRATCH/calls"
	run -1 grep one/out "$SCRATCH/calls"
}

@test "git is asked about another user's checkout, and runs nothing that it configures" {
	((EUID == 0)) || impossible 'no second user'
	save_build
	put loose.log text
	put .gitattributes '*.c filter=trap'
	put .git/hooks/post-index-change '#!/bin/sh' "touch '$SCRATCH/ran'"
	chmod +x .git/hooks/post-index-change
	git config core.fsmonitor "touch '$SCRATCH/ran'"
	git config filter.trap.clean "touch '$SCRATCH/ran'"
	chown -hR 1234 .
	check_out 1500
	run -0 cachepipe restore --sources . key build
	lacks "$output" 'git cannot tell'
	equal "$(times_of a.c loose.log)" '1000 1500'
	[ ! -e "$SCRATCH/ran" ]
}

@test "under --auto, a directory that the job has made is not a source that the next checkout has lost" {
	use_directory
	start_repository
	put .gitignore /build
	put .cachepipe.yml 'caches: [{name: out, paths: [build], sources: [.]}]'
	put a.c source
	commit_all
	cachepipe restore --auto
	put build/out built
	put stage/include/a.c installed
	cachepipe save --auto
	git clean -qdfx
	run -0 cachepipe restore --auto
	contains "$output" 'Sources: 3 of 3 unchanged'
}

@test "a directory that cannot be read spoils neither the key of --auto nor the sources" {
	use_directory
	start_repository
	put .gitignore /build
	put .cachepipe.yml 'caches: [{name: out, paths: [build], sources: [.], files: ["**/*.lock"]}]'
	put deep/a.lock locked
	commit_all
	mkdir -m 000 volume
	as_user cachepipe restore --auto
	put build/out built
	as_user cachepipe save --auto
	rm -r build
	as_user cachepipe restore --auto
	equal "$(<build/out)" built
}
