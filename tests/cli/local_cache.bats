# What one job fetched, for the others on its agent.
load ../lib/harness
load ../lib/stores

KINDS=(incremental no-incremental)

setup() {
	harness_setup
	use_directory
	export CACHEPIPE_LOCAL_CACHE=$SCRATCH/local CACHEPIPE_FRAME_SIZE=64K
	sample_tree tree
	random_file tree/large 600K
}

save_both() {
	for kind in "${KINDS[@]}"; do
		cachepipe save -q --overwrite "--$kind" "$kind" tree
	done
}

# fetched ARGUMENT...: restores "tree" into a new directory, and gives the KiB that came from the store.
fetched() {
	local size

	size=$(field '.archive_bytes / 1024 | floor' restore -C "$(fresh)" "$@") && same_tree tree out/tree && echo "$size"
}

held() {
	find "$CACHEPIPE_LOCAL_CACHE" -type f -printf '%s\n' | jq -s 'add // 0'
}

@test "a second workspace fetches no frame, and an overwritten key is never stale" {
	use_minio
	save_both
	use_relay
	for kind in "${KINDS[@]}"; do
		(($(fetched "$kind") > 800))
		(($(fetched "$kind") < 80))
		(($(fetched --split 0.5 "$kind") < 80))
		cachepipe restore --json=report -C "$(fresh)" "$kind"
		jq -e '.reused_bytes == .content_bytes and .io.transferred_bytes < 120000' report
	done
	head -c 600K /dev/urandom >tree/large
	save_both
	for kind in "${KINDS[@]}"; do
		(($(fetched "$kind") > 600))
	done
}

@test "a file that is flipped, cut, swapped or no file is fetched again, and replaced" {
	save_both
	for kind in "${KINDS[@]}"; do
		rm -rf "$CACHEPIPE_LOCAL_CACHE"
		fetched "$kind"
		mapfile -t files < <(ls -S "$CACHEPIPE_LOCAL_CACHE"/*)
		printf wrong | dd of="${files[0]}" bs=1 seek=5000 conv=notrunc status=none
		printf wrong | dd of="${files[1]}" bs=1 seek=20 conv=notrunc status=none
		truncate -s -1 "${files[2]}"
		cp "${files[4]}" "${files[3]}"
		rm "${files[5]}" && mkfifo "${files[5]}"
		ln -sf /dev/zero "${files[6]}"

		run -0 cachepipe restore -C "$(fresh)" "$kind"
		contains "$output" 'damage in the local cache'
		same_tree tree out/tree
		(($(fetched "$kind") < 80))
	done
}

@test "it stays within its size, loses what was used longest ago, and touches no other file" {
	export CACHEPIPE_LOCAL_CACHE_SIZE=2200K
	mkdir "$CACHEPIPE_LOCAL_CACHE"
	touch -d @1 "$CACHEPIPE_LOCAL_CACHE/notes"
	for key in a b c; do
		rm -r tree
		random_file tree/large 900K
		cachepipe save -q "$key" tree
	done
	for key in a b a c; do
		sleep 0.02
		cachepipe restore -q -C "$(fresh)" "$key"
		(($(held) <= 2200 * 1024))
	done
	(($(field .archive_bytes restore -C "$(fresh)" a) < 80000))
	(($(field .archive_bytes restore -C "$(fresh)" b) > 500000))

	fetched --local-cache-size 300K c
	(($(held) <= 300 * 1024))
	[[ -e $CACHEPIPE_LOCAL_CACHE/notes ]]
}

@test "many jobs share a cache that is too small for them" {
	save_both
	pids=()
	for job in {1..8}; do
		cachepipe restore -q --local-cache-size 700K -C "out-$job" "${KINDS[job % 2]}" 3>&- &
		pids+=($!)
	done
	for job in {1..8}; do
		wait "${pids[job - 1]}"
		same_tree tree "out-$job/tree"
	done
	(($(held) <= 700 * 1024))
}

@test "users share it as far as its directory admits them, whatever their umask" {
	((EUID == 0)) || impossible "it takes root to be two users"
	save_both
	as_user true
	mkdir -m 1777 "$CACHEPIPE_LOCAL_CACHE"
	(umask 077 && cachepipe restore -q --state-dir state -C first incremental)
	setpriv --reuid=65534 --regid=65534 --clear-groups cachepipe restore --json=report -C second incremental
	jq -e '.reused_bytes == .content_bytes' report
}

@test "a cache that cannot be used is a warning, and verify goes to the store" {
	save_both
	touch file
	run -0 cachepipe restore --local-cache file/below -C out incremental
	contains "$output" 'cannot use the local cache'
	same_tree tree out/tree

	fetched incremental
	rm -r "$CACHEPIPE_STORE/@packs"
	run -1 cachepipe verify incremental
}

@test "it is neither saved nor cleaned away" {
	save_both
	rm -r tree
	cachepipe restore --local-cache tree/local --clean incremental tree
	kept=$(ls tree/local)
	[[ -n $kept ]]
	cachepipe restore --local-cache tree/local --clean incremental tree
	for name in $kept; do
		[[ -f tree/local/$name ]]
	done
	cachepipe save --local-cache tree/local again tree
	lacks "$(output_of cachepipe inspect --files again)" .frame
}
