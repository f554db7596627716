# Random trees and random moments. TEST_SEED picks others, and TEST_ROUNDS multiplies their number.

load ../lib/harness

export BATS_TEST_TIMEOUT=$((180 * ${TEST_ROUNDS:-1}))

# explore [as_user] SCRIPT ARGUMENT... COUNT: shows what it tried.
explore() {
	local runner=() count=$((${*: -1} * ${TEST_ROUNDS:-1}))

	[[ $1 != as_user ]] || { runner=(as_user) && shift; }
	! sanitized || count=$(((count + 2) / 3))
	"${runner[@]}" "$PYTHON" -BES "$SUITE/lib/$1.py" "${@:2:$#-2}" "${TEST_SEED:-1}" "$count" >&3
}

@test "a random tree restores over another as the model says, and always packs to the same bytes" {
	explore random_trees native 36
}

@test "so does one that GNU tar or bsdtar packed" {
	need bsdtar zstd
	explore random_trees foreign 24
}

@test "so does each generation of an incremental cache, over a random history" {
	explore random_trees incremental 12
}

@test "a restore over a tree that was mapped and meddled with gives what one into nothing gives" {
	explore random_trees kept 4
}

@test "so does one on tmpfs, and one on overlayfs" {
	mount_tmpfs memory 512M
	cd memory
	mounted explore random_trees kept 4
	mounted explore random_trees layered 4
}

@test "after SIGKILL at any moment nothing half done is saved, and a restore heals" {
	need_preload
	need zstd
	explore as_user ambushes kill "$TOOLS" 12
}

@test "SIGTERM or SIGINT at any moment is obeyed, and leaves nothing behind" {
	need_preload
	need zstd
	explore as_user ambushes signal "$TOOLS" 12
}

@test "an allocation that fails inside a library does no more harm than a kill" {
	need_preload
	need zstd
	! sanitized || impossible "a sanitizer has its own allocator"
	explore as_user ambushes starve "$TOOLS" 12
}

@test "saves, restores and prunes that run at once and are killed leave only trees and archives that were" {
	need_preload
	explore crowd "$TOOLS" 40
}

@test "edits, branches, builds, saves and restores in any order give the program of a clean build" {
	need make ninja git
	explore random_builds 200
}
