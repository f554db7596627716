# Jobs that run a real tool, in a new clone with an empty home, against a package source on loopback.
#
# A test commits a project, and sets SCRIPT to the job's commands. What those print is the job's result, so
# they send the tool's own messages to standard error. It may define prepare_agent, which runs before each job.
# shellcheck disable=SC2034,SC2154 # The variables are for the tests, or from bats.

load ../lib/harness
load ../lib/repository

SECRET=vJ7qK2mXw9Lp4RzT8bNc

setup() {
	local port

	harness_setup
	use_directory
	start_repository
	mkdir "$SCRATCH"/{bin,served}
	PATH=$SCRATCH/bin:$PATH
	port=$(free_port)
	SOURCE=http://127.0.0.1:$port
	serve "$port"
}

# serve PORT [CERTIFICATE KEY]
serve() {
	background "$PYTHON" -IS "$BATS_TEST_DIRNAME/serve.py" "$1" "$SCRATCH/served" "$SCRATCH/sent" "${@:2}" \
		2>>"$SCRATCH/server.log"
	disown $!
	eventually curl -qsk -o /dev/null "http${2:+s}://127.0.0.1:$1"
}

# publish FORMAT NAME VERSION [VALUE]
publish() {
	"$PYTHON" -IS "$BATS_TEST_DIRNAME/publish.py" "$SCRATCH/served" "$SOURCE" "$@"
}

# use_tool PATH...: puts programs that scripts/test-presets has installed on PATH, without their neighbours.
use_tool() {
	local program

	for program; do
		[[ -x $TOOLCHAINS/$program ]] || missing "$program"
		put "$SCRATCH/bin/${program##*/}" '#!/bin/sh' "exec '$TOOLCHAINS/$program' \"\$@\""
		chmod +x "$SCRATCH/bin/${program##*/}"
	done
}

prepare_agent() {
	:
}

new_checkout() {
	git clone -q "$SCRATCH/work" "$SCRATCH/next"
	cd "$SCRATCH" || return
	remove_tree work
	mv next work
	cd work || return
	: >"$SCRATCH/sent"
}

new_agent() {
	new_checkout
	remove_tree "$HOME"
	mkdir "$HOME"
}

# Leaves the result in $output, and the messages in $stderr.
run_script() {
	prepare_agent
	run --separate-stderr "$@" sh -ec "$SCRIPT"
	printf '%s\n' "== $*: exit status $status" "$stderr" "$output"
}

# job [OPTION...]: the script under --auto, on a new agent.
job() {
	new_agent
	run_script cachepipe run --auto "$@" --
	lacks "$stderr" 'cachepipe: warning'
}

# gives RESULT [OPTION...]: with the caches as they are, and with none, the job succeeds with this result.
gives() {
	new_agent
	run_script env
	equal "$status: $output" "0: $1"
	job "${@:2}"
	equal "$status: $output" "0: $1"
}

# sent REGEX: how many of the files that the last job fetched match.
sent() {
	grep -cE "$1" "$SCRATCH/sent" || true
}

# cold_and_warm RESULT REGEX [CACHE]: only the first of two jobs fetches the packages, whose paths match REGEX.
# The second saves nothing but CACHE, in which the tool keeps its books.
cold_and_warm() {
	commit_all
	gives "$1"
	(($(sent "$2") > 0))
	job
	equal "$status: $output" "0: $1"
	equal "$(sent "$2")" 0
	lacks "${stderr/Saved ${3:-nothing} /}" Saved
	equal "$(git status --porcelain)" ''
}

# tree_is_reused RESULT CACHE: with --reuse-outputs the second job gets the installed tree. The lock file is committed.
tree_is_reused() {
	sed -i '/\.lock$/d' .gitignore
	run_script env
	commit_all
	job --reuse-outputs
	job --reuse-outputs
	equal "$status: $output" "0: $1"
	contains "$stderr" "Restored $2"
}

# Nothing that a new agent can restore holds the secret, in its bytes or in its name.
secret_is_not_saved() {
	new_agent
	cachepipe restore --auto
	run -1 grep -rlF --exclude-dir=.git "$SECRET" "$HOME" .
	lacks "$(find "$HOME" .)" "$SECRET"
}

# guards_secret DIRECTORY: the agent's credential stays out, also after a job has copied it into the cache.
guards_secret() {
	secret_is_not_saved
	new_agent
	SCRIPT="$SCRIPT; echo $SECRET >\"\$(ls -d $1 | head -n 1)/leak\"" run_script cachepipe run --auto --
	equal "$status" 0
	contains "$stderr" leak
	lacks "$stderr" "$SECRET"
	secret_is_not_saved
}
