# What is particular to gha://: against act for version 1 of the protocol, and a mock before Azurite for version 2.

load ../lib/harness
load ../lib/stores

# saves KEY TEXT [OPTION...]: prints the result of saving a tree that holds TEXT.
saves() {
	mkdir -p tree
	echo "$2" >tree/file
	result_of save "${@:3}" -- "$1" tree
}

# gives KEY [OPTION...]: prints a restore's result, the key that it matched, and what the tree holds.
gives() {
	field '"\(.result) \(.matched_key)"' restore -C "$(fresh)" "${@:2}" -- "$1" | tr '\n' ' '
	cat out/tree/file 2>/dev/null || echo nothing
}

keys_stay_apart() {
	local long key

	long=$(printf 'Long,%.0s' {1..100})
	keys=(linux Linux LINUX 'a,b' 'a=2cb' '!linux' 'k~0' 'k~' k 'é /?&%"' "${long}1" "${long}2" "$(printf 'x%.0s' {1..512})")
	for key in "${keys[@]}"; do
		equal "$(saves "$key" "of $key")" saved
	done
	for key in "${keys[@]}"; do
		equal "$(gives "$key")" "hit $key of $key"
	done
	for key in lin "$long" xxx a; do
		equal "$(gives "$key")" 'miss null nothing'
	done
	equal "$(gives none --fallback Li)" 'fallback Linux of Linux'
	equal "$(gives none --fallback nothing --fallback a,)" 'fallback a,b of a,b'
	equal "$(gives none --fallback k)" 'fallback k of k'
	equal "$(gives none --fallback xx)" "fallback ${keys[-1]} of ${keys[-1]}"
	equal "$(gives none --fallback "${keys[-1]:0:500}" --lookup-only)" "fallback ${keys[-1]} nothing"
	equal "$(gives none --fallback "${keys[-1]:0:500}y")" 'miss null nothing'
	equal "$(gives linux --store gha://other --fallback l)" 'miss null nothing'
}

@test "every key names its own entry, and no prefix passes for a key, in version 1" {
	use_act
	keys_stay_apart
}

@test "every key names its own entry, and no prefix passes for a key, in version 2" {
	use_github
	keys_stay_apart
}

@test "a fallback is the newest entry, and a pull request reads main's and replaces only its own" {
	use_github
	saves k-b old && saves k-a main
	ACTIONS_RUNTIME_TOKEN=$GITHUB_CACHE_TOKEN.pull
	equal "$(gives k-c --fallback k-)" 'fallback k-a main'
	equal "$(saves k-a pull)" exists
	equal "$(saves k-a pull --overwrite)" saved
	equal "$(gives k-a)" 'hit k-a pull'
	equal "$(gives k-b --fallback k-)" 'hit k-b old'
	ACTIONS_RUNTIME_TOKEN=$GITHUB_CACHE_TOKEN
	equal "$(gives k-a)" 'hit k-a main'
}

@test "GitHub's own client works against the mock, and its entries are never taken for ours" {
	need node
	use_github
	export NPM_TOOLS=$ROOT/build/tools/npm GITHUB_WORKSPACE=$PWD RUNNER_TEMP=$TMPDIR
	mkdir tree && echo theirs >tree/file
	node "$ROOT/tests/lib/official_client.mjs" save k-1 tree
	run -1 node "$ROOT/tests/lib/official_client.mjs" save k-1 tree
	rm -r tree
	run -0 node "$ROOT/tests/lib/official_client.mjs" restore k-2 tree k-
	equal "${lines[-1]} $(<tree/file)" 'k-1 theirs'
	equal "$(gives k-1 --fallback k)" 'miss null nothing'
}

@test "a damaged entry is passed over, and healed" {
	use_github
	saves old older && saves key first
	curl -qfsS -X PUT -H 'x-ms-blob-type: BlockBlob' -d 'not an archive' "$(blob_url '.key | test("key")')"
	equal "$(gives key --fallback key --fallback old)" 'fallback old older'
	cachepipe run key tree -- sh -c 'echo healed >tree/file'
	equal "$(gives key)" 'hit key healed'
}

@test "only one of the jobs that race for a key uploads, and a dead job's reservation blocks nobody" {
	use_github
	use_relay
	mkdir tree && echo first >tree/file
	relay_rule method=PUT nth=1 hold=first
	background cachepipe save -q key tree
	first=$!
	eventually relay_saw ^PUT
	blobs=$RELAY_DIR
	relay_github_service
	background cachepipe save -q --json=second key tree
	second=$!
	eventually relay_saw CreateCacheEntry
	RELAY_DIR=$blobs relay_release first
	wait "$first" && wait "$second"
	# On a machine too slow for the wait, the second rightly saves too.
	[[ $(jq -r .result second) == exists || $(jq '.elapsed_s > 3' second) == true ]]

	RELAY_DIR=$blobs relay_rule method=PUT nth=1 status=400
	run -1 cachepipe save other tree
	equal "$(github_entries '.size == null')" 'cachepipe-other~0'
	equal "$(saves other again)" saved
	equal "$(gives other)" 'hit other again'
}

@test "a save that fails while it packs reserves nothing" {
	use_github
	random_file tree/a 3M
	touch tree/z && chmod 0 tree/z
	run -1 as_user cachepipe save --part-size 64K --frame-size 64K key tree
	contains "$output" 'Permission denied'
	equal "$(github_entries)" ''
}

@test "a lost reply to a reservation or a commit, or a rate limit, does not fail a save" {
	use_github
	relay_github_service
	relay_rule path=GetCacheEntry nth=1 status=429 header='Retry-After: 1' 'body={"code":"resource_exhausted"}'
	relay_rule path=Create nth=1 lose-reply
	relay_rule path=Finalize nth=1 lose-reply
	equal "$(saves key two)" saved
	equal "$(gives key)" 'hit key two'
	relay_rule path=Create nth=1 lose-reply
	equal "$(saves key three --overwrite)" saved
	equal "$(gives key)" 'hit key three'

	unset ACTIONS_CACHE_SERVICE_V2
	use_act
	use_relay
	relay_rule method=POST 'path=caches$' nth=1 lose-reply
	# Not cut-upload: act may write the piece that it got over the whole part that was sent after it.
	relay_rule method=PATCH nth=2 reset-connection
	relay_rule method=POST 'path=caches/' nth=1 lose-reply
	random_file tree/noise 300K
	cachepipe save --part-size 64K key tree
	relay_saw ^PATCH 6
	restores
}

@test "plain and incremental caches get through a bad network" {
	use_github
	use_relay
	blobs=$RELAY_DIR
	relay_github_service
	for kind in no-incremental incremental; do
		export CACHEPIPE_STORE=gha://$kind
		random_file tree/noise 500K
		relay_reset
		relay_rule path=GetCache nth=1 status=503
		relay_rule path=Create nth=1 status=502
		relay_rule path=Finalize nth=1 status=500
		(
			RELAY_DIR=$blobs
			relay_reset
			relay_rule 'path=comp=block&' nth=1 status=503
			relay_rule 'path=comp=block&' nth=3 reset-connection
			relay_rule 'path=comp=block&' nth=5 cut-upload=1000
			relay_rule path=comp=blocklist nth=1 status=500 forward
			cachepipe save -q "--$kind" --part-size 128K key tree
			relay_rule method=GET nth=1 cut=100
			relay_rule method=GET nth=3 status=500
			relay_rule method=GET nth=4 silent=100
			restores --part-size 128K --stall-timeout 1s
			relay_saw ^GET 5
			relay_rule ignore-range
			restores --part-size 128K
			relay_rule method=GET cut=50
			run -1 restores --retries 0
			equal "$(ls -A out)" ''
		)
	done
}

@test "parts and ranges are in flight together, and the wait for them is charged to the network" {
	use_github
	use_relay
	random_file tree/noise 1M
	for step in 'PUT save key tree' 'GET restore -C out key'; do
		relay_reset
		relay_rule "method=${step%% *}" nth=2- hold="${step%% *}"
		# shellcheck disable=SC2086 # Several words.
		background cachepipe ${step#* } -q --json=report --part-size 64K --connections 4
		eventually relay_saw "^${step%% *}" 4
		sleep 0.3
		relay_release "${step%% *}"
		wait $!
		equal "$(jq '.stall.network_s > 0.25 and ((.stall | add) - .elapsed_s | fabs) < 0.001' report)" true
	done
	cmp tree/noise out/tree/noise
}

@test "a download looks its entry up once, and again when the URL expires, but never moves to a newer entry" {
	use_github
	random_file tree/noise 1M
	cachepipe save -q key tree
	use_relay
	blobs=$RELAY_DIR
	relay_github_service
	restores --part-size 64K
	equal "$(relay_count)" 1

	RELAY_DIR=$blobs relay_reset
	RELAY_DIR=$blobs relay_rule method=GET nth=2 hold=second status=403
	background cachepipe restore -C "$(fresh)" --part-size 64K key
	restoring=$!
	RELAY_DIR=$blobs eventually relay_saw ^GET 2
	mv tree/noise first && random_file tree/noise 1M
	cachepipe save -q --overwrite key tree
	RELAY_DIR=$blobs relay_release second
	wait "$restoring"
	cmp first out/tree/noise
}

@test "the token reaches only the service, and neither it nor a signed URL is ever shown" {
	use_github
	use_relay
	mkdir tree && echo one >tree/file
	shown=(-v --json --trace "$PRIVATE/traces" --retries 1)
	mkdir "$PRIVATE/traces"
	{
		cachepipe save "${shown[@]}" key tree
		cachepipe restore "${shown[@]}" key tree
		relay_rule status=403 'body=<Error><Code>No</Code><Message>Bad URL /x?sig=echoed</Message></Error>'
		! cachepipe restore "${shown[@]}" key tree || fail 'restored'
		! cachepipe save "${shown[@]}" other tree || fail 'saved'
		equal "$(relay_count "$GITHUB_CACHE_TOKEN|uthorization")" 0
		relay_saw sig=

		export ACTIONS_RUNTIME_TOKEN=stale-$GITHUB_CACHE_TOKEN
		! cachepipe restore "${shown[@]}" key tree || fail 'restored'
		unset ACTIONS_CACHE_SERVICE_V2
		! ACTIONS_CACHE_URL=$RELAY/secret-path/ cachepipe restore "${shown[@]}" key tree || fail 'restored'
	} &>log
	contains "$(<log)" 'HTTP 401 unauthenticated: bad token (ACTIONS_RUNTIME_TOKEN'
	run -1 grep -rE "$GITHUB_CACHE_TOKEN|sig=|secret-path" log "$PRIVATE/traces"
}

@test "what the service or the job's mode does not allow is refused with the reason, or skipped" {
	use_github
	saves key one
	for command in ls 'rm key' 'prune --older-than 1d'; do
		# shellcheck disable=SC2086
		run ! cachepipe $command
		contains "$output" 'neither list nor remove'
	done
	equal "$(gives key --mark-used)" 'hit key one'
	equal "$(ACTIONS_CACHE_MODE='read' saves other two)" skipped
	equal "$(ACTIONS_CACHE_MODE=write-only gives key)" 'miss null nothing'
	equal "$(github_entries)" 'cachepipe-key~0'

	relay_github_service
	relay_rule path=GetCache status=403 'body={"code":"permission_denied","msg":"cache read denied: by policy"}'
	equal "$(saves unread two)" saved
	run -1 cachepipe restore unread
	contains "$output" 'cache read denied: by policy'
	relay_reset
	relay_rule path=Create status=200 'body={"message":"cache write denied: not from this event"}'
	run -1 cachepipe save other tree
	contains "$output" 'cache write denied: not from this event'
	relay_rule path=GetCache status=200 'body=<html>'
	run -1 cachepipe restore key
	contains "$output" "not the cache service's JSON"
}

@test "a missing setting is named, and an Enterprise Server is spoken to in version 1" {
	run -2 cachepipe restore --store gha:// key
	contains "$output" 'needs ACTIONS_CACHE_URL'
	export ACTIONS_CACHE_SERVICE_V2=True
	run -2 cachepipe restore --store gha:// key
	contains "$output" 'needs ACTIONS_RESULTS_URL'
	relay_start
	export ACTIONS_RESULTS_URL=$RELAY/
	run -2 cachepipe restore --store gha:// key
	contains "$output" 'needs ACTIONS_RUNTIME_TOKEN'

	relay_rule path=^/v1/_apis/artifactcache/cache status=204
	ACTIONS_CACHE_URL=$RELAY/v1 GITHUB_SERVER_URL=https://github.com.example cachepipe restore --store gha:// key
	equal "$(relay_count)" 1
}

@test "an incremental cache shares packs, and one whose pack was evicted is a miss that the next save heals" {
	use_github
	export CACHEPIPE_INCREMENTAL=true
	random_file tree/noise 2M
	saves k-1 one
	rm -r "$HOME" && mkdir "$HOME"
	echo two >tree/file
	equal "$(field '"\(.parent_key) \(.archive_bytes < 100000)"' save k-2 tree --fallback k-)" 'k-1 true'
	equal "$(gives k-3 --fallback k-)" 'fallback k-2 two'
	long=$(printf 'L%.0s' {1..300})
	saves "$long" two
	equal "$(gives none --fallback LL)" "fallback $long two"

	evict '.size > 1000000'
	equal "$(gives k-2)" 'miss null nothing'
	equal "$(saves k-2 healed)" saved
	equal "$(gives k-2)" 'hit k-2 healed'
	cmp tree/noise out/tree/noise

	equal "$(result_of save --update k-2 tree)" exists
	equal "$(saves k-2 updated --update)" saved
	equal "$(gives k-2)" 'hit k-2 updated'
}

@test "a signer saves over an unsigned entry, and a search goes on to the next fallback past one" {
	use_github
	openssl genpkey -algorithm ed25519 -out signer.pem
	saves main-1 signed --sign-key signer.pem && saves pull-1 planted
	equal "$(gives pull-1 --sign-key signer.pem --fallback pull- --fallback main-)" 'fallback main-1 signed'
	equal "$(saves pull-1 replaced --sign-key signer.pem)" saved
	equal "$(gives pull-1 --sign-key signer.pem)" 'hit pull-1 replaced'
}

@test "jobs that race to save or update an incremental key store one copy" {
	use_github
	for round in save update; do
		random_file "$round" 1M
		legs=()
		for leg in 1 2 3 4; do
			mkdir -p "$leg/tree" && cp "$round" "$leg/tree"
		done

		# Every leg has seen the key as it was before any may reserve it.
		service=$ACTIONS_RESULTS_URL
		relay_github_service
		relay_rule path=Create hold=reserving
		for leg in 1 2 3 4; do
			HOME=$PWD/$leg background cachepipe save -q --incremental --update -C "$leg" key tree
			legs+=($!)
		done
		eventually relay_saw Create 4
		relay_release reserving
		for leg in "${legs[@]}"; do wait "$leg"; done
		ACTIONS_RESULTS_URL=$service
	done
	equal "$(github_entries '.size != null and (.key | contains("@packs"))' | wc -l)" 2
	cachepipe restore -q -C "$(fresh)" key
	diff -r 1/tree out/tree
}

@test "a job makes at most 12 lookups for an incremental cache, however many saves it has grown over" {
	use_github
	for commit in 1 2 3 4 5 6; do
		random_file "tree/$commit" 50K
		cachepipe save -q --incremental "k-$commit" tree
	done
	relay_github_service
	HOME=$SCRATCH/other
	cachepipe restore -q -C "$(fresh)" --fallback k- k-7
	random_file out/tree/7 50K
	cachepipe save -q --incremental -C out --fallback k- k-7 tree
	lookups=$(relay_count GetCacheEntry)
	((lookups > 0 && lookups <= 12)) || fail "$lookups lookups"
	cachepipe restore -q -C cold k-7
	same_tree out/tree cold/tree
}

@test "an incremental key is reserved before its size is known, and then updated, in version 1" {
	use_act
	equal "$(saves key one --incremental)" saved
	equal "$(saves key two --incremental --update)" saved
	equal "$(result_of save --incremental --update key tree)" exists
	equal "$(gives key)" 'hit key two'
}
