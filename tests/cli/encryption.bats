# Encrypted caches, tried as their owner, as a job without the key, and as whoever holds the store.
load ../lib/harness
load ../lib/repository
load ../lib/stores

CHUNK=65552

setup() {
	harness_setup
	need age age-keygen
	use_directory
	(umask 077 && cachepipe keygen >"$PRIVATE/key" && age-keygen -o "$PRIVATE/other" 2>/dev/null)
	CACHEPIPE_ENCRYPT_KEY=$(<"$PRIVATE/key")
	export CACHEPIPE_ENCRYPT_KEY
}

# store_of KEY-FILE: the directory of its caches.
store_of() {
	echo "$SCRATCH/store/@age/$(age-keygen -y "$1" | tr -d '\n' | sha256sum | cut -c 1-16)"
}

object() {
	echo "$(store_of "$PRIVATE/key")/$1.tar.zst.age"
}

keyless() {
	env -u CACHEPIPE_ENCRYPT_KEY "$@"
}

new_agent() {
	rm -rf "$HOME/.local"
}

# gives_tree KEY [OPTION...]
gives_tree() {
	cachepipe restore -q --fail-on-miss -C "$(fresh)" "$@"
	same_tree tree out/tree
}

@test "age opens what cachepipe encrypts, and the reverse, at sizes around each boundary" {
	local size

	for size in 0 1 65535 65536 65537 131071 131072 131073 2162688 3211264; do
		head -c "$size" /dev/urandom >plain
		"$TOOLS/filter" encrypt "$PRIVATE/key" - <plain >sealed
		age -d -i "$PRIVATE/key" <sealed | cmp - plain
		age -e -i "$PRIVATE/other" -i "$PRIVATE/key" -o sealed plain
		"$TOOLS/filter" decrypt "$PRIVATE/key" "file://$PWD/sealed" | cmp - plain
		"$TOOLS/filter" decrypt "$PRIVATE/key" - < <(cat sealed) | cmp - plain
	done
}

@test "age and tar unpack a plain cache, and what they pack is restored" {
	sample_tree tree
	random_file tree/noise 200K
	equal "$(field .encrypted save key tree)" true
	equal "$(keyless cachepipe save -q --json key tree | jq .encrypted)" false
	age -d -i "$PRIVATE/key" "$(object key)" | tar --zstd -xp -C "$(fresh)"
	same_tree tree out/tree
	tar --posix --zstd -c tree | age -e -i "$PRIVATE/key" -o "$(object by-hand)"
	gives_tree by-hand
}

every_way_of_reading() {
	local kind options

	for kind in no-incremental incremental; do
		cachepipe save -q "--$kind" --frame-size 64K "$kind" tree
		equal "$(result_of save "$kind" tree)" exists
		for options in '' '--part-size 64K --staging file' "$@"; do
			# shellcheck disable=SC2086
			gives_tree "$kind" $options
		done
		cachepipe restore -q -C "$(fresh)" "$kind" tree/second
		cmp tree/second out/tree/second
		cachepipe export -q "$kind" - | tar --zstd -xp -C "$(fresh)"
		cmp tree/noise out/tree/noise
	done
}

@test "every store holds encrypted caches of both kinds" {
	local store

	sample_tree tree
	random_file tree/noise 300K
	random_file tree/second 100K
	for store in directory minio 'nginx dav' azurite; do
		eval "use_$store"
		every_way_of_reading '--split 0.5' "--local-cache $SCRATCH/local --mark-used"
		equal "$(field .matched_key restore -C "$(fresh)" none --fallback no-)" no-incremental
		equal "$(cachepipe inspect -q --json incremental | jq .files)" "$(field .files verify no-incremental)"
		equal "$(listed | xargs)" 'incremental no-incremental'
		equal "$(cachepipe du -q --json | jq '[.[].restore_bytes > 400000] | length, all' | xargs)" '2 true'
		equal "$(keyless cachepipe ls -q --recursive)" ''
		run -0 cachepipe prune --keep-newest 0
		contains "$output" 'Removed 1 pack'
		equal "$(listed)" ''
	done
	use_nginx no-ranges
	every_way_of_reading
}

@test "GitHub's cache holds encrypted caches, and finds a long key by its prefix" {
	local long

	use_github
	random_file tree/noise 300K
	random_file tree/second 100K
	every_way_of_reading
	long=$(printf 'x%.0s' {1..512})
	cachepipe save -q "$long" tree
	equal "$(field .matched_key restore -C "$(fresh)" none --fallback xx)" "$long"
	equal "$(keyless cachepipe restore -q --json incremental --fallback xx --fallback @ | jq -r .result)" miss
}

@test "an upload in parts and a download survive faults" {
	use_minio
	random_file tree/noise 11M
	use_relay
	relay_rule method=PUT nth=2 cut-upload=100K
	cachepipe save -q --part-size 5M key tree

	# The relay counts the parts, since libcurl resends one by itself if a reused connection is cut.
	equal "$(relay_count '^PUT.*partNumber=')" 4
	relay_rule method=GET nth=3 cut=70000
	gives_tree key
}

@test "a pipe and a URL are encrypted where they are, and no job replaces what it cannot open" {
	random_file tree/noise 200K
	cachepipe save -q - tree >piped
	gives_tree - < <(cat piped)
	cachepipe save -q "file://$PWD/sealed" tree
	keyless cachepipe save -q "file://$PWD/clear" tree
	gives_tree "file://$PWD/sealed"
	run -1 keyless cachepipe restore - <piped
	contains "$output" 'it is encrypted (give its key with --encrypt-key)'
	run -1 cachepipe restore --encrypt-key "$PRIVATE/other" - <piped
	contains "$output" 'encrypted for another identity'
	run -1 cachepipe restore - <clear
	contains "$output" 'it is not encrypted'
	sha256sum sealed clear >sums
	keyless cachepipe run -q "file://$PWD/sealed" tree -- true
	cachepipe run -q "file://$PWD/clear" tree -- true
	sha256sum --quiet -c sums
}

@test "the store shows no name and no byte of a tree" {
	local file

	mkdir -p tree/planted-directory
	head -c 30 /dev/urandom | base32 >marker
	{ head -c 50000 /dev/urandom && cat marker && head -c 50000 /dev/urandom; } >tree/planted-directory/file
	keyless cachepipe save -q --store clear plain tree/planted-directory
	grep -qr planted-directory clear
	grep -qrFf marker clear
	cachepipe save -q plain tree/planted-directory
	cachepipe save -q --incremental "$(printf 'long/%.0s' {1..100})" tree/planted-directory
	cachepipe restore -q --mark-used plain
	run -1 grep -r -e planted -e "$(<marker)" -e "$(age-keygen -y "$PRIVATE/key")" "$CACHEPIPE_STORE"
	equal "$(find "$CACHEPIPE_STORE" -type f | wc -l)" 4
	while read -r file; do
		[[ $file == "$(store_of "$PRIVATE/key")"/*.age ]]
		age -d -i "$PRIVATE/key" "$file" >/dev/null
	done < <(find "$CACHEPIPE_STORE" -type f)
}

# tamper HOW FILE: changes an age file of at least three chunks.
tamper() {
	"$PYTHON" -IS - "$@" "$CHUNK" <<-'END'
		import sys
		how, path, size = sys.argv[1], sys.argv[2], int(sys.argv[3])
		data = open(path, "rb").read()
		start = data.index(b"\n", data.index(b"\n--- ") + 1) + 17
		head, chunks = data[:start], [data[at:at + size] for at in range(start, len(data), size)]
		flipped = lambda part, at: part[:at] + bytes([part[at] ^ 1]) + part[at + 1:]
		open(path, "wb").write(b"".join({
		    "flip-header": [flipped(head, 40), *chunks],
		    "flip-nonce": [flipped(head, start - 1), *chunks],
		    "flip-chunk": [head, chunks[0], flipped(chunks[1], 9), *chunks[2:]],
		    "cut": [head, *chunks[:-1]],
		    "swap": [head, chunks[0], chunks[2], chunks[1], *chunks[3:]],
		    "repeat": [head, chunks[0], chunks[1], chunks[1], *chunks[3:]],
		    "lengthen": [head, *chunks, chunks[-1]],
		}[how]))
	END
}

@test "an object that was tampered with changes nothing, and the next run mends it" {
	local kind how file

	random_file tree/noise 300K
	for kind in no-incremental incremental; do
		for how in flip-header flip-nonce flip-chunk cut swap repeat lengthen; do
			rm -rf "$CACHEPIPE_STORE" && new_agent
			cachepipe save -q "--$kind" key tree
			file=$(find "$CACHEPIPE_STORE" -type f -size +200k)
			tamper "$how" "$file"
			mkdir -p "$(fresh)/tree" && echo old >out/tree/noise
			run ! cachepipe restore --fail-on-miss -C out key tree
			equal "$(find out -type f -exec cat {} +)" old
			cachepipe run -q "--$kind" -C out key tree -- cp -a ../tree .
			new_agent
			gives_tree key
		done
	done
}

@test "an object in the clear, or from under another key, is never believed" {
	local kind

	random_file tree/noise 1K
	for kind in no-incremental incremental; do
		cachepipe save -q "--$kind" --overwrite one tree
		cp "$(object one)" "$(object two)"
		run -3 cachepipe restore --fail-on-miss -C "$(fresh)" two
		contains "$output" 'saved under another key'
		age -d -i "$PRIVATE/key" -o "$(object two)" "$(object one)"
		run -1 cachepipe restore -C out two
		contains "$output" 'it is not encrypted'
		run -1 cachepipe restore --lookup-only two
		equal "$(ls -A out)" ''
		equal "$(result_of save "--$kind" two tree)" saved
		gives_tree two
	done
}

@test "a later incremental save is as small as in the clear" {
	local key

	random_file tree/noise 1M
	for key in first second; do
		cachepipe save -q --incremental "$key" tree
		keyless cachepipe save -q --incremental --store clear --state-dir state "$key" tree
		echo more >>tree/noise
	done
	(($(cat "$CACHEPIPE_STORE"/@age/*/{,@packs/}*.age | wc -c) < $(cat clear/*.zst clear/@packs/* | wc -c) + 1400))
}

@test "keys are changed by putting the new one first, and dropping the old one later" {
	local both

	both=$(cat "$PRIVATE/other" "$PRIVATE/key")
	random_file tree/noise 200K
	cachepipe save -q --incremental key-1 tree
	CACHEPIPE_ENCRYPT_KEY=$both gives_tree key-1
	CACHEPIPE_ENCRYPT_KEY=$both cachepipe run -q --incremental key-2 --fallback key- tree -- true
	equal "$(CACHEPIPE_ENCRYPT_KEY=$both listed | xargs)" 'key-1 key-2'
	equal "$(listed)" key-1

	# The old key's store goes whole, and nothing that was saved since leans on it.
	CACHEPIPE_ENCRYPT_KEY=$PRIVATE/other
	find "$(store_of "$PRIVATE/key")" -type f -exec touch -d '9 days ago' {} +
	cachepipe prune -q --older-than 7d
	equal "$(find "$(store_of "$PRIVATE/key")" -type f)" ''
	new_agent
	gives_tree key-2
}

@test "a save finds no parent among an old key's caches, and rm removes a key for every identity" {
	random_file tree/noise 200K
	cachepipe save -q --incremental key tree
	CACHEPIPE_ENCRYPT_KEY=$(cat "$PRIVATE/other" "$PRIVATE/key")
	equal "$(field '"\(.parent_key) \(.reused_bytes)"' save --incremental key --fallback k tree)" 'null 0'
	cachepipe rm -q key
	equal "$(result_of restore key)" miss
}

@test "prune removes a store whose key it lacks only as a whole, once all of it is old" {
	local before rules

	random_file tree/noise 1K
	cachepipe save -q --incremental old tree
	cachepipe save -q --incremental --store "$CACHEPIPE_STORE/nested" old tree
	keyless cachepipe save -q clear tree
	find "$CACHEPIPE_STORE" -type f -exec touch -d '9 days ago' {} +
	cachepipe restore -q --mark-used old
	before=$(find "$CACHEPIPE_STORE" -type f | sort)
	cachepipe prune -q --encrypt-key "$PRIVATE/other" --older-than 7d
	find "$CACHEPIPE_STORE" -type f -exec touch -d '9 days ago' {} +
	for rules in '--max-size 0' '--older-than 10d' '--older-than 7d new' '--older-than 7d --dry-run' \
		'--older-than 7d --keep-newest 1'; do
		# shellcheck disable=SC2086
		cachepipe prune -q --recursive --encrypt-key "$PRIVATE/other" $rules
	done
	equal "$(find "$CACHEPIPE_STORE" -type f | sort)" "$before"
	equal "$(cachepipe ls -q --recursive | wc -l)" 2
	keyless cachepipe prune -q --recursive --unused-for 7d
	equal "$(find "$CACHEPIPE_STORE" -type f)" ''
}

@test "a key works as a CI's secret field leaves it" {
	local text

	random_file tree/noise 1K
	cachepipe save -q key tree
	for text in "$(sed 's/$/\r/' "$PRIVATE/key")" $'\n\n  '"$(tail -n 1 "$PRIVATE/key")"$'  \n\n' \
		$'\xef\xbb\xbf'"$(cat "$PRIVATE/other" "$PRIVATE/key" "$PRIVATE/key")"; do
		CACHEPIPE_ENCRYPT_KEY=$text gives_tree key
		gives_tree key --encrypt-key <(echo "$text")
	done
}

# refused TEXT CAUSE: as the variable and in a file, it is exit 2, and no piece of the key is shown.
refused() {
	local source

	printf '%s' "$1" >bad.key
	for source in "$1" bad.key; do
		CACHEPIPE_ENCRYPT_KEY=$source run -2 cachepipe run --soft-fail --json=report key tree -- touch ran
		contains "$output" "$2"
		lacks "${output^^}$(<report)" "${secret:20:12}"
	done
}

@test "a malformed key is exit 2 with its cause, and is never shown" {
	local secret wrong=Q

	secret=$(tail -n 1 "$PRIVATE/key")
	[[ ${secret:60:1} != Q ]] || wrong=P
	random_file tree/noise 1K
	refused "${secret:0:60}" 'cut short'
	refused "${secret:0:60}$wrong${secret:61}" checksum
	refused "${secret:16}" 'an identity, which starts with'
	refused "${secret,,}" 'upper case'
	refused "\"$secret\"" quotes
	refused "$(xargs <"$PRIVATE/key")" 'lost its line breaks'
	refused "$secret"$'\nnonsense' 'line 2'
	refused "$(age-keygen -y "$PRIVATE/key")" 'a public key'
	refused '# nothing' 'no identity'
	iconv -t UTF-16 "$PRIVATE/key" >wide.key
	run -2 cachepipe save --encrypt-key wide.key key tree
	contains "$output" UTF-16
	run -2 cachepipe ls --encrypt-key absent.key
	contains "$output" 'cannot read absent.key'
	[[ ! -e ran && ! -e $CACHEPIPE_STORE ]]
}

@test "an empty variable makes the job read-only" {
	random_file tree/noise 1K
	keyless cachepipe save -q clear tree
	CACHEPIPE_ENCRYPT_KEY=
	run -0 cachepipe run --no-read-only key tree -- true
	contains "$output" 'warning: CACHEPIPE_ENCRYPT_KEY is empty'
	cachepipe prune -q --keep-newest 0
	equal "$(ls -A "$CACHEPIPE_STORE")" clear.tar.zst
	equal "$(result_of save --encrypt-key "$PRIVATE/key" key tree)" saved
}

@test "the key reaches no command, log, trace, report or cache" {
	local secret

	secret=$(tail -n 1 "$PRIVATE/key")
	random_file tree/noise 1K
	cat >spy <<-'END'
		echo "[${CACHEPIPE_ENCRYPT_KEY-unset}]"
		env; cat /proc/$PPID/environ /proc/$PPID/cmdline
		cachepipe save nested tree
	END
	cachepipe run -v --trace trace --json=report one tree -- sh spy &>log
	keyless cachepipe run --encrypt-key "$secret" two tree -- sh spy &>>log
	equal "$(grep -acF '[]' log)" 2
	run -1 grep -r "${secret:20:12}" log trace report "$HOME"
	equal "$(ls -A "$CACHEPIPE_STORE") $(listed | xargs)" '@age one two'

	cp "$PRIVATE/key" tree/cache.key
	cachepipe save -q --encrypt-key tree/cache.key three tree
	cachepipe restore -q -C "$(fresh)" three
	equal "$(ls out/tree)" noise
	cachepipe restore -q --clean --encrypt-key tree/cache.key three tree
	cmp "$PRIVATE/key" tree/cache.key

	# Where the key comes as text, a copy of it is a secret like any other.
	cachepipe save -q --check-secrets four tree
	cachepipe restore -q -C "$(fresh)" four
	equal "$(ls out/tree)" noise
}

@test "--auto encrypts, and hides the key from the tools that it asks" {
	start_repository
	mkdir "$SCRATCH/bin"
	cat >"$SCRATCH/bin/npm" <<-END
		#!/bin/sh
		echo "[\$CACHEPIPE_ENCRYPT_KEY]" >>$SCRATCH/seen
		echo $HOME/.npm
	END
	chmod +x "$SCRATCH/bin/npm"
	PATH=$SCRATCH/bin:$PATH
	put package.json '{}'
	put package-lock.json '{"integrity": "sha512-0"}'
	commit_all
	cachepipe plan -q >/dev/null
	cachepipe run -q --auto -- sh -c 'cd; mkdir -p .npm/_cacache/content-v2/a/b/c; echo package >.npm/_cacache/content-v2/a/b/c/d'
	rm -r ~/.npm
	cachepipe run -q --auto -- grep -qr package ~/.npm
	equal "$(sort -u "$SCRATCH/seen") $(ls -A "$CACHEPIPE_STORE")" '[] @age'
}

@test "the encrypted fixtures restore, whole" {
	local kind

	CACHEPIPE_STORE=$ROOT/tests/fixtures/encrypted-1
	CACHEPIPE_ENCRYPT_KEY=$CACHEPIPE_STORE/identity
	for kind in plain incremental signed; do
		cachepipe restore -q -C "$kind" --fail-on-miss "$kind" tree
		diff "$CACHEPIPE_STORE.txt" <(cd "$kind" && "$ROOT/tests/fixtures/describe" tree)
	done
	cachepipe verify --fail-on-miss --trust "$CACHEPIPE_STORE/signer.pub" signed
	run -3 cachepipe restore --fail-on-miss --trust "$CACHEPIPE_STORE/signer.pub" plain
}
