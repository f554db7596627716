# What az:// and gs:// both promise, each test on both. Their credentials are in azure.bats and gcs.bats.
# Not under sanitizers: the conformance suite and those two files run the same code there.

load ../lib/harness
load ../lib/stores

CLOUDS=(azurite gcs)

# What the last request of an upload in parts looks like, in either.
COMMIT='comp=blocklist|[?]uploadId='
PART='comp=block&|partNumber='

@test "keys, fallbacks, ls, rm and prune work" {
	sample_tree tree
	for cloud in "${CLOUDS[@]}"; do
		"use_$cloud"
		equal "$(result_of restore a-1)" miss
		for key in a-1 'a-2 & ü/%41' b; do
			equal "$(result_of save "$key" tree)" saved
		done
		equal "$(result_of save b tree)" exists
		cachepipe save --store "$CACHEPIPE_STORE/nested" a-3 tree
		equal "$(field .matched_key restore -C "$(fresh)" a-3 --fallback 'a-2')" 'a-2 & ü/%41'
		same_tree tree out/tree
		equal "$(listed a-)" $'a-1\na-2 & ü/%41'
		cachepipe restore --fail-on-miss -C "$(fresh)" "$CACHEPIPE_STORE/b.tar.zst"
		cachepipe rm a-1
		cachepipe prune --older-than 1h
		equal "$(listed | wc -l)" 2
		cachepipe prune --max-size 1 a-
		equal "$(listed)" b
	done
}

@test "a signed incremental cache shares its parent's packs, survives faults, and is pruned with them" {
	openssl genpkey -algorithm ed25519 -out signer.pem
	openssl genpkey -algorithm ed25519 -out stranger.pem
	for cloud in "${CLOUDS[@]}"; do
		"use_$cloud"
		use_relay
		signed=(--sign-key signer.pem --state-dir "$cloud.state")
		rm -rf tree
		random_file tree/noise 2M
		relay_rule method=PUT path=packs nth=1 cut-upload=1K
		relay_rule method=PUT path=c-1 nth=1 lose-reply
		equal "$(result_of save --incremental "${signed[@]}" c-1 tree)" saved
		echo more >tree/new
		equal "$(field '[.parent_key, .archive_bytes < 100000] | join(" ")' \
			save --incremental "${signed[@]}" c-2 --fallback c- tree)" 'c-1 true'
		cachepipe save --sign-key stranger.pem c-3 tree
		cachepipe rm c-1
		relay_rule method=GET path=packs nth=1 cut=1000
		relay_rule method=GET path=packs nth=2 status=503
		equal "$(field '[.matched_key, .signer != null] | join(" ")' \
			restore --mark-used --sign-key signer.pem -C "$(fresh)" c-4 --fallback c-)" 'c-2 true'
		same_tree tree out/tree
		cachepipe prune --max-size 1
		equal "$(listed)" ''
		relay_saw '^DELETE.*packs' 2
	done
}

@test "parts and ranges move in parallel, and the wait for them is the network's" {
	random_file tree/noise 11M
	for cloud in "${CLOUDS[@]}"; do
		"use_$cloud"
		use_relay
		relay_rule "path=$PART" hold=parts
		relay_rule 'range=^bytes=[1-9]' hold=ranges
		background cachepipe save --part-size 5M --json=saved key tree
		eventually relay_saw "$PART" 3
		sleep 0.3
		relay_release parts
		wait $!
		equal "$(relay_count "($PART).*Content-MD5")" 3
		background cachepipe restore --part-size 2M --json=restored -C "$(fresh)" key
		eventually relay_saw 'bytes=[1-9]' 3
		sleep 0.3
		relay_release ranges
		wait $!
		cmp tree/noise out/tree/noise
		jq -es 'all(.stall.network_s >= 0.3 and .io.requests > 3)' saved restored
	done
}

@test "an upload gets over refusals, resets, cuts and lost replies" {
	random_file tree/noise 6M
	echo content >small
	for cloud in "${CLOUDS[@]}"; do
		"use_$cloud"
		use_relay
		relay_rule "path=$PART" nth=1 status=503
		relay_rule "path=$PART" nth=2 cut-upload=100K
		relay_rule "path=$PART" nth=3 reset-connection
		relay_rule "path=$PART" nth=4 lose-reply
		relay_rule "path=$COMMIT" nth=1 lose-reply
		equal "$(result_of save --part-size 5M key tree)" saved
		restores
		relay_reset
		relay_rule method=PUT nth=1 status=429
		relay_rule method=PUT nth=2 lose-reply
		equal "$(result_of save other small)" saved
		equal "$(relay_count ^PUT)" 3
	done
}

@test "a download gets over cuts, silence, refusals and a proxy that drops Range" {
	for cloud in "${CLOUDS[@]}"; do
		saved_behind_relay "$cloud" 1M
		relay_rule nth=1 cut=1000
		relay_rule nth=2 status=500
		relay_rule nth=4 silent=5000
		restores --stall-timeout 1s --connections 1
		relay_saw ^GET 5
		relay_reset
		relay_rule ignore-range
		restores
	done
}

@test "an object that is overwritten between two ranges is never mixed" {
	random_file newer/tree/noise 1M
	for cloud in "${CLOUDS[@]}"; do
		saved_behind_relay "$cloud" 1M
		relay_rule 'range=^bytes=[1-9]' nth=1 hold=range
		background cachepipe restore --connections 1 -C "$(fresh)" key
		eventually relay_saw 'bytes=[1-9]'
		cachepipe save --overwrite -C newer key tree
		relay_release range
		wait $!
		cmp newer/tree/noise out/tree/noise
	done
}

@test "of two writers of one key the first to finish wins, and the other says so" {
	random_file tree/noise 6M
	for cloud in "${CLOUDS[@]}"; do
		for size in 1K 6M; do
			"use_$cloud"
			random_file slow/tree/noise "$size"
			use_relay
			relay_rule method=PUT nth=1 hold=slow
			background cachepipe save --part-size 5M --json=slow.json -C slow key tree
			eventually relay_saw ^PUT
			equal "$(result_of save --part-size 5M key tree)" saved
			relay_release slow
			wait $!
			equal "$(jq -r .result slow.json)" exists
			restores
		done
	done
}

@test "an interrupted upload leaves no cache, and does not stand in the way of the next" {
	random_file tree/noise 6M
	for cloud in "${CLOUDS[@]}"; do
		"use_$cloud"
		use_relay
		relay_rule "path=$PART" nth=2 hold=never
		background cachepipe save --part-size 5M key tree
		eventually relay_saw "$PART" 2
		dies_of TERM $!
		equal "$(listed)" ''
		[[ $cloud != gcs ]] || equal "$(behind_gcs s3_uploads)" ''
		equal "$(result_of save --part-size 5M key tree)" saved
	done
}

@test "credentials do not follow a redirect to another host, nor go to S3's endpoint" {
	for cloud in "${CLOUDS[@]}"; do
		relay_start
		other=$RELAY other_requests=$RELAY_DIR/requests
		"use_$cloud"
		use_relay
		relay_rule status=307 "header=Location: $other/elsewhere"
		cachepipe restore --endpoint "$other" key
		relay_saw Authorization
		equal "$(cut -f 1 "$other_requests" | sort -u)" 'GET /elsewhere'
		lacks "$(<"$other_requests")" Authorization
	done
}

@test "a bucket or a container that is not there is an error, and no miss" {
	for cloud in "${CLOUDS[@]}"; do
		"use_$cloud"
		use_relay
		[[ $cloud != gcs ]] || relay_rule status=404 "$(s3_error NoSuchBucket)"
		run -1 cachepipe restore --store "${CACHEPIPE_STORE%%/*}//absent" key
		contains "$output" 'must be created first'
	done
}
