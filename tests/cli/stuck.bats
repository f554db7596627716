# Ending a process whose threads are stuck, and traces that several processes share.
# shellcheck disable=SC2016 # Other shells expand what is quoted.
load ../lib/harness

setup() {
	harness_setup
	use_directory
	sample_tree tree
}

# Makes `log` a pipe that is full, and that nobody reads.
fill_log() {
	mkfifo log
	# shellcheck disable=SC2034 # It only has to stay open.
	exec {pipe}<>log
	run dd if=/dev/zero of=log bs=4096 oflag=nonblock
}

@test "--timeout ends a job whose log is full, which still cleans up and reports" {
	mkfifo tree/skipped-with-a-warning
	fill_log
	run -1 timeout -s KILL 30 sh -c 'exec cachepipe save --timeout 200ms --json=report key tree 2>log'
	contains "$(jq -r .error report)" 'timed out'
	[[ -z $(find "$SCRATCH" -path "$CACHEPIPE_STORE/*" -type f) ]]
}

@test "a signal ends run while it is logging after its command" {
	fill_log
	cachepipe save key tree
	background sh -c 'exec cachepipe run -q key tree -- ./no-such-program 2>log'
	eventually grep -q poll "/proc/$!/wchan"
	kill -TERM $!
	status=0
	wait $! || status=$?
	equal "$status" 143
}

@test "--timeout ends a restore that hangs in a file call, with status 4 if it was publishing" {
	need_preload
	cachepipe save key tree
	mkdir -p old/tree/lib
	echo old >old/tree/lib/module-1.js
	hung=(timeout -s KILL 30 env LD_PRELOAD="$TOOLS/hang.so")
	background "${hung[@]}" HANG_IN=mkdirat cachepipe restore --timeout 100ms -C new key
	staging=$!
	run -4 "${hung[@]}" HANG_IN=renameat cachepipe restore --soft-fail --timeout 2s -C old key
	contains "$output" 'timed out after 2s (--timeout), and a system call has not returned'
	status=0
	wait "$staging" || status=$?
	equal "$status" 1
	cachepipe restore -C old key
	same_tree tree old/tree
}

@test "a trace file keeps whole lines from nested commands, and the next command empties it" {
	export CACHEPIPE_TRACE=trace
	cachepipe run outer tree -- cachepipe run a-much-longer-inner-key tree -- cachepipe restore innermost
	equal "$(jq -r '.source | sub(".*/"; "")' trace | sort -u | xargs)" \
		'a-much-longer-inner-key.tar.zst innermost.tar.zst outer.tar.zst'
	cachepipe restore later
	equal "$(jq -r '.source | sub(".*/"; "")' trace | sort -u)" later.tar.zst
}

@test "nested timelines are a document each" {
	CACHEPIPE_TRACE=trace CACHEPIPE_TRACE_FORMAT=perfetto cachepipe run outer tree -- cachepipe restore inner
	contains "$(jq -c .traceEvents trace)" outer.tar.zst
	contains "$(jq -c .traceEvents trace-*.json)" inner.tar.zst
}

@test "a trace directory gets a file for each process" {
	CACHEPIPE_TRACE=traces/ cachepipe run outer tree -- cachepipe restore inner
	cachepipe restore --trace traces later
	for file in traces/cachepipe-*.ndjson; do
		jq -r '.source | sub(".*/"; "")' "$file" | sort -u
	done >seen
	equal "$(sort seen | xargs)" 'inner.tar.zst later.tar.zst outer.tar.zst'
}
