# Loaded by every .bats file. tests/README.md lists what it offers.
# shellcheck disable=SC2034 # The variables are for the tests.

bats_require_minimum_version 1.7.0

# shellcheck source=tests/lib/suite.bash
source "${BASH_SOURCE[0]%/*}/suite.bash"
# shellcheck source=tests/lib/servers.bash
source "$ROOT/tests/lib/servers.bash"
# shellcheck source=tests/lib/clouds.bash
source "$ROOT/tests/lib/clouds.bash"
# shellcheck source=tests/lib/github.bash
source "$ROOT/tests/lib/github.bash"
# shellcheck source=tests/lib/relay.bash
source "$ROOT/tests/lib/relay.bash"
# shellcheck source=tests/lib/trees.bash
source "$ROOT/tests/lib/trees.bash"

: "${BATS_TEST_TIMEOUT:=180}"

CACHEPIPE=$SUITE/bin/cachepipe
TOOLS=$SUITE/tools

# The system's own, where there is one: it has the distribution's modules, and any user can run it.
PYTHON=$(PATH=/usr/bin:$PATH command -v python3)

setup() {
	harness_setup
}

teardown() {
	harness_teardown
}

harness_setup() {
	SCRATCH=$(mktemp -d "$SUITE/test.XXXXXX")
	PRIVATE=$SCRATCH.private
	umask 022
	chmod 755 "$SCRATCH"
	mkdir "$SCRATCH"/{home,tmp,work} "$PRIVATE"
	mkdir -m 1777 "$PRIVATE/reports"
	empty_environment
	cd "$SCRATCH/work" || return
}

harness_teardown() {
	local reports

	cd /
	stop_processes "$PRIVATE/pids"
	reports=$(find "$PRIVATE/reports" -type f -exec cat {} +)
	remove_tree "$SCRATCH"
	remove_tree "$PRIVATE"
	[[ -z $reports ]] || fail "$reports"
}

# Sanitizers report to files, so that a test which expects a failure cannot mistake theirs for it.
empty_environment() {
	local name sanitizing="log_path=$PRIVATE/reports/report:exitcode=99:allocator_may_return_null=1"

	for name in $(compgen -e); do
		case $name in
		BATS_* | *SAN_OPTIONS) ;;
		AWS_* | AZURE_* | GOOGLE_* | CACHEPIPE_*) unset "$name" ;;
		*) export -n "${name?}" ;;
		esac
	done
	export PATH=$SUITE/bin:$PATH:$ROOT/build/tools/bin:$ROOT/build/tools/npm/node_modules/.bin:/usr/sbin
	export HOME=$SCRATCH/home TMPDIR=$SCRATCH/tmp
	export AWS_EC2_METADATA_DISABLED=true CACHEPIPE_NO_METADATA=true
	export ASAN_OPTIONS=${ASAN_OPTIONS:-}:$sanitizing:verify_asan_link_order=0
	export UBSAN_OPTIONS=${UBSAN_OPTIONS:-}:$sanitizing:print_stacktrace=1
	export TSAN_OPTIONS=${TSAN_OPTIONS:-}:$sanitizing:atexit_sleep_ms=0
}

fail() {
	printf '%s\n' "$*" >&2
	return 1
}

# contains TEXT PART, and its opposite. bats ignores a failing `! command`, so tests cannot use that.
# Every text contains the empty one, which is what a command that failed leaves.
contains() {
	[[ -n $2 && $1 == *"$2"* ]] || fail "expected '$2' in: $1"
}

lacks() {
	[[ $1 != *"$2"* ]] || fail "did not expect '$2' in: $1"
}

equal() {
	[[ $1 == "$2" ]] || fail "expected '$2', got '$1'"
}

# output_of COMMAND...: for "$(...)" in an assertion, which would not notice that the command has failed.
# A failure is noted as a sanitizer's report is, and so fails the test at its end.
output_of() {
	"$@" || echo "'$*' exited with $?" >>"$PRIVATE/reports/failed"
}

# Repeats a command until it succeeds, for at most 30 seconds.
eventually() {
	local deadline=$((SECONDS + 30))

	until "$@"; do
		((SECONDS < deadline)) || fail "gave up waiting for: $*" || return
		sleep 0.02
	done
}

# Skips the test for want of programs that could have been installed. In CI that is a failure.
need() {
	local program

	for program; do
		command -v "$program" >/dev/null || missing "$program"
	done
}

missing() {
	[[ ${CI:-} != true ]] || fail "$1 is not installed" || return
	skip "$1 is not installed"
}

# Skips a test that this machine or this build cannot run, whatever is installed. CI accepts that.
impossible() {
	skip "impossible here: $1"
}

sanitized() {
	grep -qaE '__[at]san_init' "$CACHEPIPE"
}

is_static() {
	! ldd "$CACHEPIPE" 2>&1 | grep -q 'libc\.so'
}

# For a test that meddles with the program by LD_PRELOAD.
need_preload() {
	! is_static || impossible "a static program loads no library"
}

# Starts a program that bats will not wait for, and lists it in the file $1 to be killed later.
detach() {
	local list=$1 descriptor

	shift
	(
		for descriptor in /proc/self/fd/*; do
			descriptor=${descriptor##*/}
			((descriptor <= 2)) || exec {descriptor}>&-
		done
		exec "$@"
	) </dev/null &
	echo $! >>"$list"
}

# Like `program &`, but the program does not outlive the test, and hears SIGINT and, under nohup, SIGHUP.
background() {
	detach "$PRIVATE/pids" env --default-signal=HUP,INT,QUIT "$@"
}

# Runs a program as a user to whom permissions apply, and who owns everything in $SCRATCH.
as_user() {
	if ((EUID == 0)); then
		chown -hR --from=0 65534:65534 "$SCRATCH"
		setpriv --reuid=65534 --regid=65534 --clear-groups "$@"
	else
		"$@"
	fi
}

# The test's mounts live in a namespace that a sleeping process holds, and vanish with it.
start_namespace() {
	local user=()

	[[ -z ${namespace:-} ]] || return 0
	((EUID == 0)) || user=(--map-root-user)
	unshare "${user[@]}" --mount mount -t tmpfs none "$PRIVATE" 2>/dev/null ||
		impossible "no right to mount"
	background unshare "${user[@]}" --mount sleep infinity
	namespace=$!
	disown "$namespace"
	eventually grep -qx sleep "/proc/$namespace/comm"
}

# Runs a program or a shell function where the test's mounts can be seen.
mounted() {
	local user=()

	start_namespace
	((EUID == 0)) || user=(--user --preserve-credentials)
	{
		declare -f
		declare -p ROOT SUITE SCRATCH PRIVATE CACHEPIPE TOOLS PYTHON
		printf 'set -e; cd %q; "$@"\n' "$PWD"
	} >"$PRIVATE/mounted"
	nsenter --target "$namespace" "${user[@]}" --mount bash "$PRIVATE/mounted" "$@"
}

# mount_tmpfs DIR SIZE
mount_tmpfs() {
	mkdir -p "$1"
	mounted mount -t tmpfs -o "size=$2,mode=755" none "$1"
}

# mount_bind SOURCE DIR
mount_bind() {
	mkdir -p "$2"
	mounted mount --bind "$1" "$2"
}

# Runs one of tests/lib/*.py.
helper() {
	"$PYTHON" -IS "$SUITE/lib/$1.py" "${@:2}"
}
