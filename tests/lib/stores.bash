# Shorthands for the tests of stores and of the network.

# field FILTER ARGUMENT...: runs cachepipe, and prints what jq's FILTER makes of its report.
field() {
	rm -f "$PRIVATE/report.json"
	output_of cachepipe -q --json="$PRIVATE/report.json" "${@:2}"
	jq -r "$1" "$PRIVATE/report.json"
}

result_of() {
	field .result "$@"
}

# listed [PREFIX]: the store's keys, sorted.
listed() {
	output_of cachepipe ls --json "$@" | jq -r '.[].key' | sort
}

# Empties the folder "out", and prints its name.
fresh() {
	rm -rf out && mkdir out && echo out
}

# saved_behind_relay STORE SIZE: the key "key" holds "tree", and faults can be put in front of it.
saved_behind_relay() {
	eval "use_$1"
	random_file tree/noise "$2"
	cachepipe save -q key tree
	use_relay
}

# restores [OPTION...]: whether "key" gives "tree".
restores() {
	cachepipe restore -q -C "$(fresh)" key "$@" && cmp tree/noise out/tree/noise
}

# s3_error CODE: a relay rule's word for the body of a refusal.
s3_error() {
	echo "body=<Error><Code>$1</Code><Message>Injected.</Message></Error>"
}

# dies_of SIGNAL PID: sends the signal, and checks that it is what ends the process.
dies_of() {
	local status=0

	kill "-$1" "$2"
	wait "$2" || status=$?
	equal "$status" $((128 + $(kill -l "$1")))
}
