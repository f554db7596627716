# --keep-unused: a save leaves out the entries that no job has used for too long.
# shellcheck disable=SC2016 # The commands in single quotes are for the job's shell.
load ../lib/harness
load ../lib/stores

setup() {
	harness_setup
	use_directory
	KEEP='2 saves'
	KIND=--incremental
	options
	job 'mkdir -p cache/{read,touched,linked,idle}; for d in cache/*; do echo $d >$d/a; echo $d >$d/b; done
		ln -s a cache/idle/link'
}

options() {
	OPTIONS=(--entry 'cache/*' --keep-unused "$KEEP" "--json=$SCRATCH/report")
}

step() {
	cachepipe run -q "${OPTIONS[@]}" "$KIND" --update --keep-existing "${@:2}" key cache -- bash -ec "$1"
}

new_agent() {
	rm -rf cache ~/.local
}

job() {
	new_agent
	step "$@"
}

saved() {
	cachepipe export -q key - | tar --zstd -t | cut -d/ -f2 | grep . | sort -u | xargs
}

of_save() {
	jq -rs "[.. | objects | select(.command == \"save\")][0].$1" "$SCRATCH/report"
}

USE='cat cache/read/b >/dev/null; touch cache/touched/a; ln -f cache/linked/a "$TMPDIR/link"'
CHANGE='echo >>cache/log'

@test "what was read, touched or linked stays whole, and the rest goes after the given saves" {
	job "$USE; $CHANGE"
	equal "$(saved)" 'idle linked log read touched'
	KIND=--no-incremental job "$USE; $CHANGE"
	equal "$(saved)" 'linked log read touched'
	equal "$(of_save trimmed_entries)" 1
	[[ -f cache/idle/a ]]
	job "$CHANGE"
	equal "$(echo cache/*/? | wc -w)" 6
	job "$CHANGE"
	equal "$(saved)" log
}

@test "on a kept agent an earlier job's reading is forgotten, and what was trimmed returns only when used" {
	step "cat cache/*/a >/dev/null; $CHANGE"
	step "cat cache/*/a >/dev/null; $CHANGE"
	for _ in 1 2 3 4; do
		step "$USE; $CHANGE"
	done
	equal "$(saved)" 'linked log read touched'
	step "$USE; cat cache/idle/b >/dev/null"
	equal "$(saved)" 'idle linked log read touched'
}

@test "the steps of one job count as one save, and an unwrapped step's use counts too" {
	job "cat cache/read/a >/dev/null; $CHANGE"
	cat cache/linked/a >/dev/null
	for number in 2 3 4 5; do
		step "echo $number >>cache/log"
	done
	equal "$(saved)" 'idle linked log read touched'
	new_agent
	cachepipe restore -q "${OPTIONS[@]}" key cache
	bash -c "$CHANGE"
	cachepipe save -q "${OPTIONS[@]}" --incremental --update key cache
	equal "$(saved)" 'linked log read'
}

@test "a job that adds nothing saves nothing, even where it touches entries and others have expired" {
	job "$USE; $CHANGE"
	job "$USE; cat cache/log >/dev/null; mkdir cache/read/empty"
	equal "$(of_save result)" exists
	equal "$(saved)" 'idle linked log read touched'
}

@test "a job that failed counts nothing as unused" {
	for _ in 1 2 3; do
		run -7 job "$CHANGE; exit 7" --save-on-failure
	done
	equal "$(of_save result)" saved
	equal "$(saved)" 'idle linked log read touched'
}

@test "where reading leaves no trace, nothing counts as unused" {
	chattr +A . || skip "this file system has no such attribute"
	for _ in 1 2 3; do
		job "$CHANGE"
	done
	equal "$(saved)" 'idle linked log read touched'
}

@test "a job that only uses a cache saves the record once it is old, and that trims by time" {
	cp -r "$ROOT/tests/fixtures/use-1/." "$CACHEPIPE_STORE"
	KEEP=1s options
	job 'cat cache/new/a cache/idle/a >/dev/null'
	equal "$(of_save result)" saved
	equal "$(saved)" 'idle new'
	KEEP=14d options
	job 'cat cache/new/a >/dev/null'
	equal "$(of_save result)" exists
}

@test "a released record of use is understood" {
	cp -r "$ROOT/tests/fixtures/use-1/." "$CACHEPIPE_STORE"
	job "$CHANGE"
	equal "$(cd cache && echo *)" 'idle log new read'
	equal "$(saved)" 'log new read'
}

@test "a retention that makes no sense is refused" {
	for text in 14 '0 saves' '1.5 saves' 0d soon; do
		run -2 cachepipe save --keep-unused "$text" other cache
		contains "$output" "'$text'"
	done
	run -2 cachepipe save --keep-unused 1d --entry none other cache
}
