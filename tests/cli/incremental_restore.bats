# Reading incremental caches. tests/unit/restore/pack_damage.c flips their bytes; random.bats gives them histories.
load ../lib/harness
load ../lib/stores

setup() {
	harness_setup
	use_directory
	sample_tree tree
	random_file tree/large 900K
	truncate -s 3M tree/holes
	echo end >>tree/holes
	cp tree/lib/noise tree/twin
}

save() {
	cachepipe save -q --incremental --frame-size 64K "$@"
}

# moved ARGUMENT...: the bytes that a restore fetches beyond the manifest of "key".
moved() {
	echo $(($(field .archive_bytes restore "$@") - $(stat -c %s "$CACHEPIPE_STORE/key.tar.zst")))
}

# Stamps that are too fresh are not trusted.
settle() {
	sleep 0.03
}

flip() {
	"$PYTHON" -c 'import sys
with open(sys.argv[1], "r+b") as file:
    file.seek(int(sys.argv[2]))
    byte = file.read(1)[0]
    file.seek(int(sys.argv[2]))
    file.write(bytes([byte ^ 1]))' "$@"
}

@test "it restores whole from every store, split or not, and through a spill" {
	for store in directory minio nginx 'nginx no-ranges'; do
		eval "use_$store"
		save key tree
		for options in '' '--split 0.4' '--split auto' '--staging file -j 1'; do
			# shellcheck disable=SC2086
			cachepipe restore -q $options -C "$(fresh)" key
			same_tree tree out/tree
		done
		cachepipe verify -q key
	done
}

@test "a single PATH or an exclude fetches only its frames, and a link to what is left out becomes the file" {
	save key tree
	(($(moved -C "$(fresh)" key tree/lib/module-1.js) < 100000))
	equal "$(find out -type f)" out/tree/lib/module-1.js
	cmp tree/lib/module-1.js out/tree/lib/module-1.js

	(($(moved -C "$(fresh)" --exclude large --exclude deep/ key) < 400000))
	[[ ! -e out/tree/large && ! -e out/tree/lib/deep ]]
	equal "$(stat -c %h out/tree/lib/module-1.js)" 1
	cmp tree/twin out/tree/twin
}

@test "hard links join two PATHs, and become copies across file systems" {
	mkdir ~/store
	ln tree/large ~/store/large
	save key tree ~/store
	rm -r ~/store
	cachepipe restore -C out key tree ~/store
	[[ out/tree/large -ef ~/store/large ]]

	rm -r ~/store
	mount_tmpfs other 16M
	mounted cachepipe restore -C other key tree ~/store
	mounted cmp other/tree/large ~/store/large
	cmp tree/large ~/store/large
}

@test "inspect gives what a restore would fetch, and lists the entries without a pack" {
	save key tree
	equal "$(output_of cachepipe inspect --json key | jq .archive_bytes)" "$(field .archive_bytes restore -C out key)"
	equal "$(cachepipe inspect --json key | jq -r '[.archive.incremental, .archive.packs, .entries] | @csv')" \
		"true,1,$(find tree | wc -l)"

	cachepipe save -q plain tree
	rm -r "$CACHEPIPE_STORE/@packs"
	equal "$(output_of cachepipe inspect -q --files key)" "$(output_of cachepipe inspect -q --files plain)"
	run -0 cachepipe inspect key
	contains "$output" 'cannot be restored'
}

@test "the limits hold before any pack is fetched" {
	save key tree
	rm -r "$CACHEPIPE_STORE/@packs"
	run -1 cachepipe restore -C out --max-entries 10 key
	contains "$output" --max-entries
	run -1 cachepipe restore -C out --max-bytes 1M key
	contains "$output" --max-bytes
}

@test "a pack is looked for in the other stores of the call" {
	save key tree
	echo change >tree/new
	save --store pull --fallback-store "$CACHEPIPE_STORE" --fallback k key-2 tree
	cachepipe restore -C out --store pull --fallback-store "$CACHEPIPE_STORE" key-2
	same_tree tree out/tree

	run -3 cachepipe restore -C "$(fresh)" --store pull --fail-on-miss key-2
	contains "$output" 'is missing'
	equal "$(ls -A out)" ''
}

@test "a pack that is gone, cut or damaged is passed over with a warning, and the next save heals the key" {
	mkdir older
	echo older >older/file
	cachepipe save -q -C older old file
	for harm in 'rm PACK' 'truncate -s -1 PACK' 'flip PACK 500000'; do
		rm -rf "$CACHEPIPE_STORE"/{@packs,key.tar.zst}
		save key tree
		eval "${harm/PACK/$(find "$CACHEPIPE_STORE/@packs" -type f)}"
		run -0 cachepipe restore --json=report -C "$(fresh)" key
		contains "$output" 'warning: passing over key'
		equal "$(jq -r .result report) $(ls -A out)" 'miss '
		equal "$(field .matched_key restore -C "$(fresh)" --fallback ol key)" old
		run -1 cachepipe verify key

		save key tree
		cachepipe restore -C "$(fresh)" key
		same_tree tree out/tree
	done
}

@test "a save on another agent heals a key whose pack is gone" {
	save key tree
	rm -r "$CACHEPIPE_STORE/@packs"
	equal "$(result_of save --incremental --state-dir elsewhere key tree)" saved
	cachepipe verify key
}

@test "verify checks the tables too, which a cold restore does not need" {
	save key tree
	pack=$(find "$CACHEPIPE_STORE/@packs" -type f)
	flip "$pack" $(($(stat -c %s "$pack") - 1))
	cachepipe restore -C out --fail-on-miss key
	run -1 cachepipe verify key
	contains "$output" 'its table fails'
}

@test "a manifest from a pipe says where its files are" {
	save key tree
	run -1 cachepipe restore -C out - <"$CACHEPIPE_STORE/key.tar.zst"
	contains "$output" 'cachepipe export'
}

@test "over the same tree no frame is fetched and no file is written, with or without the state" {
	save key tree
	cachepipe restore -q -C out key
	before=$(find out -type f -printf '%i %C@ %p\n' | sort)
	for state in ~/.local/state/cachepipe new; do
		run -0 cachepipe restore --json=report --state-dir "$state" -C out key
		contains "$output" Reused
		jq -e '.reused_bytes == .content_bytes and .archive_bytes < 10000' report
		equal "$(find out -type f -printf '%i %C@ %p\n' | sort)" "$before"
	done
	same_tree tree out/tree
}

@test "what the state knows is not read, by a restore or by the save after it" {
	need strace
	! sanitized || impossible "a sanitizer does not run under strace"
	rm tree/holes
	save key tree
	cachepipe restore -q -C out key
	settle
	cachepipe restore -q -C out key
	equal "$(moved -C out key)" 0
	strace -f -o calls -e trace=/^open cachepipe restore -q -C out key
	strace -f -A -o calls -e trace=/^open cachepipe save -q --incremental -C out again tree
	contains "$(<calls)" key.tar.zst
	run -1 grep -E '"(large|twin|module-2.js)"' calls
}

@test "a file changed with its size and mtime kept is put right, whatever the state says" {
	save key tree
	for state in own stale damaged foreign; do
		rm -rf out state
		cachepipe restore -q --state-dir state -C out key
		settle
		cachepipe restore -q --state-dir state -C out key
		case $state in
		stale) cp -a state earlier && cachepipe restore -q --state-dir earlier -C out --clean key tree ;;
		damaged) flip state/trees/* 400 ;;
		foreign)
			cachepipe restore -q --state-dir others -C other key
			cp others/trees/* state/trees/*
			;;
		esac
		for file in large lib/module-3.js; do
			flip "out/tree/$file" 3
			touch -r "tree/$file" "out/tree/$file"
		done
		cachepipe restore -q --state-dir state -C out key
		same_tree tree out/tree
	done
}

@test "over another version only what differs is fetched, of a large file too" {
	save old tree
	cachepipe restore -q -C out old
	{ head -c 400K tree/large && echo inserted && tail -c +409601 tree/large; } >large
	mv large tree/large
	rm tree/lib/module-4.js
	chmod 600 tree/twin
	touch tree/lib/noise
	save --fallback old key tree
	inode=$(stat -c %i out/tree/twin)

	(($(moved -C out --clean key tree) < 600000))
	same_tree tree out/tree
	equal "$(stat -c %i out/tree/twin)" "$inode"
}

@test "a right file with a name outside the tree is replaced, not changed" {
	save key tree
	cachepipe restore -q -C out key
	ln out/tree/twin outside
	chmod 600 outside
	cachepipe restore -q -C out key
	same_tree tree out/tree
	equal "$(stat -c '%a %h' outside)" '600 1'
}

@test "a slow store is blamed on the network" {
	use_nginx
	save key tree
	use_relay
	relay_rule path=packs delay=0.5
	cachepipe restore --json=report -C out key
	jq -e '.stall.network_s > 0.4' report
}

@test "a capability goes with the file that had it, though the state knows its bytes" {
	need setcap getcap
	save key tree
	cachepipe restore -q -C out key
	setcap cap_net_raw+p out/tree/bin/hello 2>/dev/null || impossible "no right to set a capability"
	settle
	save -C out again tree
	cachepipe restore -q -C out again
	equal "$(getcap out/tree/bin/hello)" ''
	same_tree tree out/tree
}

@test "both kinds of cache count only what is restored" {
	rm tree/lib/deep/hard-link
	save key tree
	cachepipe save -q plain tree
	for key in key plain; do
		cachepipe restore -q --json=report --exclude deep/ --exclude large -C "$(fresh)" "$key"
		equal "$(jq -r '"\(.entries) \(.files)"' report)" "$(find out/tree | wc -l) $(find out -type f | wc -l)"
	done
}

@test "a file that stays mapped across a save is read by the next, and replaced by a restore" {
	cat >mapper.py <<'END'
import mmap, subprocess, time
with open("tree/twin", "r+b") as file:
    mapping = mmap.mmap(file.fileno(), 3)
for text, command in (b"one", "save one"), (b"two", "save two"), (b"new", "restore two"):
    mapping[:] = text
    time.sleep(0.03)
    subprocess.run(["cachepipe", *command.split(), "-q", "--incremental", "tree"], check=True)
mapping[:] = b"end"
END
	"$PYTHON" mapper.py
	equal "$(head -c 3 tree/twin)" two
	cachepipe restore -q --state-dir new -C out two
	equal "$(head -c 3 out/tree/twin)" two
}
