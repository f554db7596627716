# --level auto. tests/unit/save/effort.c has its rules; here its archives must be ordinary ones.
load ../lib/harness
load ../lib/stores

# Passes its input on at 2 MB/s, which is far slower than zstd on any machine.
trickle() {
	python3 -c '
import sys, time
while data := sys.stdin.buffer.read(65536):
    sys.stdout.buffer.write(data)
    time.sleep(len(data) / 2e6)'
}

@test "behind a slow link frames grow, the archive shrinks, and every reader takes it" {
	mkdir tree
	random_file tree/seed 500K
	# Each copy is too far from the last for a small frame to hold both.
	for i in {10..29}; do
		cp tree/seed "tree/$i-copy"
		head -c 7800K /dev/zero >"tree/$i-filler"
	done
	cachepipe save - tree >fixed
	cachepipe save --level=auto --workers 1 - tree | trickle >auto
	(($(stat -c %s auto) < $(stat -c %s fixed) * 3 / 4))
	tar --zstd -C "$(fresh)" -xf auto
	same_tree tree out/tree
	for options in '' '--split 0.5'; do
		# shellcheck disable=SC2086
		cachepipe restore $options -C "$(fresh)" "file://$PWD/auto"
		same_tree tree out/tree
	done
}

@test "a file in pieces survives every change of effort, in both kinds of cache" {
	use_nginx
	use_relay
	relay_rule method=PUT total-rate=2M
	mkdir tree
	seq 9000000 >tree/large
	for kind in no-incremental incremental; do
		cachepipe save --level auto "--$kind" "$kind" tree
		cachepipe restore -C "$(fresh)" "$kind"
		same_tree tree out/tree
	done
}
