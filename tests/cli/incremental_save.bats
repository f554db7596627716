# What an incremental save uploads, what it leans on, and what it leaves.

load ../lib/harness
load ../lib/stores

setup() {
	harness_setup
	use_directory
	export CACHEPIPE_INCREMENTAL=true
}

# saved ARGUMENT...: runs a save that must succeed. `told FILTER` then reads its report.
saved() {
	cachepipe save --json="$PRIVATE/report.json" "$@"
	equal "$(told .result)" saved
}

told() {
	jq -r "$1" "$PRIVATE/report.json"
}

# moved_within LEAST MOST: in KiB.
moved_within() {
	local bytes

	bytes=$(told .archive_bytes)
	((bytes >= $1 * 1024 && bytes <= $2 * 1024)) || fail "$bytes bytes moved, not $1 to $2 KiB"
}

new_agent() {
	rm -rf ~/.local
}

# gives_the_tree KEY [OPTION...]: on another agent.
gives_the_tree() {
	rm -rf "$SCRATCH/elsewhere"
	cachepipe restore -q --fail-on-miss --state-dir "$SCRATCH/elsewhere" -C "$(fresh)" "$@" tree
	same_tree tree out/tree
}

packs() {
	find "${1:-$SCRATCH/store}/@packs" -type f -name '[0-9a-f]*'
}

# spoil FILE OFFSET: changes one byte, and keeps the size and the mtime.
spoil() {
	"$PYTHON" -ISc 'import os, sys
name, offset, status = sys.argv[1], int(sys.argv[2]), os.stat(sys.argv[1])
with open(name, "r+b") as file:
    file.seek(offset % status.st_size)
    byte = file.read(1)[0]
    file.seek(-1, os.SEEK_CUR)
    file.write(bytes([byte ^ 1]))
os.utime(name, ns=(status.st_atime_ns, status.st_mtime_ns))' "$@"
}

# The state directory does not vouch for what changed a moment ago.
let_settle() {
	sleep 0.05
}

# opens ARGUMENT...: how often a save opens tree/lib/noise.
opens() {
	output_of strace -f -qq -e trace=openat -o "$PRIVATE/calls" cachepipe save -q "$@"
	grep -c '"noise"' "$PRIVATE/calls" || true
}

@test "a save uploads only what changed, on every kind of store" {
	for kind in directory nginx minio; do
		"use_$kind"
		rm -rf tree
		sample_tree tree
		saved first tree
		equal "$(told '[.parent_key, .reused_bytes] | join(" ")')" ' 0'
		random_file tree/added 20K
		find tree -exec touch -h {} +
		new_agent
		run -0 saved second --fallback 'fi' tree
		moved_within 20 26
		equal "$(told '[.parent_key, .content_bytes - .reused_bytes] | join(" ")')" 'first 20480'
		contains "${lines[1]}" 'blocked on reading files'
		[[ ${lines[2]} == 'Reused '*' from first' ]]
		cachepipe rm first
		gives_the_tree second
	done
}

@test "an insertion into a large file costs only the chunks around it, however the workers divide the file" {
	random_file tree/large 9M
	saved -j 1 first tree
	{ head -c 1000 /dev/zero && cat tree/large; } >moved
	mv moved tree/large
	random_file tree/before 1K
	saved -j 3 second tree
	moved_within 1 530
	gives_the_tree second
}

@test "equal bytes within one tree are stored once" {
	random_file tree/one 300K
	cp tree/one tree/two
	saved key tree
	moved_within 300 305
	gives_the_tree key
}

@test "a reader written from the manual alone gets every kind of entry, over two generations" {
	need zstd
	sample_tree tree
	truncate -s 5M tree/holes tree/hollow
	echo data | dd of=tree/holes bs=1M seek=2 conv=notrunc status=none
	touch -d '1960-01-01 00:00:00.25' tree/nothing
	mkdir other
	ln tree/lib/noise other/joined
	saved --frame-size 64K first tree other
	seq 40000 >tree/lib/deep/er/numbers
	saved second tree other
	helper unpack_manifest "$SCRATCH/store" second read
	same_tree tree read/tree
	[[ read/other/joined -ef read/tree/lib/noise ]]
}

@test "the fixture of an incremental cache restores, whole" {
	export CACHEPIPE_STORE=$ROOT/tests/fixtures/incremental-1
	cachepipe verify --fail-on-miss second
	cachepipe restore second tree other
	diff "$CACHEPIPE_STORE.txt" <("$ROOT/tests/fixtures/describe" tree other)
}

@test "tar unpacks a manifest to one text that says what it is" {
	sample_tree tree
	saved key tree
	tar --zstd -xf "$SCRATCH/store/key.tar.zst" -C "$(fresh)"
	equal "$(ls -A out)" CACHEPIPE-INCREMENTAL.txt
	contains "$(cat out/*)" 'cachepipe export'
}

@test "the parent is what was restored, or with --fallback what a restore would find" {
	sample_tree tree
	saved key-1 tree
	touch -d '1 hour ago' "$SCRATCH/store/key-1.tar.zst"
	saved key-2 tree
	equal "$(told .parent_key)" key-1
	cachepipe restore key-1 tree
	saved a tree
	equal "$(told .parent_key)" key-1
	saved b --fallback key- tree
	equal "$(told .parent_key)" key-2
	new_agent
	saved key-2 --overwrite tree
	equal "$(told .parent_key)" key-2
	new_agent
	saved c tree
	equal "$(told .parent_key)" null
}

@test "a parent that was removed, or is plain, is done without" {
	sample_tree tree
	saved first tree
	rm -r "$SCRATCH/store"
	run -0 saved second tree
	lacks "$output" warning
	gives_the_tree second
	saved --no-incremental plain tree
	new_agent
	saved third --fallback plain tree
	equal "$(told .parent_key)" null
	gives_the_tree third
}

@test "a pull request's store holds only its own change" {
	sample_tree tree
	saved --store main key-1 tree
	new_agent
	before=$(find main -type f -exec cksum {} +)
	for job in 2 3; do
		cachepipe run --store pull --fallback-store main "key-$job" --fallback key- tree -- \
			sh -c "head -c 10K /dev/urandom >tree/added-$job"
	done
	(($(cat pull/@packs/* | wc -c) < 21 * 1024))
	equal "$(find main -type f -exec cksum {} +)" "$before"
	gives_the_tree key-3 --store pull --fallback-store main
}

@test "a pipe gets a plain archive" {
	sample_tree tree
	cachepipe save - tree 2>log | tar --zstd -xp -C "$(fresh)"
	contains "$(<log)" 'saving a plain archive'
	cmp tree/lib/noise out/tree/lib/noise
}

@test "the state directory spares reading, but not of a file that changed with its size and mtime kept" {
	need strace
	! sanitized || impossible 'LeakSanitizer does not work under strace'
	sample_tree tree
	let_settle
	equal "$(opens first tree)" 1
	equal "$(opens second tree)" 0
	spoil tree/lib/noise 1000
	(($(opens third tree) > 0))
	gives_the_tree third
}

@test "a state directory that is stale, damaged, another tree's or unwritable costs only time" {
	sample_tree tree
	cp -a tree twin
	spoil twin/lib/noise 5
	let_settle
	saved --state-dir foreign twin twin
	saved --state-dir state first tree
	spoil tree/lib/noise 100000
	for trouble in stale flipped cut foreign; do
		rm -rf copy
		cp -a state copy
		case $trouble in
		flipped) spoil copy/trees/* -100 ;;
		cut) truncate -s -40 copy/trees/* ;;
		foreign) cp foreign/trees/* copy/trees/* ;;
		esac
		saved --state-dir copy "$trouble" tree
		gives_the_tree "$trouble"
	done
	run -0 saved --state-dir /dev/null/state unwritable --fallback first tree
	contains "$output" 'later jobs will be slower'
}

@test "a state directory within a PATH is not saved" {
	sample_tree tree
	saved --state-dir tree/state first tree
	saved --state-dir tree/state second tree
	lacks "$(output_of cachepipe inspect --files second)" tree/state
}

@test "a pack that is missing, cut or has a damaged table is uploaded again, and only that pack" {
	for damage in rm 'truncate -s -1' spoil_end; do
		rm -rf tree "$SCRATCH/store"
		random_file tree/a 100K
		saved first tree
		pack=$(packs)
		random_file tree/b 100K
		saved second tree
		spoil_end() { spoil "$1" -1; }
		$damage "$pack"
		run -0 saved third tree
		contains "$output" 'uploading again what second had in one pack'
		moved_within 100 105
		gives_the_tree third
	done
}

@test "damage within a pack is healed after a restore met it, by run without a state directory, and by --overwrite" {
	random_file tree/noise 100K
	saved key-1 tree
	spoil "$(packs)" 5000
	cp -a "$SCRATCH/store" damaged

	equal "$(result_of restore -C "$(fresh)" key-1)" miss
	saved key-2 --fallback key- tree
	gives_the_tree key-2

	cachepipe run -C "$(fresh)" --store damaged --state-dir /dev/null/none key-2 --fallback key- tree -- \
		cp -a ../tree .
	gives_the_tree key-2 --store damaged

	new_agent
	saved --store damaged --overwrite key-1 tree
	gives_the_tree key-1 --store damaged
}

@test "a pack that goes while the save runs is noticed before the commit" {
	use_nginx
	random_file tree/a 100K
	saved first tree
	pack=$(packs "$NGINX_DIR")
	random_file tree/b 10K
	use_relay
	relay_rule method=PUT path=packs nth=1 hold=pack
	background cachepipe save -q second tree
	eventually relay_saw '^PUT'
	rm "$pack"
	relay_release pack
	wait $!
	gives_the_tree second
	equal "$(packs "$NGINX_DIR" | wc -l)" 1
}

@test "a save that loses the race for its key takes its pack back" {
	use_minio
	random_file tree/noise 10K
	random_file rival/noise 10K
	use_relay
	relay_rule method=PUT path=key.tar.zst nth=1 hold=commit
	background cachepipe save -q --json=report key rival
	loser=$!
	eventually relay_saw '^PUT.*key.tar.zst'
	saved key tree
	relay_release commit
	wait "$loser"
	equal "$(jq -r .result report)" exists
	equal "$(s3_objects | grep -c packs)" 1
	gives_the_tree key
}

@test "what is older than --refresh-after is uploaded again" {
	random_file tree/noise 100K
	saved first tree
	old=$(packs)
	saved --refresh-after 1h second tree
	moved_within 0 3
	sleep 1
	saved --refresh-after 1s third tree
	moved_within 100 105
	rm "$old"
	gives_the_tree third
}

# stays_bounded KEY: against a first save of the tree, in a store that holds no other key.
stays_bounded() {
	local first fetched stored

	rm -rf alone
	first=$(field .archive_bytes save --store alone --state-dir alone/state key tree)
	cachepipe prune -q --keep-newest 1
	fetched=$(field .archive_bytes restore --state-dir alone/state -C "$(fresh)" "$1")
	stored=$(find "$SCRATCH/store" -type f -exec cat {} + | wc -c)
	((fetched * 100 <= first * 125 && stored <= first * 2)) ||
		fail "$1: a first save is $first, a restore fetches $fetched, and the store holds $stored"
	diff -r tree out/tree
}

@test "over 40 generations a cold restore, the bytes stored and the number of packs stay bounded" {
	for file in {0..39}; do
		random_file "tree/$file" 16K
	done
	for job in {10..49}; do
		random_file "tree/$((job * 7 % 40))" 16K
		random_file "tree/kept-$job" 2K
		cachepipe save -q --frame-size 128K "job-$job" tree
		((job % 4 != 1)) || stays_bounded "job-$job"
	done
	(($(packs | wc -l) <= 32))
}

@test "the bounds hold in the very save that drops most of the tree, though what stays compresses far better" {
	mkdir tree
	for file in {10..29}; do
		seq "${file}0000" "${file}9000" >"tree/$file-text"
		random_file "tree/$file-noise" 4K
	done
	saved first tree
	rm tree/*-noise
	saved second tree
	stays_bounded second
	rm tree/{10..25}-text
	saved third tree
	stays_bounded third
}

@test "--update replaces a key of either kind, by either kind of save, only if the tree differs" {
	for kinds in true:true true:false false:true false:false; do
		rm -rf tree
		sample_tree tree
		for change in 'spoil tree/lib/noise 150000' 'chmod 600 tree/nothing' 'touch tree/bin/hello' 'mkdir zz'; do
			CACHEPIPE_INCREMENTAL=${kinds%:*} cachepipe save -q --overwrite --level 1 key tree 'z*'
			export CACHEPIPE_INCREMENTAL=${kinds#*:}
			equal "$(result_of save --update --frame-size 64K key tree 'z*')" exists
			$change
			saved -q --update key tree 'z*'
		done
		rmdir zz
		saved -q --update key tree 'z*'
		gives_the_tree key
	done
}

@test "run --update saves after an exact hit, if the command changed something" {
	for CACHEPIPE_INCREMENTAL in true false; do
		rm -rf tree "$SCRATCH/store"
		sample_tree tree
		saved key tree
		rm -rf tree
		run -0 cachepipe run --update key tree -- true
		contains "$output" 'key already exists, and nothing has changed'
		run -0 cachepipe run --update --store pull --fallback-store "$SCRATCH/store" key tree -- true
		[[ ! -e pull/key.tar.zst ]]
		run -0 cachepipe run --update key tree -- touch tree/added
		contains "$output" 'Saved key'
		gives_the_tree key
	done
}

@test "excludes and limits hold, and a save that is refused leaves nothing" {
	sample_tree tree
	random_file tree/large 9M
	run -1 cachepipe save --max-bytes 8M key tree
	contains "$output" --max-bytes
	run -1 cachepipe save --max-entries 30 --frame-size 64K key tree
	contains "$output" --max-entries
	equal "$(find "$SCRATCH/store" -type f 2>/dev/null)" ''
	saved --max-bytes 8M key tree '!large'
	rm tree/large
	cachepipe restore -C "$(fresh)" key
	same_tree --below tree out/tree
}

@test "a file that grows, shrinks or goes as it is opened is saved as it then is" {
	need_preload
	for action in grow shrink remove; do
		rm -rf tree
		sample_tree tree
		LD_PRELOAD=$TOOLS/meddle.so MEDDLE_FILE=numbers MEDDLE_ACTION=$action cachepipe save "$action" tree
		cachepipe restore -q -C "$(fresh)" "$action"
		diff -r --no-dereference tree out/tree
	done
}

@test "a save under --auto shares bytes with a cache that it could not restore, if that is trusted" {
	use_directory
	git init -q
	echo 'caches: [{name: deps, paths: [deps], env: [FLAVOUR]}]' >.cachepipe.yml
	random_file noise 100K
	job() {
		rm -rf deps
		FLAVOUR=$1 output_of cachepipe run -q --auto --json=report "${@:2}" -- install -D noise deps/noise
		jq -rs 'map(.result) + [.[1].reused_bytes] | join(" ")' report
	}
	equal "$(job first)" 'miss saved 0'
	equal "$(job second)" 'miss saved 102400'
	openssl genpkey -algorithm ed25519 -out key.pem
	equal "$(job third --sign-key key.pem)" 'miss saved 0'
	equal "$(job fourth --sign-key key.pem)" 'miss saved 102400'
}
