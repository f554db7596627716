# GitHub's cache service: act's real server for version 1 of the protocol, and a mock before Azurite for version 2.
# shellcheck disable=SC2034 # The variables are for the tests.

GITHUB_CACHE_TOKEN=runtime-7c41e0

need_act() {
	local user=()

	need act ip git
	((EUID == 0)) || user=(--map-root-user)
	unshare "${user[@]}" --net --pid --fork --mount-proc true 2>/dev/null || impossible 'no right to make a network'
}

# act_command PORT DATA: sets ACT_COMMAND to what runs the workflows here, without Docker or a way out of this machine.
act_command() {
	ACT_COMMAND=(env ACT_DISABLE_VERSION_CHECK=1 "$PYTHON" -IS "$SUITE/lib/isolated.py" "$1" act push -P host=-self-hosted
		--container-daemon-socket - --action-offline-mode --artifact-server-addr 127.0.0.1
		--cache-server-addr 127.0.0.1 --cache-server-port "$1" --cache-server-path "$2")
}

# act serves its cache only while a workflow runs, so this one never ends.
start_act() {
	mkdir -p .github/workflows
	cat >.github/workflows/wait.yml <<-END
		on: push
		jobs:
		  wait:
		    runs-on: host
		    steps:
		      - run: echo "ACT=\$ACTIONS_CACHE_URL" >$PWD/url && sleep infinity
	END
	act_command "$(free_port)" "$PWD/data"
	launch "${ACT_COMMAND[@]}"
	await test -s url
	cat url
}

use_act() {
	need_act
	shared_server act
	SERVER=$(grep -oP '^http://[^/]*' <<<"$ACT")
	CACHEPIPE_STORE=gha://$(fresh_name)
	export CACHEPIPE_STORE ACTIONS_CACHE_URL=$ACT
}

# use_github: the mock. Its entries are the files in $GITHUB_ENTRIES, and $SERVER is Azurite.
use_github() {
	local home=$PRIVATE/github

	use_azurite
	CONTAINER_URL="$SERVER/$AZURE_ACCOUNT/$CONTAINER?$(azure_sas rwc)"
	GITHUB_ENTRIES=$home/entries
	mkdir "$home"
	background "$PYTHON" -IS "$SUITE/lib/github_cache.py" "$home" "$CONTAINER_URL" >>"$PRIVATE/reports/github" 2>&1
	disown $!
	eventually test -s "$home/url"
	ACTIONS_RESULTS_URL=$(<"$home/url")
	export CACHEPIPE_STORE=gha:// ACTIONS_RESULTS_URL ACTIONS_CACHE_SERVICE_V2=True ACTIONS_RUNTIME_TOKEN=$GITHUB_CACHE_TOKEN
}

# Sends through $RELAY what would go to $SERVER: for the mock the blobs, and for act all but the downloads.
github_through_relay() {
	if [[ -v ACTIONS_CACHE_SERVICE_V2 ]]; then
		echo "$RELAY" >"$PRIVATE/github/origin"
	else
		ACTIONS_CACHE_URL=$RELAY${ACTIONS_CACHE_URL#"$SERVER"}
	fi
}

# Puts a relay in front of the mock's own calls.
relay_github_service() {
	relay_start "${ACTIONS_RESULTS_URL%/}"
	ACTIONS_RESULTS_URL=$RELAY/
}

# github_entries [CONDITION [FILTER]]: what jq's FILTER, by default the name, makes of the mock's entries.
github_entries() {
	find "$GITHUB_ENTRIES" -type f | sort | xargs -r jq -r "select(${1:-true}) | ${2:-.key}"
}

# evict CONDITION
evict() {
	github_entries "$1" input_filename | xargs rm
}

# blob_url CONDITION: where that entry's bytes can be read and written.
blob_url() {
	echo "${CONTAINER_URL/\?//$(github_entries "$1" .blob)?}"
}
