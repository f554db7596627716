# Runs the action's scripts as GitHub's runner does.

# step SCRIPT [INPUT=VALUE...]: runs main.js or post.js, and hands post.js the state that main.js left.
step() {
	local script=$1 setting name settings=()

	need node
	for setting in "${@:2}"; do
		name=${setting%%=*}
		settings+=("INPUT_${name^^}=${setting#*=}")
	done
	if [[ $script == post.js && -e $PRIVATE/state ]]; then
		mapfile -t -O "${#settings[@]}" settings < <(sed 's/^/STATE_/' "$PRIVATE/state")
	fi
	truncate -s 0 "$PRIVATE"/{outputs,state,summary,env,path}
	env GITHUB_OUTPUT="$PRIVATE/outputs" GITHUB_STATE="$PRIVATE/state" GITHUB_STEP_SUMMARY="$PRIVATE/summary" \
		GITHUB_ENV="$PRIVATE/env" GITHUB_PATH="$PRIVATE/path" GITHUB_WORKSPACE="$PWD" RUNNER_TEMP="$TMPDIR" "${settings[@]}" node "$ROOT/scripts/action/$script"
}

# step_output NAME: its value, or "unset".
step_output() {
	grep -oP "^$1=\K.*" "$PRIVATE/outputs" || echo unset
}

# The lines of a log that the runner would obey, but for those that stop and resume its doing so.
commands_in() {
	awk '
		resume { if ($0 == resume) resume = ""; next }
		/^::stop-commands::/ { resume = "::" substr($0, 18) "::"; next }
		/^[ \t]*::|##\[/' <<<"$1"
}
