# Housekeeping that knows of packs, of use and of nested stores.
# shellcheck disable=SC2154 # bats sets $stderr.
load ../lib/harness
load ../lib/stores

setup() {
	harness_setup
	use_directory
	random_file tree/noise 200K
}

keys() {
	listed | xargs
}

packs() {
	output_of cachepipe ls 2>&1 | grep -oP 'share \K\d+' || echo 0
}

# aged DAYS FILE...
aged() {
	touch -d "$1 days ago" "${@:2}"
}

# saved KEY DAYS [OPTION...]: an archive of that age in the directory store.
saved() {
	cachepipe save -q "$1" tree "${@:3}"
	aged "$2" "$CACHEPIPE_STORE/$1.tar.zst"
}

# generation KEY [OPTION...]: adds a file, and saves what is new since the newest key.
generation() {
	random_file "tree/$1" 200K
	cachepipe save -q --incremental --fallback g- "$1" tree "${@:2}"
}

# unrelated KEY [OPTION...]: an incremental cache that shares nothing.
unrelated() {
	random_file "$1/noise" 200K
	cachepipe save -q --incremental "$1" "$1" "${@:2}"
}

is_sound() {
	cachepipe verify -q --fail-on-fallback "$@"
}

mark_of() {
	echo "$CACHEPIPE_STORE/@used/$(printf %s "$1" | sha256sum | cut -c-32)"
}

@test "a pack goes with the last key that needs it, on every kind of store" {
	for use in use_directory use_minio use_garage use_nginx 'use_nginx dav'; do
		$use
		rm -rf tree/g-?
		generation g-1
		generation g-2
		unrelated other
		equal "$(packs)" 3
		cachepipe prune --max-size 0 g-1
		equal "$(keys) $(packs)" 'g-2 other 3'
		is_sound g-2
		run -0 cachepipe prune --max-size 0 --dry-run g-
		contains "$output" 'Would remove 2 packs'
		lacks "$output" nested
		equal "$(packs)" 3
		cachepipe prune --max-size 0 g-
		equal "$(keys) $(packs)" 'other 1'
		is_sound other
	done
}

@test "--max-size counts a shared pack once" {
	unrelated old
	aged 3 "$CACHEPIPE_STORE/old.tar.zst"
	generation g-1
	generation g-2
	size=$(find "$CACHEPIPE_STORE" -type f -printf '%s\n' | awk '{ sum += $1 } END { print sum }')
	equal "$(cachepipe prune --max-size "$size" --json)" '[]'
	cachepipe prune --max-size $((size - 1))
	equal "$(keys) $(packs)" 'g-1 g-2 2'
}

@test "a pack that no key names is left for a day, and a stranger among the packs for ever" {
	unrelated key
	cachepipe rm key
	pack=$(echo "$CACHEPIPE_STORE"/@packs/*)
	touch -d '23 hours ago' "$pack"
	touch -d 2001-01-01 "$CACHEPIPE_STORE"/@packs/{notes.txt,.x.cachepipe-abcdefghijkl}
	run -0 cachepipe prune --max-size 0
	contains "$output" 'Left 1 pack'
	[[ -e $pack ]]
	touch -d '25 hours ago' "$pack"
	cachepipe prune --older-than 30d
	equal "$(ls -A "$CACHEPIPE_STORE/@packs")" notes.txt
}

@test "no pack goes while a manifest cannot be read, or is damaged" {
	unrelated a
	unrelated b
	unrelated c
	aged 9 "$CACHEPIPE_STORE"/@packs/*
	chmod 0 "$CACHEPIPE_STORE/b.tar.zst"
	run -1 as_user cachepipe prune --max-size 0 a
	contains "$output" 'removed no packs'
	chmod 644 "$CACHEPIPE_STORE/b.tar.zst"
	printf damage | dd of="$CACHEPIPE_STORE/b.tar.zst" bs=1 seek=40 conv=notrunc status=none
	run -1 cachepipe prune --older-than 1d
	contains "$output" 'which of them b in'
	equal "$(keys) $(packs)" 'b c 3'
	cachepipe prune --max-size 0 b
	equal "$(keys) $(packs)" 'c 1'
	is_sound c
}

@test "a save that commits while prune runs keeps the packs that it leans on" {
	use_minio
	generation g-1
	direct=$AWS_ENDPOINT_URL
	use_relay
	relay_rule method=DELETE path=g-1 hold=removal
	cachepipe prune --max-size 0 &
	eventually relay_saw '^DELETE'
	AWS_ENDPOINT_URL=$direct generation g-2
	relay_release removal
	wait $!
	equal "$(keys) $(packs)" 'g-2 2'
	is_sound g-2
}

@test "a key that is overwritten while prune runs stays" {
	for store in minio nginx; do
		for look in 1 2; do
			"use_$store"
			cachepipe save -q key tree
			use_relay
			relay_rule method=GET path=key.tar.zst nth=$look hold=look
			cachepipe prune --max-size 0 --json >removed &
			eventually relay_saw '^GET [^ ]*key.tar.zst' $look
			random_file "tree/$store-$look" 1K
			cachepipe save -q --overwrite key tree
			relay_release look
			wait $!
			equal "$(<removed) $(keys)" '[] key'
		done
	done
}

@test "saves and restores that race prune give the right tree or a miss" {
	rounds=$((12 * ${TEST_ROUNDS:-1}))
	# shellcheck disable=SC2016 # The inner shell expands it.
	background bash -c 'until [[ -e done ]]; do cachepipe prune -q --keep-newest $((RANDOM % 2)) || exit; done'
	pruner=$!
	for ((i = 0; i < rounds; i++)); do
		echo $i >tree/number
		generation "g-$((i % 3))" --overwrite
		case $(result_of restore -C "$(fresh)" "g-$((i % 3))") in
		hit) same_tree tree out/tree ;;
		miss) equal "$(ls -A out)" '' ;;
		*) fail "round $i ended in neither a hit nor a miss" ;;
		esac
	done
	touch 'done'
	wait $pruner
	generation g-0 --overwrite
	is_sound g-0
}

@test "a key that is marked as used outlives newer ones" {
	saved used 30
	saved idle 20
	saved new 1
	cachepipe restore -q -C out --mark-used none --fallback us
	cachepipe prune --unused-for 14d
	equal "$(keys)" 'new used'
	cachepipe prune --max-size 300K
	equal "$(keys)" used
	cachepipe prune --older-than 14d
	equal "$(find "$CACHEPIPE_STORE" -type f)" ''
}

@test "a mark is renewed once a day, and goes a day after its key" {
	saved key 9
	CACHEPIPE_MARK_USED=true cachepipe run key tree -- true
	touch -d '23 hours ago' "$(mark_of key)" before
	cachepipe restore --mark-used key
	[[ ! $(mark_of key) -nt before ]]
	touch -d '25 hours ago' "$(mark_of key)"
	cachepipe restore --mark-used key
	[[ $(mark_of key) -nt before ]]
	cachepipe rm key
	cachepipe prune --max-size 0
	[[ -e $(mark_of key) ]]
	aged 2 "$(mark_of key)"
	cachepipe prune --max-size 0
	[[ ! -e $(mark_of key) ]]
}

@test "only a restore from a store that may be written to leaves a mark" {
	saved key 9
	cachepipe restore key
	cachepipe restore --mark-used --read-only key
	CACHEPIPE_READ_ONLY=true cachepipe restore --mark-used key
	cachepipe restore --mark-used --lookup-only key
	cachepipe restore --mark-used absent
	cachepipe verify --mark-used key
	cachepipe restore --mark-used --store own --fallback-store "$CACHEPIPE_STORE" key
	equal "$(find "$SCRATCH" -name @used)" ''
}

@test "a server gets one mark a day, and one that refuses it fails no restore" {
	for store in minio garage 'nginx dav'; do
		saved_behind_relay "$store" 1K
		relay_rule method=PUT nth=1 status=503
		run -0 restores --mark-used
		contains "$output" 'key is not marked as used'
		run -0 restores --mark-used
		run -0 restores --mark-used
		equal "$output$(relay_count '^PUT [^ ]*used/') $(keys)" '2 key'
	done
}

@test "--keep-newest spares the newest from every rule, and alone removes the others" {
	saved a-1 40
	saved a-2 30
	saved a-3 20
	saved a-4 10
	saved b 50
	echo stranger >"$CACHEPIPE_STORE/a-5.tar.zst"
	cachepipe prune --keep-newest 3 --older-than 99d a-
	equal "$(keys)" 'a-1 a-2 a-3 a-4 a-5 b'
	cachepipe prune --keep-newest 3 a-
	equal "$(keys)" 'a-2 a-3 a-4 a-5 b'
	cachepipe prune --keep-newest 1 --max-size 500K a-
	equal "$(keys)" 'a-3 a-4 a-5 b'
	cachepipe prune --keep-newest 1 --max-size 0 --older-than 1d
	equal "$(keys)" 'a-4 a-5'
}

@test "--recursive takes in nested stores, on every kind of store" {
	for use in use_directory use_minio use_garage use_nginx 'use_nginx dav'; do
		$use
		main=$CACHEPIPE_STORE/main branch="$CACHEPIPE_STORE/pr/7"
		rm -rf tree/g-?
		generation g-1 --store "$main"
		generation g-2 --store "$branch" --fallback-store "$main"
		for command in ls 'prune --max-size 0'; do
			# shellcheck disable=SC2086 # It has several words.
			run -0 --separate-stderr cachepipe $command
			contains "$stderr" 'Passed over 2 nested stores'
		done
		equal "$(cachepipe ls --recursive --json g- | jq -r 'map(.store, .key) | join(" ")')" "$main g-1 $branch g-2"
		contains "$(cachepipe ls --recursive)" "  $branch  g-2"
		equal "$(cachepipe prune --recursive --max-size 0 --json g-1 | jq -r '.[].store')" "$main"
		is_sound g-2 --store "$branch" --fallback-store "$main"
		run -0 cachepipe prune --recursive --max-size 0
		contains "$output" 'Removed 2 packs'
	done
}

@test "nested stores share one quota, and no link is followed out of the store" {
	saved a 3
	cachepipe save -q --store "$CACHEPIPE_STORE/inner" b tree
	cachepipe save -q --store outside c tree
	aged 9 outside/c.tar.zst
	ln -s "$PWD/outside" "$CACHEPIPE_STORE/link"
	ln -s . "$CACHEPIPE_STORE/loop"
	equal "$(cachepipe prune --recursive --max-size 300K --json | jq -c 'map(.key)')" '["a"]'
	[[ -e outside/c.tar.zst ]]
}

@test "a nested store that cannot be listed fails prune, but only at the end, and keeps every pack" {
	unrelated key
	mkdir -m 0 "$CACHEPIPE_STORE/locked"
	run -1 as_user cachepipe prune --recursive --max-size 0
	contains "$output" 'Permission denied'
	equal "$(keys) $(packs)" ' 1'
}

@test "a prefix is pruned where only that may be listed" {
	saved_behind_relay minio 1K
	relay_rule 'path=list-type.*prefix=cache(%2F|/)&' status=403 "$(s3_error AccessDenied)"
	run -1 cachepipe prune --unused-for 0 k
	run -0 cachepipe prune --max-size 0 k
	contains "$output" 'Removed key'
}

@test "only an archive's name ends as one, so that older versions pass over packs and marks" {
	unrelated key
	cachepipe restore -q --mark-used key
	equal "$(cd "$CACHEPIPE_STORE" && find . -type f | sed -E 's/[0-9a-f]{32}$/HEX/' | LC_ALL=C sort | xargs)" \
		'./@packs/HEX ./@used/HEX ./key.tar.zst'
}

# automatic NAME VARIANT BRANCH N: a key in the form that --auto gives outputs.
automatic() {
	printf '%s.linux-x86_64.%012d.%012d.%s.none.%s.%016d.%s\n' "$1" "$4" 0 "$2" "$3" "$4" "$4"
}

@test "du gives each cache what only it holds, and what a restore of its newest key fetches" {
	first=$(automatic npm none main 1) second=$(automatic npm none main 2)
	cachepipe save -q --incremental "$first" tree
	cachepipe save -q --incremental borrower tree
	aged 3 "$CACHEPIPE_STORE/$first.tar.zst"
	shared=$(cat "$CACHEPIPE_STORE"/@packs/* | wc -c)
	random_file tree/more 100K
	cachepipe save -q --incremental "$second" tree
	saved plain 5
	cachepipe restore -q --mark-used -C "$(fresh)" plain

	run -0 --separate-stderr cachepipe du --json
	equal "$(jq -c 'map([.name, .keys])' <<<"$output")" '[["borrower",1],["npm",2],["plain",1]]'
	equal "$(jq '.[0].stored_bytes' <<<"$output")" "$(stat -c %s "$CACHEPIPE_STORE/borrower.tar.zst")"
	equal "$(jq '.[1].stored_bytes' <<<"$output")" $(($(cat "$CACHEPIPE_STORE"/{npm.*,@packs/*} | wc -c) - shared))
	equal "$(jq '.[1].restore_bytes' <<<"$output")" "$(field .archive_bytes restore -C "$(fresh)" "$second")"
	equal "$(jq '.[2] | .stored_bytes == .restore_bytes and .used > .saved' <<<"$output")" true
	contains "$stderr" '1 pack (200'

	npm=$(jq -c '[.[1]]' <<<"$output")
	equal "$(output_of cachepipe du --json npm | jq -c .)" "$npm"
	run -0 cachepipe du
	[[ ${lines[0]} == *KEYS*CACHE && ${lines[2]} == *' 2 '*' npm' ]]
}

@test "du reads each key once, several at a time" {
	use_minio
	for key in a b c d; do unrelated "$key"; done
	use_relay
	relay_rule 'path=tar\.zst' hold=keys
	background cachepipe du -q >rows
	measuring=$!
	eventually relay_saw 'tar\.zst' 4
	relay_release keys
	wait "$measuring"
	equal "$(relay_count 'tar\.zst') $(relay_count 'packs/[0-9a-f]') $(wc -l <rows)" '4 0 5'
}

@test "--per-cache keeps the newest of each cache, variant and branch" {
	kept=(other)
	saved other 30
	for series in 'npm none main' 'npm none fix' 'cmake gcc main' 'cmake clang main'; do
		read -r name variant branch <<<"$series"
		saved "$(automatic "$name" "$variant" "$branch" 1)" 9
		kept+=("$(automatic "$name" "$variant" "$branch" 2)")
		saved "${kept[-1]}" 8
	done
	run -2 cachepipe prune --per-cache --older-than 1d
	contains "$output" '--per-cache needs --keep-newest'
	cachepipe prune -q --per-cache --keep-newest 1
	equal "$(listed)" "$(printf '%s\n' "${kept[@]}" | sort)"
}

@test "a store that a link shows twice keeps what is spared, and links that loop are refused at once" {
	use_nginx
	for n in 1 2 3; do
		cachepipe save -q --store "$CACHEPIPE_STORE/main" "k$n" tree
		aged $((5 - n)) "$NGINX_DIR/main/k$n.tar.zst"
	done
	ln -s main "$NGINX_DIR/trunk"
	cachepipe prune -q --recursive --keep-newest 2
	equal "$(cd "$NGINX_DIR/main" && echo *)" 'k2.tar.zst k3.tar.zst'

	for name in a b c d e f; do ln -s . "$NGINX_DIR/main/$name"; done
	run -1 cachepipe prune --recursive --keep-newest 0
	contains "$output" 'links that loop'
	equal "$(cd "$NGINX_DIR/main" && echo k*)" 'k2.tar.zst k3.tar.zst'

	use_directory
	mkdir "$CACHEPIPE_STORE"
	for name in {a..z}; do ln -s . "$CACHEPIPE_STORE/@$(printf "$name%.0s" {1..200})"; done
	run -1 cachepipe ls
	contains "$output" 'links that loop'
}

@test "over 10,000 long keys are listed and found, and WebDAV is left none of the directories of those pruned" {
	cachepipe save -q seed tree
	"$PYTHON" - "$CACHEPIPE_STORE" <<-'END'
		import base64, os, sys
		os.chdir(sys.argv[1])
		for number in range(10001):
		    name = base64.b32encode(b"long/%05d/" % number + b"x" * 130).decode().lower().rstrip("=")
		    os.mkdir("@" + name[:200])
		    os.link("seed.tar.zst", f"@{name[:200]}/@{name[200:]}.tar.zst")
	END
	equal "$(listed long/ | wc -l)" 10001
	equal "$(result_of restore --lookup-only none --fallback long/)" fallback

	for listing in '' dav; do
		use_nginx $listing
		for n in 1 2 3; do
			cachepipe save -q "$n/$(printf 'x%.0s' {1..300})" tree
		done
		cachepipe prune -q --keep-newest 1
		equal "$(find "$NGINX_DIR" -mindepth 1 -printf '%y')" ddf
	done
}

@test "two users who share a directory store both save incrementally, under long keys too, and both leave marks" {
	((EUID == 0)) || impossible 'needs two users'
	long=$(printf 'x%.0s' {1..250})
	for mode in 1777 775; do
		rm -rf "$CACHEPIPE_STORE"
		install -d -m "$mode" -g 60000 "$CACHEPIPE_STORE"
		for user in 60001 60002; do
			install -d -o "$user" "$user"
			as=(env HOME="$PWD/$user" setpriv --reuid="$user" --regid="$user" --groups=60000 cachepipe -q)
			random_file tree/noise 1K
			"${as[@]}" save --incremental "$long$user" tree
			"${as[@]}" restore --mark-used -C "$user/out" "${long}60001"
			equal "$(stat -c %u "$CACHEPIPE_STORE"/@used/*)" "$user"
			aged 2 "$CACHEPIPE_STORE"/@used/*
		done
		equal "$(packs)" 2
	done
}

@test "an S3 directory bucket is refused by name" {
	run -2 cachepipe ls --store s3://cache--use1-az4--x-s3/repo --endpoint http://127.0.0.1:1
	contains "$output" 'S3 directory bucket'
}
