# Driving relay.py, whose rules are listed in tests/README.md.

# relay_start [UPSTREAM]: a relay at $RELAY. With no upstream it is a mock, and only its rules answer.
relay_start() {
	RELAY_DIR=$(mktemp -d "$PRIVATE/relay.XXXXXX")
	touch "$RELAY_DIR"/{rules,requests,replies}
	# A fault in the relay itself fails the test as a sanitizer's report does.
	background "$PYTHON" -IS "$SUITE/lib/relay.py" "$RELAY_DIR" "${1:-}" \
		>>"$PRIVATE/reports/relay" 2>&1
	disown $!
	eventually test -s "$RELAY_DIR/url"
	RELAY=$(<"$RELAY_DIR/url")
}

# Puts a relay in front of the store that was chosen last.
use_relay() {
	relay_start "$SERVER"
	if [[ $CACHEPIPE_STORE == s3://* ]]; then
		export AWS_ENDPOINT_URL=$RELAY
	elif [[ $CACHEPIPE_STORE == gha://* ]]; then
		github_through_relay
	elif [[ $CACHEPIPE_STORE == az://* ]]; then
		export AZURE_STORAGE_SERVICE_ENDPOINT=$RELAY/$AZURE_ACCOUNT
	elif [[ $CACHEPIPE_STORE == gs://* ]]; then
		export STORAGE_EMULATOR_HOST=$RELAY
	else
		export CACHEPIPE_STORE=$RELAY${CACHEPIPE_STORE#"$SERVER"}
	fi
}

relay_rule() {
	printf '%s\0' "$@" '' >>"$RELAY_DIR/rules"
}

# Drops the rules and empties the logs.
relay_reset() {
	relay_rule reset
	: >"$RELAY_DIR/requests"
	: >"$RELAY_DIR/replies"
}

relay_release() {
	touch "$RELAY_DIR/release-$1"
}

relay_requests() {
	cat "$RELAY_DIR/requests"
}

relay_replies() {
	cat "$RELAY_DIR/replies"
}

# relay_count [REGEX]: how many requests have arrived whose line in the log matches.
relay_count() {
	grep -cE -- "${1:-}" "$RELAY_DIR/requests" || true
}

# relay_saw REGEX [COUNT]: whether that many have arrived.
relay_saw() {
	(($(relay_count "$1") >= ${2:-1}))
}
