# What a job tells people and machines: the log, the report, --outputs, traces and progress.
# shellcheck disable=SC2016,SC2154 # jq has its own variables, and bats sets $stderr.
load ../lib/harness

SIZE='[0-9.]+ (B|[KMGT]iB)'
TIME='([0-9]+\.[0-9]{2})s'

setup() {
	harness_setup
	use_directory
	sample_tree tree
}

holds() {
	jq -e "$@" >/dev/null || fail "not true: $*"
}

has_the_keys_of_a_report() {
	equal "$(jq -c '[paths | map(strings) | join(".")] | unique - ["split.arms." + ("first_entry",
		"entries", "workers", "elapsed_s")]' <<<"$1" | tr -d '"[]')" \
		"archive_bytes,command,content_bytes,elapsed_s,encrypted,entries,error,files,io,$(
		)io.busy_bytes_per_s,io.busy_s,io.errors,io.operations,io.requested_bytes,io.requests,io.retries,$(
		)io.transferred_bytes,kept_existing,key,matched_key,parent_key,result,reused_bytes,signer,$(
		)spill,spill.bytes,spill.process_s,spill.read_s,$(
		)spill.write_s,split,split.arms,split.marshal_s,stall,stall.codec_s,stall.files_s,stall.network_s,$(
		)trimmed_entries,withheld_entries"
}

# on_terminal COMMAND...: runs it with a terminal 60 columns wide, and prints what that received.
on_terminal() {
	"$PYTHON" -ISc 'import os, pty, sys
sys.exit(os.waitstatus_to_exitcode(pty.spawn(["sh", "-c", "stty cols 60; exec \"$@\"", "sh"] + sys.argv[1:])))' \
		"$@" </dev/null
}

@test "a save and a restore each log a result, the stall summary and the entry count" {
	run -0 --separate-stderr cachepipe save key tree
	equal "$output" ''
	equal "${#stderr_lines[@]}" 3
	equal "${stderr_lines[0]}" "Saved key to $CACHEPIPE_STORE"
	grep -qxE "Packed and uploaded $SIZE in $TIME \($SIZE/s\), compressed from $SIZE - blocked on reading files $TIME, on compression $TIME, on upload $TIME" <<<"${stderr_lines[1]}"
	contains "${stderr_lines[2]}" "$(find tree -printf . | wc -c) entries, median file size "

	run -0 cachepipe restore -C out key
	equal "${#lines[@]}" 3
	equal "${lines[0]}" "Restored key from $CACHEPIPE_STORE (exact hit)"
	grep -qxE "Downloaded and unpacked $SIZE in $TIME \($SIZE/s\), decompressed to $SIZE - blocked on download $TIME, on decompression $TIME, on writing files $TIME" <<<"${lines[1]}"
}

@test "the report has the same keys whatever the result" {
	echo junk >junk
	while read -r result arguments; do
		read -ra words <<<"$arguments"
		run --separate-stderr cachepipe "${words[@]}" --json
		equal "$(jq -r .result <<<"$output")" "$result"
		holds '(.error != null) == (.result == "error")' <<<"$output"
		has_the_keys_of_a_report "$output"
	done <<-END
		saved save key tree
		exists save key tree
		empty save other nothing
		skipped save --read-only other tree
		hit restore -C a --split 0.5 key
		hit verify key
		fallback restore -C b --fallback k other
		miss restore other
		error restore file://$PWD/junk
		error restore --level high key
		error restore {nonsense}
		error frobnicate
	END
}

@test "the report's figures are those of the archive, and its stalls sum to the elapsed time" {
	cachepipe save --json=saved key tree
	cachepipe restore -C out --json=restored --split 0.5 -j2 key
	for report in saved restored; do
		holds --argjson size "$(stat -c %s "$CACHEPIPE_STORE/key.tar.zst")" \
			'.archive_bytes == $size and .io.transferred_bytes >= $size and .io.errors == 0 and
			 .io.busy_s > 0 and .io.busy_s <= .elapsed_s and (.spill | add) == 0 and
			 ((.stall | add) - .elapsed_s | fabs) < 1e-9' "$report"
	done
	holds '(.split.arms | map(.entries) | add) == .entries and
		(.split.arms[1] | keys) == ["elapsed_s", "entries", "first_entry", "workers"]' restored
}

# The relay's delay is a floor that no load can lower, and the shell's clock a ceiling.
@test "the elapsed time agrees with a clock outside" {
	local command start

	use_nginx
	use_relay
	for command in save restore; do
		relay_reset
		relay_rule nth=1 delay=0.4
		start=$EPOCHREALTIME
		cachepipe "$command" --json=report key tree
		holds --argjson start "$start" --argjson stop "$EPOCHREALTIME" \
			'.elapsed_s <= $stop - $start and (.stall | add) <= $stop - $start and .stall.network_s >= 0.4' report
	done
}

@test "-q leaves only warnings, -v adds the store's figures, and a spill has its own line" {
	run -0 cachepipe save -q key tree absent
	equal "${#lines[@]}" 1
	contains "$output" 'cachepipe: warning: '
	run -0 cachepipe restore -v -C out key
	contains "$output" $'Store I/O:\n  operations '
	lacks "$output" Spilled
	use_minio
	run -0 cachepipe save --staging file key tree
	grep -qE "^Spilled $SIZE to $TMPDIR - writing $TIME, reading back $TIME, processing $TIME" <<<"$output"
}

@test "a miss says what it tried and where" {
	run -0 cachepipe restore --fallback pre- --fallback-store "$PWD/main" key
	equal "${lines[0]}" "Cache miss for key in $CACHEPIPE_STORE"
	for store in "$CACHEPIPE_STORE" "$PWD/main"; do
		contains "$output" "tried key 'key' in $store"
		contains "$output" "tried prefix 'pre-' in $store"
	done
}

@test "--fail-on-miss and --fail-on-fallback exit 3, softened or not, and restore nothing" {
	cachepipe save key tree
	run -3 cachepipe restore -C out --soft-fail --fail-on-miss other
	run -3 cachepipe restore -C out --fail-on-fallback other
	run -3 cachepipe restore -C out --fail-on-fallback --fallback k other
	contains "$output" 'nothing was restored'
	[[ ! -e out ]]
	run -0 cachepipe restore -C out --fail-on-miss --fallback k other
	run -0 cachepipe restore -C out --fail-on-fallback key
}

@test "a corrupt entry exits 1, or 0 under --soft-fail, and the log says how to replace it" {
	cachepipe save key tree
	truncate -s -10 "$CACHEPIPE_STORE/key.tar.zst"
	run -1 cachepipe restore -C out key
	contains "$output" 'The next save of key on this agent replaces it'
	run -0 cachepipe restore -C out --soft-fail --json=report key
	contains "${lines[0]}" 'cachepipe: warning: '
	holds '.result == "error"' report
}

@test "--outputs appends what actions/cache would" {
	cachepipe save key tree
	echo earlier=1 >outputs
	for key in key kept other; do
		cachepipe restore --lookup-only --outputs outputs --fallback "${key:0:2}" "$key"
	done
	diff outputs - <<-END
		earlier=1
		cache-hit=true
		cache-primary-key=key
		cache-matched-key=key
		cache-hit=false
		cache-primary-key=kept
		cache-matched-key=key
		cache-hit=
		cache-primary-key=other
		cache-matched-key=
	END
}

@test "a name cannot start a line, move the cursor or break the JSON" {
	mkfifo $'tree/a\n::error::\e[2J'
	run -0 cachepipe save --json=report $'::key\xff' tree
	contains "$output" 'a\n::error::\x1b[2J'
	lacks $'\n'"$output" $'\n::'
	equal "$(jq -r .key report)" '::key\xff'
}

@test "a report to /dev/stderr adds to the log rather than truncating it" {
	{
		echo first >&2
		cachepipe restore --json=/dev/stderr key
	} 2>log
	equal "$(head -1 log)" first
	tail -1 log | holds '.result == "miss"'
}

@test "a trace has the documented fields, shows retries, and agrees with the report" {
	use_minio
	cachepipe save key tree
	use_relay
	relay_rule method=GET nth=1 status=503
	cachepipe restore -C out --trace trace --json=report key
	holds -s 'map(keys) | unique == [["attempt", "backend", "bytes", "end", "event", "method", "offset",
		"operation_id", "purpose", "size", "source", "start", "status", "thread"]]' trace
	holds -s 'map(select(.event == "request")) | (.[0].status | contains("503")) and .[1].attempt == 2 and
		.[1].status == "ok" and .[0].operation_id == .[1].operation_id' trace
	holds -s 'all(.start <= .["end"] and (.start / 1e9 - now | fabs) < 600)' trace
	equal "$(jq -s 'map(select(.event == "request")) | length' trace)" "$(relay_count)"
	holds --argjson count "$(relay_count)" '.io | .requests == $count and .retries == 1 and .errors == 1' report
}

@test "no secret reaches a log, a report or a trace" {
	use_minio
	cachepipe save key tree
	url=$(presign GET cache/key.tar.zst)
	relay_start
	relay_rule status=403
	for format in ndjson text perfetto; do
		observed=(-v -C out --json=report --trace trace --trace-format "$format")
		cachepipe restore "${observed[@]}" key
		cat report trace
		cachepipe restore "${observed[@]}" "$url"
		cat report trace
		CACHEPIPE_TOKEN=hunter2 cachepipe restore "${observed[@]}" --soft-fail --header 'X-Key: hunter2' \
			"${RELAY/\/\////me:hunter2@}/object?sig=hunter2"
		cat report trace
	done &>seen
	contains "$(<seen)" cache/key.tar.zst
	for secret in "$S3_SECRET" "$S3_KEY" X-Amz hunter2; do
		lacks "$(<seen)" "$secret"
	done
}

@test "a timeline has named tracks for workers and connections, whose slices never overlap" {
	use_nginx
	random_file tree/large 6M
	cachepipe save --frame-size 256K key tree
	cachepipe restore -C out -j2 --part-size 512K --trace trace --trace-format perfetto key
	holds '[.traceEvents[] | select(.name == "thread_name") | .args.name] |
		any(startswith("worker")) and any(startswith("connection"))' trace
	holds '[.traceEvents[] | select(.ph == "X")] | (["GET", "codec", "files"] - map(.name)) == [] and
		(group_by(.tid) | all(. as $s | [range(1; length)] | all($s[. - 1].ts + $s[. - 1].dur <= $s[.].ts + 0.002)))' trace
}

@test "a terminal gets a progress bar that fits it and is erased" {
	use_nginx
	random_file tree/large 2M
	cachepipe save --frame-size 128K key tree
	use_relay
	relay_rule total-rate=4M
	run -0 on_terminal cachepipe restore -C out --part-size 128K key
	grep -qP '\r\e\[KRestoring: \[#+ *\] \d+% of 2\.\d\d MiB' <<<"$output"
	contains "$output" $'\r\e[KRestored key'
	equal "$(grep -cP 'Restoring: [^\r]{49}' <<<"$output")" 0
	run -0 on_terminal cachepipe restore -C out --progress never key
	lacks "$output" Restoring
}

@test "a log gets progress as plain lines" {
	relay_start
	relay_rule hold=answer
	background cachepipe restore --store "$RELAY" --progress always key 2>log
	eventually grep -q '^Restoring: ' log
	relay_release answer
	wait $!
	lacks "$(<log)" $'\r'
	lacks "$(<log)" $'\e'
}

@test "only a terminal gets colour, and not under NO_COLOR" {
	run -2 on_terminal cachepipe restore
	contains "$output" $'\e[1;31m'
	NO_COLOR=1 run -2 on_terminal cachepipe restore
	lacks "$output" $'\e'
	run -2 on_terminal cachepipe save - tree
	contains "$output" 'to a terminal'
}
