# --keep-existing: a restore adds the entries that are absent, each of them whole, and replaces nothing.
load ../lib/harness
load ../lib/stores

setup() {
	harness_setup
	use_directory
	mkdir -p tree/packages/{one,two}/lib tree/{deps,marks/a-1f,marks/b-2e}
	for name in packages/{one,two}/{index,lib/code} loose other deps/{a-1f.d,liba-1f.o,b-2e.d} marks/{a-1f,b-2e}/done; do
		echo "cached $name" >"tree/$name"
	done
	random_file tree/packages/one/large 600K
	ENTRIES=(--entry 'tree/packages/*' --entry 'tree/deps/*-{id}.*' --entry 'tree/marks/*-{id}')
	cachepipe save -q --frame-size 64K plain tree
	cachepipe save -q --frame-size 64K --incremental incremental tree
}

add() {
	cachepipe restore -q --keep-existing --json="$SCRATCH/report" -C out "$@"
}

reported() {
	jq -e "$1" "$SCRATCH/report" >/dev/null || fail "$1 does not hold: $(cat "$SCRATCH/report")"
}

files() {
	(cd out && find . -name '.cachepipe-stage-*' -prune -o ! -type d -printf '%P\n' | LC_ALL=C sort | xargs)
}

@test "an entry of which anything exists is left alone, and every other is added" {
	tar --format posix -cf foreign.tar tree
	for archive in plain incremental ./foreign.tar; do
		rm -rf out
		mkdir -p out/tree/packages/one out/tree/deps
		echo mine | tee out/tree/{loose,packages/one/new,deps/c-2e.x} >/dev/null
		chmod 750 out/tree/packages
		touch -d 2001-01-01 out/tree out/tree/{packages,deps}
		before=$(stat -c '%a %y' out/tree out/tree/{packages,deps})
		if [[ $archive == ./* ]]; then
			add "${ENTRIES[@]}" - tree <"$archive"
		else
			add "${ENTRIES[@]}" "$archive" tree
		fi
		equal "$(files)" "$(echo tree/{deps/{a-1f.d,c-2e.x,liba-1f.o},loose,marks/a-1f/done,other} \
			tree/packages/{one/new,two/index,two/lib/code})"
		equal "$(cat out/tree/loose)" mine
		same_tree tree/packages/two out/tree/packages/two
		same_tree tree/marks/a-1f out/tree/marks/a-1f
		equal "$(stat -c '%a %y' out/tree out/tree/{packages,deps})" "$before"
		reported '.result == "hit" and .kept_existing'
		[[ $archive == ./* ]] || reported '.archive_bytes < 200000 and .files == 6'
	done
}

@test "into nothing it gives the whole tree, and a file or symlink in a directory's place stays" {
	for archive in plain incremental; do
		rm -rf out elsewhere
		add "${ENTRIES[@]}" "$archive" tree
		same_tree tree out/tree
		reported '.kept_existing | not'

		rm -r out/tree/{packages,deps,marks,other}
		mkdir elsewhere out/tree/other
		ln -s "$PWD/elsewhere" out/tree/packages
		echo mine >out/tree/deps
		add "${ENTRIES[@]}" "$archive" tree
		equal "$(files)" 'tree/deps tree/loose tree/packages'
		equal "$(ls -A elsewhere)" ''
	done
}

@test "an absent hard link to a file that the job has gets the cache's bytes" {
	ln tree/loose tree/second
	for options in --no-incremental --incremental; do
		cachepipe save -q --overwrite "$options" linked tree
		rm -rf out
		mkdir -p out/tree
		echo mine >out/tree/loose
		add linked tree
		equal "$(cat out/tree/loose out/tree/second)" $'mine\ncached loose'
	done
}

@test "a cache without entries is restored only into paths that are absent or empty" {
	mkdir more
	echo cached >more/file
	for options in --no-incremental --incremental; do
		cachepipe save -q --overwrite "$options" both tree more
		for paths in 'tree more' ''; do
			read -ra paths <<<"$paths"
			rm -rf out
			mkdir -p out/more
			echo mine >out/more/mine
			add --entry none both "${paths[@]}"
			equal "$(cd out && echo .[a-z]* * */*)" '.[a-z]* more more/mine'
			reported '.result == "hit" and .kept_existing and .files == 0 and .archive_bytes < 100000'

			rm out/more/mine
			add --entry none both "${paths[@]}"
			same_tree tree out/tree
			same_tree --below more out/more
			reported '.kept_existing | not'
		done
	done
	run -0 cachepipe run --keep-existing --entry none --skip-on-hit both tree more -- touch ran
	contains "$output" 'the paths are not empty'
	[[ -e ran ]]
}

@test "directories and excluded files leave a path empty, and stay as they are" {
	for archive in plain incremental; do
		rm -rf out
		mkdir -p out/tree/{packages/one/lib,spare}
		echo mine | tee out/tree/packages/.gitkeep out/tree/loose >/dev/null
		chmod 700 out/tree/packages/one
		add --entry none --exclude .gitkeep --exclude loose "$archive" tree
		reported '.kept_existing | not'
		same_tree tree/packages/one/large out/tree/packages/one/large
		same_tree tree/packages/two out/tree/packages/two
		equal "$(cat out/tree/{loose,packages/{.gitkeep,one/lib/code}} | xargs)" 'mine mine cached packages/one/lib/code'
		equal "$(stat -c %a out/tree/packages/one)" 700
	done
}

@test "it cannot be combined with --clean" {
	run -2 cachepipe restore --keep-existing --clean plain tree
	contains "$output" '--keep-existing cannot be combined with --clean'
}

@test "the next save uploads only the job's own bytes, and stores them" {
	mkdir -p out/tree
	printf 'CACHED loose\n' >out/tree/loose
	touch -r tree/loose out/tree/loose
	add --incremental incremental tree
	cachepipe save -q --incremental --json="$SCRATCH/report" -C out next tree
	reported '.parent_key == "incremental" and .content_bytes - .reused_bytes == 13'
	cachepipe restore -q -C again next
	same_tree out/tree again/tree

	echo new >out/tree/new
	cachepipe run -q --incremental --keep-existing --entry none --fallback incr --json="$SCRATCH/report" \
		-C out third tree -- true
	jq -se '[.. | .parent_key? | strings] | length > 0' "$SCRATCH/report"
}

@test "after a kill before any rename, the next restore completes every entry" {
	need_preload
	for entries in none several; do
		[[ $entries == none ]] && ENTRIES=(--entry none)
		[[ $entries == several ]] && ENTRIES=(--entry 'tree/packages/*' --entry 'tree/*/*-{id}*')
		for ((nth = 1; ; nth++)); do
			rm -rf out
			mkdir -p out/tree
			HALT_CALL=rename HALT_NAME='*' HALT_NTH=$nth LD_PRELOAD=$TOOLS/halt.so \
				cachepipe restore -q --keep-existing -j 1 -C out "${ENTRIES[@]}" incremental tree &
			# State t is LeakSanitizer looking at a restore that has finished, and not the halt.
			until [[ $(ps -o state= -p $!) != [RSDt] ]]; do :; done
			kill -KILL $! 2>/dev/null || true
			wait $! && break
			add "${ENTRIES[@]}" incremental tree
			same_tree --below tree out/tree
		done
		((nth > 8))
	done
}

@test "restores of different caches that run at once never mix an entry" {
	cp -a tree first
	find tree -type f -exec sh -c 'echo second >"$1"' - {} \;
	cachepipe save -q second tree
	for round in 1 2 3 4 5; do
		((round % 2)) && ENTRIES=(--entry none) || ENTRIES=(--entry 'tree/packages/*' --entry 'tree/*/*-{id}*')
		rm -rf out
		mkdir -p out/tree
		add "${ENTRIES[@]}" plain tree &
		add "${ENTRIES[@]}" second tree
		wait $!
		((round % 2)) && units=('') || units=(packages/one packages/two -1f -2e)
		for unit in "${units[@]}"; do
			count=$(grep -rlax second out/tree | grep -c -e "$unit" || true)
			all=$(find tree -type f | grep -c -e "$unit")
			equal "$(find out/tree -type f | grep -c -e "$unit")" "$all"
			((count == 0 || count == all))
		done
	done
}

@test "entries cross into a mount, and into read-only directories of a user who is not root" {
	mkdir -p out/tree
	mount_tmpfs out/tree/packages 8M
	mounted cachepipe restore -q --keep-existing -C out "${ENTRIES[@]}" plain tree
	mounted same_tree --below tree/packages out/tree/packages

	chmod -R a-w tree
	cachepipe save -q shut tree
	mkdir -p mine/tree/{packages,deps,marks}
	chmod -R a-w mine/tree
	as_user cachepipe restore -q --keep-existing -C mine "${ENTRIES[@]}" shut tree
	same_tree --below tree/packages mine/tree/packages
	same_tree --below tree/marks mine/tree/marks
	equal "$(stat -c %a mine/tree mine/tree/deps | xargs)" '555 555'
}
