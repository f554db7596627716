# Entries that are of no use: the search goes past them, and a save replaces them.
load ../lib/harness
load ../lib/stores

setup() {
	harness_setup
	use_directory
	sample_tree tree
}

# age KEY WHEN
age() {
	touch -d "$2" "$CACHEPIPE_STORE/$1.tar.zst"
}

@test "a restore goes on past an empty or cut object, and fails only if nothing else matches" {
	cachepipe save k-old tree
	age k-old '1 hour ago'
	for size in 0 5 100000; do
		head -c "$size" "$CACHEPIPE_STORE/k-old.tar.zst" >"$CACHEPIPE_STORE/k-new.tar.zst"
		run -0 cachepipe restore --json=report -C "$(fresh)" --fallback k- k-new
		equal "$(grep -c 'warning: passing over k-new' <<<"$output")" 1
		equal "$(jq -c '[.result, .matched_key]' report)" '["fallback","k-old"]'
		same_tree tree out/tree
		equal "$(ls -A out)" tree
		run -1 cachepipe restore -C "$(fresh)" --fallback none- k-new
		equal "$(ls -A out)" ''
		run -1 cachepipe verify --fallback k- k-new
	done
}

@test "a save replaces an empty, cut or junk object in every store, and no sound one" {
	cachepipe save - tree >sound
	tar --zstd -cf foreign tree
	: >empty
	head -c 100000 sound >halved
	echo 'Bad gateway' >junk
	for store in directory minio nginx; do
		"use_$store"
		cachepipe save key tree
		for planted in empty:saved halved:saved junk:saved sound:exists foreign:exists; do
			case $store in
			directory) cp "${planted%:*}" "$CACHEPIPE_STORE/key.tar.zst" ;;
			minio) s3 PUT cache/key.tar.zst -T "${planted%:*}" ;;
			nginx) cp "${planted%:*}" "$NGINX_DIR/key.tar.zst" ;;
			esac
			equal "$(result_of save key tree)" "${planted#*:}"
			cachepipe verify -q key
		done
	done
}

@test "damage in the middle of an archive is healed by the save that follows the restore" {
	cachepipe save key tree
	printf damage | dd of="$CACHEPIPE_STORE/key.tar.zst" bs=1 seek=50000 conv=notrunc status=none
	run -1 cachepipe restore -C "$(fresh)" key
	equal "$(result_of save key tree)" saved
	equal "$(result_of save key tree)" exists
	cachepipe verify key
}

@test "run replaces its damaged key though a fallback served" {
	cachepipe save k-old tree
	cp "$CACHEPIPE_STORE"/k-{old,new}.tar.zst
	printf damage | dd of="$CACHEPIPE_STORE/k-new.tar.zst" bs=1 seek=50000 conv=notrunc status=none
	cachepipe run --state-dir /dev/null/none --fallback k- k-new tree -- true
	cachepipe verify k-new
}

@test "a cache without files is saved with a warning, yields as a fallback, and is replaced" {
	for kind in no-incremental incremental; do
		rm -rf "$CACHEPIPE_STORE"
		mkdir -p failed/tree/lib
		run -0 cachepipe save "--$kind" -C failed k-new tree
		contains "$output" 'no file'
		equal "$(field .matched_key restore -C "$(fresh)" --fallback k- other)" k-new
		[[ -d out/tree/lib ]]
		cachepipe save "--$kind" k-old tree
		age k-old '1 hour ago'
		equal "$(field .matched_key restore -C "$(fresh)" --fallback k- other)" k-old
		same_tree tree out/tree
		equal "$(result_of save "--$kind" -C failed k-new tree)" exists
		equal "$(result_of save "--$kind" k-new tree)" saved
		equal "$(result_of save "--$kind" -C failed k-new tree)" exists
	done
}

@test "a hit without files does not make run skip its command for ever" {
	mkdir modules
	cachepipe save key modules
	cachepipe run --skip-on-hit key modules -- touch modules/installed
	cachepipe run --skip-on-hit -C "$(fresh)" key modules -- false
	[[ -e out/modules/installed ]]
}

@test "two jobs that use one key for different PATHs are told so" {
	mkdir other
	touch other/file
	cachepipe save key tree
	for command in 'save key other' 'run key other -- true' 'run key tree -- true'; do
		# shellcheck disable=SC2086
		run -0 cachepipe $command
		warning=$(grep -F '{paths}' <<<"$output")
		contains "$warning" "'tree'"
		contains "$warning" "'other'"
	done
	for command in 'save key tree' 'save key ./tree/' 'save key tree absent' 'restore key tree/lib'; do
		# shellcheck disable=SC2086
		run -0 cachepipe $command
		lacks "$output" '{paths}'
	done
}

@test "--exact-first tries the key in every store before any fallback" {
	cachepipe save k-old tree
	cachepipe save --store main k-new tree
	search=(restore --lookup-only --fallback k- --fallback-store main k-new)
	equal "$(field .matched_key "${search[@]}")" k-old
	equal "$(field .matched_key "${search[@]}" --exact-first)" k-new
	equal "$(CACHEPIPE_EXACT_FIRST=true field .matched_key "${search[@]}")" k-new
	cachepipe rm --store main k-new
	equal "$(field .matched_key "${search[@]}" --exact-first)" k-old
}

# builds [OPTION...]: prints the results of a job that makes the tree unless its hit is exact.
builds() {
	output_of cachepipe run -q --incremental --json="$PRIVATE/job" --skip-on-hit "$@" key tree -- true
	jq -r .result "$PRIVATE/job" | xargs
	rm "$PRIVATE/job"
}

@test "a key that has lost a pack is no hit for the agent that has its bytes, and that agent heals it" {
	cachepipe save -q --incremental key tree
	equal "$(builds)" 'hit skipped'
	rm "$CACHEPIPE_STORE"/@packs/*
	equal "$(builds)" 'fallback saved'
	equal "$(builds --lookup-only)" 'hit skipped'
	rm "$CACHEPIPE_STORE"/@packs/*
	equal "$(builds --lookup-only)" 'miss saved'

	cachepipe restore -q --local-cache "$SCRATCH/local" -C "$(fresh)" key
	rm "$CACHEPIPE_STORE"/@packs/*
	run -0 cachepipe restore --json=report --local-cache "$SCRATCH/local" -C "$(fresh)" key
	contains "$output" 'key is no hit, since another agent could not restore it'
	equal "$(jq -r .result report)" fallback
	same_tree tree out/tree
	equal "$(result_of save --incremental key tree)" saved
	cachepipe verify -q key
}

@test "packs that cannot be looked for make no hit, and are not taken for lost" {
	use_nginx
	cachepipe save -q --incremental key tree
	cp "$NGINX_DIR/key.tar.zst" before
	use_relay
	equal "$(builds)" 'hit skipped'
	relay_rule 'path=packs/' status=403
	run -0 cachepipe run --incremental --json=report --skip-on-hit key tree -- touch ran
	contains "$output" 'key is no hit, since its packs could not be looked for'
	equal "$(jq -r .result report | xargs)" 'fallback exists'
	[[ -e ran ]]
	cmp before "$NGINX_DIR/key.tar.zst"
}

@test "a signer's update replaces a key with a damaged pack, and leaves a sound one" {
	openssl genpkey -algorithm ed25519 -out key.pem
	export CACHEPIPE_SIGN_KEY=key.pem
	cachepipe save -q --incremental key tree
	equal "$(result_of save --incremental --update key tree)" exists
	for pack in "$CACHEPIPE_STORE"/@packs/*; do
		dd of="$pack" bs=1 seek=100 conv=notrunc status=none <<<damage
	done
	equal "$(result_of save --incremental --update key tree)" saved
	cachepipe verify -q key
}

@test "a pack that is refused is not taken for lost, unless the store refuses all that it lacks" {
	use_nginx
	cachepipe save -q --incremental key tree
	cp "$NGINX_DIR/key.tar.zst" before
	use_relay
	relay_rule method=GET 'path=packs/' nth=1 status=403
	equal "$(result_of restore -C "$(fresh)" key)" hit

	relay_rule method=GET 'path=packs/' status=403
	run -1 cachepipe restore -C "$(fresh)" key
	contains "$output" 403
	run -0 cachepipe run --soft-fail --incremental key tree -- true
	run -0 cachepipe save --incremental key tree
	contains "$output" 'cannot check what key holds'
	run -1 cachepipe save --incremental --update key tree
	cmp before "$NGINX_DIR/key.tar.zst"

	relay_rule method=GET 'path=/[a-zA-Z0-9]{32}\.tar\.zst' status=403
	equal "$(result_of restore -C "$(fresh)" key)" miss
	equal "$(result_of save --incremental key tree)" saved
}
