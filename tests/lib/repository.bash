# A git repository in the working directory, for the tests of --auto.

start_repository() {
	export GIT_AUTHOR_NAME=Test GIT_AUTHOR_EMAIL=test@example.com
	export GIT_COMMITTER_NAME=Test GIT_COMMITTER_EMAIL=test@example.com
	git init -q -b main .
}

commit_all() {
	git add -A
	git commit -q --allow-empty -m "${1:-change}"
}

# put FILE LINE...
put() {
	mkdir -p "$(dirname "$1")"
	printf '%s\n' "${@:2}" >"$1"
}

# planned FILTER [OPTION...]: what jq's filter makes of the plan, on one line.
planned() {
	cachepipe plan --json "${@:2}" >"$SCRATCH/plan" || return
	jq -r "[$1] | flatten | map(tostring) | join(\" \")" "$SCRATCH/plan"
}

# reported COMMAND: NAME=RESULT for each cache in $SCRATCH/report.
reported() {
	jq -rs --arg command "$1" 'map(select(.command == $command) | "\(.name)=\(.result)") | join(" ")' "$SCRATCH/report"
}
