# The promise of --auto itself: a job ends as it would with no cache. lib/promise.py says how that is tried.
# TEST_SEED picks other histories, and TEST_ROUNDS multiplies their number.
# Not under sanitizers: the time goes to compilers and package managers.
load ../lib/harness
load ../lib/projects

export BATS_TEST_TIMEOUT=$((180 * ${TEST_ROUNDS:-1}))

# promise PROJECT JOBS: spreads each round's changes over that many jobs.
promise() {
	need git
	# Only cachepipe may turn ccache on.
	PATH=$(tr : '\n' <<<"$PATH" | grep -v /ccache | paste -sd :)
	"${RUNNER[@]}" "$PYTHON" -BES "$SUITE/lib/promise.py" "$1" "$2" "${TEST_SEED:-1}" "${TEST_ROUNDS:-1}" >"$PRIVATE/tally"
	cat "$PRIVATE/tally" >&3
}

# Neither Cargo nor Go notices a header with an old time, so the system's list of packages must show the upgrade.
use_own_package_list() {
	[[ -f /var/lib/dpkg/status ]] || impossible 'the packages of this system are not dpkg'\''s'
	mkdir system
	cp /var/lib/dpkg/status system/status
	mounted mount --bind system/status /var/lib/dpkg/status
	RUNNER=(mounted)
}

@test "Cargo: a job ends as it would with no cache" {
	use_rust
	use_own_package_list
	promise cargo 4
}

@test "Go: a job ends as it would with no cache" {
	use_go
	need cc
	use_own_package_list
	promise go 3
}

@test "pnpm, or with an even seed npm: a job ends as it would with no cache" {
	need npm pnpm
	if ((${TEST_SEED:-1} % 2)); then
		promise pnpm 3
	else
		promise npm 4
	fi
}

@test "pip: a job ends as it would with no cache" {
	PATH=$SUITE/bin:${PYTHON%/*}:$PATH
	python3 -m pip --version >/dev/null || missing pip
	promise pip 3
}

@test "C with --ccache: a job ends as it would with no cache" {
	need cc cmake ninja ccache
	promise c 4
}
