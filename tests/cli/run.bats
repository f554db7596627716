# cachepipe run, and what signals and --timeout do to any command.
# shellcheck disable=SC2016 # The commands expand their own variables.
load ../lib/harness

BUILD_STEP=(sh -c 'echo "$CACHEPIPE_RESULT" >>results; mkdir -p out; echo built >out/file')

setup() {
	harness_setup
	use_directory
}

# How a program ended, where a shell would blur the two: "exit N" or "signal N".
ending() {
	"$PYTHON" -ISc 'import subprocess, sys
code = subprocess.call(sys.argv[1:], stderr=subprocess.DEVNULL)
print("signal %d" % -code if code < 0 else "exit %d" % code)' "$@"
}

ends_with() {
	local status=0

	wait "$2" || status=$?
	equal "$status" "$1"
}

@test "run saves after a miss or a fallback, and not after a hit" {
	for key in key-1 key-1 key-2; do
		cachepipe run --json=report --fallback key- "$key" out -- "${BUILD_STEP[@]}"
		jq -j '"\(.command):\(.result) "' report >>reports
	done
	equal "$(<results)" $'miss\nhit\nfallback'
	equal "$(<reports)" 'restore:miss save:saved restore:hit save:skipped restore:fallback save:saved '
}

@test "--skip-on-hit skips the command on an exact hit alone" {
	for key in key-1 key-2 key-2; do
		rm -rf out
		cachepipe run --skip-on-hit --fallback key- "$key" out -- "${BUILD_STEP[@]}"
	done
	equal "$(<results)" $'miss\nfallback'
	equal "$(<out/file)" built
}

@test "the key is expanded once, before the command changes what it hashes" {
	echo one >lock
	key=$(cachepipe key 'k-{hash:lock}')
	cachepipe run 'k-{hash:lock}' out -- sh -c 'echo two >lock; mkdir out'
	equal "$(ls "$CACHEPIPE_STORE")" "$key.tar.zst"
}

@test "the command's ending is ours, and only --save-on-failure saves after a failure" {
	mkdir out
	equal "$(ending cachepipe run key out -- sh -c 'exit 42')" 'exit 42'
	equal "$(ending cachepipe run key out -- sh -c 'kill -KILL $$')" 'signal 9'
	equal "$(ending cachepipe run --save-on-failure key out -- no-such-program)" 'exit 127'
	equal "$(ending cachepipe run --save-on-failure key out -- ./out)" 'exit 126'
	equal "$(output_of cachepipe ls)" ''
	run -42 cachepipe run --save-on-failure key out -- sh -c 'exit 42'
	cachepipe verify --fail-on-miss key
}

@test "the command has our input, output and directory" {
	mkdir project
	echo hello | cachepipe run -C project key out -- sh -c 'cat; pwd -P' >heard
	equal "$(<heard)" "hello"$'\n'"$(realpath project)"
	equal "$(cachepipe run -C project key out -- printenv PWD)" "$(realpath project)"
}

@test "a new working directory is made on a miss and in an outage, as on a hit" {
	cachepipe run -C missed/project key out -- mkdir out
	cachepipe run -C hit/project key out -- test -d out
	touch broken
	cachepipe run -C failed/project --store broken key out -- mkdir out
	[[ -d missed/project/out && -d failed/project/out ]]
}

@test "the command inherits the caller's signal state, limits and descriptors, not ours" {
	ulimit -Sn 200
	probe=(grep -hE '^(SigBlk|SigIgn|Max open files)' /proc/self/status /proc/self/limits)
	for state in --default-signal '--ignore-signal=HUP,CHLD --block-signal=USR1'; do
		read -ra words <<<"$state"
		# The C library keeps two real-time signals for its threads.
		equal "$(env "${words[@]}" cachepipe run key out -- "${probe[@]}" | sed 's/\t.\{9\}//')" \
			"$(env "${words[@]}" "${probe[@]}" | sed 's/\t.\{9\}//')"
	done
	sanitized || equal "$(cachepipe run --json=a --trace b --outputs c key out -- ls /proc/self/fd)" "$(ls /proc/self/fd)"
}

@test "the command inherits no connection to the store" {
	use_nginx
	equal "$(cachepipe run key out -- find /proc/self/fd/ -lname 'socket:*')" \
		"$(find /proc/self/fd/ -lname 'socket:*')"
}

@test "an outage does not fail the build, unless --no-soft-fail" {
	relay_start
	relay_rule status=503
	run -0 cachepipe run --store "$RELAY" --retries 0 key out -- "${BUILD_STEP[@]}"
	contains "$output" 'cachepipe: warning: '
	run -1 cachepipe run --store "$RELAY" --retries 0 --no-soft-fail key out -- "${BUILD_STEP[@]}"
	equal "$(<results)" error
}

@test "a restore that ends in 2 or 3 ends run without the command" {
	run -3 cachepipe run --fail-on-miss key out -- touch ran
	run -2 cachepipe run '{hash:absent}' out -- touch ran
	[[ ! -e ran ]]
}

@test "run replaces an entry that is corrupt or short of a PATH" {
	mkdir "$CACHEPIPE_STORE" more
	echo junk >"$CACHEPIPE_STORE/key.tar.zst"
	cachepipe run key out -- "${BUILD_STEP[@]}"
	cachepipe run key out more -- "${BUILD_STEP[@]}"
	cachepipe run key out more -- "${BUILD_STEP[@]}"
	equal "$(<results)" $'error\nfallback\nhit'
}

@test "run replaces nothing in a fallback store, or under --read-only" {
	mkdir main
	echo junk >main/key.tar.zst
	cachepipe run --fallback-store main key out -- "${BUILD_STEP[@]}"
	cachepipe verify --fail-on-miss key
	cachepipe run --store main --read-only key out -- "${BUILD_STEP[@]}"
	equal "$(<main/key.tar.zst)" junk
}

@test "signals reach the command, and what was interrupted is not saved" {
	mkdir out
	for signal in INT TERM HUP QUIT USR1; do
		rm -f ready
		background cachepipe run "$signal" out -- \
			sh -c "trap 'echo $signal >>heard; exit 0' $signal; touch ready; while :; do sleep 0.02; done"
		eventually test -e ready
		kill "-$signal" $!
		wait $!
	done
	equal "$(xargs <heard)" 'INT TERM HUP QUIT USR1'
	equal "$(ls "$CACHEPIPE_STORE")" USR1.tar.zst
}

@test "a signal during the restore ends run without the command" {
	relay_start
	relay_rule hold=never
	background cachepipe run --store "$RELAY" --json=report key out -- touch ran
	eventually relay_saw GET
	kill -TERM $!
	ends_with 143 $!
	[[ ! -e ran ]]
	contains "$(jq -r .error report)" SIGTERM
}

@test "cachepipe dies of the signal that stopped it, even under --soft-fail" {
	mkfifo list
	for signal in 1 2 15; do
		# Opening the list for writing waits until cachepipe has it open.
		equal "$(ending env --default-signal sh -c \
			"(exec 7>list; kill -$signal \$\$; sleep 0.1) >&- & exec cachepipe save --soft-fail --paths-from list key")" \
			"signal $signal"
	done
}

@test "a signal that the caller ignores stays ignored" {
	mkfifo list
	mkdir out
	background env --ignore-signal=HUP cachepipe save --paths-from list key
	{
		kill -HUP $!
		echo out
	} >list
	wait $!
	cachepipe verify --fail-on-miss key
}

@test "--timeout bounds every command" {
	mkdir out
	relay_start
	relay_rule hold=never
	for arguments in 'save key out' 'restore key' ls 'rm key' 'prune --max-size 0' 'inspect key' 'verify key'; do
		read -ra words <<<"$arguments"
		run -1 cachepipe "${words[@]}" --store "$RELAY" --timeout 100ms --json=report
		contains "$(jq -r .error report)" 'timed out after 0.1s'
	done
}

@test "--timeout bounds hashing, a path list and a pipe" {
	mkfifo silent
	truncate -s 1T huge
	run -1 cachepipe key --timeout 100ms '{hash:huge}'
	contains "$output" 'timed out'
	run -1 cachepipe save --timeout 100ms --paths-from silent key
	contains "$output" 'timed out'
	run -1 cachepipe restore --timeout 100ms - <>silent
	contains "$output" 'timed out'
}

@test "--timeout ends a wait that nothing can wake" {
	mkfifo unread
	run -1 cachepipe key --timeout 10ms --json=unread key
	contains "$output" 'timed out'
}

@test "--timeout does not bound the command, and starts again for the save" {
	relay_start
	relay_rule hold=never
	run -0 cachepipe run --store "$RELAY" --timeout 200ms --json=report key out -- sh -c 'sleep 0.3; mkdir out'
	[[ -d out ]]
	equal "$(jq -s 'map(select(.error | contains("timed out"))) | length' report)" 2
	jq -se '.[1].elapsed_s > 0.02' report
}

@test "a closed pipe or a file size limit is an error, not a death" {
	random_file out/noise 2M
	run -1 bash -c 'set -o pipefail; env --default-signal cachepipe save - out | true'
	contains "$output" 'Broken pipe'
	run -1 bash -c 'ulimit -f 100; cachepipe save key out'
	contains "$output" 'File too large'
}

@test "a restore that ends in 4 is never softened, and ends run without the command" {
	mkdir out
	touch out/.cachepipe-incomplete
	run -4 cachepipe restore --soft-fail key out
	run -4 cachepipe run key out -- touch ran
	[[ ! -e ran ]]
}

@test "an interrupt from the keyboard reaches the command once" {
	run -0 "$PYTHON" -IS - <<-'END'
		import os, pty, sys
		counter = """import signal as s
		s.pthread_sigmask(s.SIG_BLOCK, [s.SIGINT])
		print("ready")
		s.sigwait([s.SIGINT])
		print("twice" if s.sigtimedwait([s.SIGINT], 0.2) else "once")"""
		pid, terminal = pty.fork()
		if pid == 0:
		    os.execvp("env", "env --default-signal cachepipe run -q key out --".split() + [sys.executable, "-ISc", counter])
		screen = os.fdopen(terminal)
		screen.readline()
		os.write(terminal, b"\x03")
		print(screen.readline())
		os.wait()
	END
	contains "$output" once
}

@test "--timeout cuts into a frame that would take minutes to compress" {
	seq 12000000 >slow
	run -1 timeout -s KILL 30 cachepipe save --timeout 1 --level 22 --frame-size 128M --memory 32M key slow
	contains "$output" 'timed out'
	contains "$output" 'over the budget of 32.00 MiB'
}

@test "a trace that nobody reads does not outlast --timeout" {
	sample_tree tree
	cachepipe save key tree
	mkfifo unread
	exec {pipe}<>unread
	run dd if=/dev/zero of=unread bs=4096 oflag=nonblock
	run -1 timeout -s KILL 30 cachepipe restore -C out --timeout 200ms --trace unread key
	exec {pipe}<&-
	contains "$output" 'timed out'
	[[ ! -e out ]]
}
