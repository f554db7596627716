# Processes that share a tree, and what else may meddle with one; see include/cachepipe/fs/protocol.h.
# All of them run as a user to whom permissions apply.

load ../lib/harness

# Two versions, A and B, of t/{1..4}/{1..6} and o/{1..6}.o. The destination `to` has A.
setup() {
	local version name

	harness_setup
	use_directory
	for version in A B; do
		mkdir -p $version/t/{1..4} $version/o
		for name in t/{1..4}/{1..6} o/{1..6}.o; do
			echo $version >"$version/$name"
		done
		cachepipe save -q -C $version $version t 'o/*.o'
	done
	cp -a A to
	UNPRIVILEGED=(env)
	((EUID != 0)) || UNPRIVILEGED=(setpriv --reuid=65534 --regid=65534 --clear-groups)
}

# start ARGUMENT...: runs cachepipe in the background, as $pid.
start() {
	as_user true
	start_beside "$@"
}

# The same while others run: it does not hand the files to the user again, which would race with them.
start_beside() {
	started=$((started + 1))
	background "${UNPRIVILEGED[@]}" env LD_PRELOAD="${PRELOAD:-}" cachepipe "$@" 2>"$PRIVATE/log.$started"
	pid=$!
	logs[pid]=$PRIVATE/log.$started
}

is_stopped() {
	grep -q '^State:.T' "/proc/$1/status"
}

# halt_at CALL NAME NTH ARGUMENT...: the same, as $halted, up to that call; see tools/halt.c.
halt_at() {
	need_preload
	HALT_CALL=$1 HALT_NAME=$2 HALT_NTH=$3 PRELOAD="$TOOLS/halt.so ${PRELOAD:-}" start "${@:4}" --workers 1
	halted=$pid
	eventually is_stopped "$halted"
}

# ends PID STATUS: lets it go on, and sets $output.
ends() {
	local status=0

	# Not to one that runs: the signal can hang LeakSanitizer's check at exit.
	! is_stopped "$1" 2>/dev/null || kill -CONT "$1" 2>/dev/null || true
	wait "$1" || status=$?
	output=$(<"${logs[$1]}")
	((status == $2)) || fail "it ended with $status, not $2: $output"
}

# cut_short NAME NTH ARGUMENT...: a restore that is killed before that rename.
cut_short() {
	halt_at rename "$1" "$2" restore -C to "${@:3}"
	kill -KILL "$halted"
	ends "$halted" 137
}

# It has had the time to end, and has not.
is_waiting() {
	sleep 0.3
	grep -q '^State:.[^Z]' "/proc/$1/status"
}

versions_in() {
	find "$1" -type f -exec cat {} + | sort | uniq -c | xargs
}

is_absent() {
	run -3 cachepipe restore --fail-on-miss -C nowhere "$1"
}

@test "staged files that vanish fail the restore, whenever they do" {
	halt_at open 6.o 1 restore -C fresh B
	rm .cachepipe-stage-*/tree/o/1.o
	ends "$halted" 1
	contains "$output" 'files vanished from'
	[[ ! -e fresh ]]

	# After they have been counted, while the restore is held up.
	halt_at link .cachepipe-incomplete 1 restore -C to B t
	rm to/t/.cachepipe-stage-*/tree/t/3/1
	sleep 0.3
	ends "$halted" 1
	contains "$output" 'files vanished from'
	same_tree A to

	halt_at rename '[1-6]' 1 restore -C to B t
	rm to/t/.cachepipe-stage-*/tree/t/*/6
	ends "$halted" 4
	[[ -e to/t/.cachepipe-incomplete ]]
}

@test "a large file that vanishes between its pieces is not published with a hole" {
	random_file big/file 300K
	cachepipe save --frame-size 64K big big
	halt_at open file 4 restore -C fresh big
	rm .cachepipe-stage-*/tree/big/file
	ends "$halted" 1
	contains "$output" 'files vanished from'
}

@test "hosts that cannot see each other's locks spare each other's staging, and take turns" {
	local PRELOAD=$TOOLS/host.so

	halt_at open 6 1 restore -C to B t
	start restore -C to A t
	ends "$pid" 0
	ends "$halted" 0
	same_tree B/t to/t

	halt_at rename '[1-6]' 3 restore -C to A t
	start restore -C to B t
	is_waiting "$pid"
	ends "$halted" 0
	ends "$pid" 0
	same_tree B/t to/t
}

@test "what a dead host has left is cleared once its lease has run out" {
	local PRELOAD=$TOOLS/host.so

	cut_short '[1-6]' 3 B t
	touch -d '1 hour ago' to/t/.cachepipe-incomplete to/t/.cachepipe-stage-*/claim
	start restore -C to B t
	ends "$pid" 0
	same_tree B/t to/t
}

@test "a save starts again if a restore has merged into its tree" {
	local options

	for options in --overwrite --incremental; do
		as_user cachepipe restore -C to A
		halt_at open 3 2 save -C to $options "mix$options" t
		as_user cachepipe restore -C to B t
		ends "$halted" 0
		cachepipe restore -C "out$options" "mix$options"
		equal "$(versions_in "out$options")" '24 B'
	done
}

@test "also if that restore was of files, or a build has written there since" {
	for paths in 'o/*.o' o; do
		as_user cachepipe restore -C to A
		halt_at open 4.o 1 save -C to --overwrite mix "$paths"
		as_user cachepipe restore -C to B 'o/*.o'
		: >to/o/log
		ends "$halted" 0
		cachepipe restore -C out mix
		equal "$(versions_in out)" '6 B'
	done
}

@test "a save into a pipe cannot start again, and fails" {
	halt_at open 3 2 save -C to - t >archive
	as_user cachepipe restore -C to B t
	ends "$halted" 1
	contains "$output" 'while it was being saved'
	run -1 cachepipe verify - <archive
}

@test "a save publishes nothing if a PATH, or much of it, is deleted meanwhile" {
	local deletion

	for deletion in 'rm -r t' 'rm -r t/[234]' 'find t -type f -delete' 'rm -r t && mkdir t' 'rm o/*.o'; do
		as_user cachepipe restore -C to A
		halt_at open 3 1 save -C to part t 'o/*.o'
		(cd to && eval "$deletion")
		ends "$halted" 1
		contains "$output" 'was deleted while it was being saved'
		is_absent part
	done
}

@test "a build that adds and removes a few files is no obstacle to a save" {
	halt_at open 3 1 save -C to busy t
	rm to/t/4/[12]
	mkdir to/t/1/new
	mv to/t/1/1 to/t/1/renamed
	ends "$halted" 0
	contains "$output" 'Saved busy'
}

@test "a new file that gets the inode number of a deleted one is not saved as a link to it" {
	local old

	# The walk examines many names at a time, so the two must lie far apart.
	mkdir to/t/2/many
	touch to/t/2/many/{1..700}
	ln to/t/1/1 to/t/1/7
	old=$(stat -c %i to/t/1/1)
	halt_at open 600 1 save -C to --frame-size 64K reborn t
	rm to/t/1/[17]
	for i in {1..50}; do
		echo N >"to/t/1/new-$i"
		[[ $(stat -c %i "to/t/1/new-$i") != "$old" ]] || break
	done
	ln "to/t/1/new-$i" to/t/4/reborn
	ends "$halted" 0
	cachepipe restore -C out reborn
	equal "$(<out/t/4/reborn)" N
}

@test "a restore of files that is killed leaves them marked, and nothing else in their directory" {
	echo other >to/o/notes
	cut_short '*.o' 3 B 'o/*.o'
	equal "$(cat to/o/*.o | sort -u | xargs)" 'A B'
	for paths in 'o/*.o' o/6.o o; do
		run -1 as_user cachepipe save -C to next "$paths"
		contains "$output" 'half restored'
	done
	run -4 as_user cachepipe restore -C to absent 'o/*.o'
	as_user cachepipe save -C to notes o/notes
	as_user cachepipe restore -C to B o/1.o
	[[ -e to/o/.cachepipe-incomplete ]]
	as_user cachepipe restore -C to B 'o/*.o'
	equal "$(ls -A to/o)" "$(printf '%s\n' {1..6}.o notes)"
}

@test "a restore of part of a half-restored tree leaves its marker" {
	cut_short '[1-6]' 3 B t
	as_user cachepipe restore -C to B t/2
	run -0 as_user cachepipe restore -C to --exclude 4 B t
	contains "$output" 'still half restored'
	run -1 as_user cachepipe save -C to next t
	as_user cachepipe restore -C to B t
	same_tree B/t to/t
}

@test "but a restore with excludes heals what the same one left" {
	cut_short '[1-6]' 3 --exclude 4 B t
	as_user cachepipe restore -C to --exclude 4 B t
	as_user cachepipe save -C to next t
}

@test "a miss, a save and a deeper restore all wait for a neighbour's merge" {
	local waiting=()

	halt_at rename '[1-6]' 3 restore -C to B t
	start run -C to --read-only absent t -- touch "$PWD/ran"
	waiting+=("$pid")
	start save -C to next t
	waiting+=("$pid")
	start restore -C to B t/4
	waiting+=("$pid")
	is_waiting "$pid"
	[[ ! -e ran ]]
	for pid in "$halted" "${waiting[@]}"; do
		ends "$pid" 0
	done
	[[ -e ran ]]
	cachepipe restore -C out next
	equal "$(versions_in out)" '24 B'
}

@test "a wait for a neighbour ends with --timeout" {
	halt_at rename '[1-6]' 3 restore -C to B t
	run -1 as_user cachepipe restore -C to --timeout 1s A t
	ends "$halted" 0
	same_tree B/t to/t
}

@test "a file that was to be kept and then changes is restored after all" {
	halt_at link .cachepipe-incomplete 1 restore -C to A t
	echo X >to/t/2/2
	touch -r A/t/2/2 to/t/2/2
	ends "$halted" 0
	same_tree A/t to/t

	# And once the merge has begun.
	rm to/t/1/1
	mkdir A/t/1/last
	echo A >A/t/1/last/file
	cp -R A/t/1/last to/t/1
	cachepipe save --overwrite -C A A t
	halt_at rename 1 1 restore -C to A t
	echo X >to/t/1/last/file
	ends "$halted" 0
	same_tree A/t to/t
}

@test "restores into one read-only tree at once all succeed" {
	local round all

	chmod -R a-w B/t
	cachepipe save -C B shut t
	as_user true
	for round in {1..12}; do
		all=()
		for _ in 1 2 3 4; do
			start_beside restore -C "out-$((round / 3))" shut t
			all+=("$pid")
		done
		for pid in "${all[@]}"; do
			ends "$pid" 0
		done
	done
	same_tree B/t out-1/t
}

@test "another user's marker in a shared directory above is no matter" {
	((EUID == 0)) || impossible "it takes two users"
	as_user true
	chown 54320 .
	chmod 1777 .
	install -o 54321 /dev/null .cachepipe-incomplete
	as_user cachepipe save -C to next t
	as_user cachepipe restore -C to absent t
	as_user cachepipe restore -C to B
	as_user cachepipe restore B 'o/*.o'
	same_tree B/t to/t
}

@test "staging is swept even after a build has made the parents of the PATH" {
	halt_at open 6 1 restore -C deep/er B t
	kill -KILL "$halted"
	ends "$halted" 137
	compgen -G '.cachepipe-stage-*'
	mkdir -p deep/er/t
	as_user cachepipe restore -C deep/er B t
	run ! compgen -G '.cachepipe-stage-*'
}

@test "a few files that vanish during an update count once, though the tree is walked twice" {
	echo changed >A/t/4/6
	halt_at open 6 8 save --update -C A A t 'o/*.o'
	rm A/t/1/{1..5}
	ends "$halted" 0
	contains "$output" Saved
}
