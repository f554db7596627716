# --check-secrets: no byte of the job's secrets reaches the store. Every secret here is made up.
# shellcheck disable=SC2016 # The commands in single quotes are for another shell.
load ../lib/harness
load ../lib/stores
load ../lib/servers

SECRET=kR7vq2Xw90LbTz4m-Hc58

setup() {
	harness_setup
	use_directory
	export DEPLOY_TOKEN=$SECRET
	mkdir -p tree/packages/{clean,leaky}
	echo harmless | tee tree/loose tree/packages/{clean,leaky}/{a,z} >/dev/null
}

save() {
	run -0 cachepipe save --check-secrets --json="$SCRATCH/report" "$@"
	lacks "$output" "$SECRET"
}

saved_files() {
	cachepipe export -q "$1" - | tar --zstd -t | grep -v '/$' | xargs
}

# Packs end in a table that is no zstd frame, so zstd's complaint about that is ignored.
store_lacks_secret() {
	find "$CACHEPIPE_STORE" -type f -exec sh -c 'cat "$1"; zstd -dcq <"$1" 2>/dev/null; true' sh {} \; >"$SCRATCH/all"
	grep -qa harmless "$SCRATCH/all" || fail "nothing was unpacked"
	run ! grep -qaF -- "${1:-$SECRET}" "$SCRATCH/all"
}

@test "the entry that holds a secret is left out, and the file and the variable are named" {
	echo "token: $SECRET" | tee tree/log tree/packages/leaky/m >/dev/null
	ln -s "/x/$SECRET" tree/link
	mkdir "tree/named-$SECRET"
	echo harmless >"tree/named-$SECRET/file"
	for kind in --no-incremental --incremental; do
		save "$kind" --entry 'tree/packages/*' "key$kind" tree
		contains "$output" "tree/packages/leaky/m or the rest of its entry: it holds the value of DEPLOY_TOKEN"
		contains "$output" "tree/named-***"
		equal "$(grep -c 'tree/log: it holds' <<<"$output")" 1
		equal "$(saved_files "key$kind")" 'tree/loose tree/packages/clean/a tree/packages/clean/z'
		equal "$(jq .withheld_entries "$SCRATCH/report")" 5
	done
	store_lacks_secret
}

@test "a secret is found across every cut in a large file" {
	for cut in 524288 1048576 4194304 8388608; do
		{ head -c $((cut - 7)) /dev/zero && printf %s "$SECRET" && head -c $((9000000 - cut)) /dev/zero; } >"tree/$cut"
	done
	for kind in --no-incremental --incremental; do
		save "$kind" "key$kind" tree
		equal "$(jq .withheld_entries "$SCRATCH/report")" 4
	done
	store_lacks_secret "${SECRET:0:7}"
}

@test "every name of a file with a secret is left out, also in a pipe and as a glob's match" {
	echo "$SECRET" >tree/first
	for name in 1 2 3 4 5 6; do ln tree/first "tree/link$name"; done
	ln tree/first tree/packages/leaky/m
	wanted='tree/loose tree/packages/clean/a tree/packages/clean/z'
	save --incremental --entry 'tree/packages/*' key 'tree/*'
	equal "$(saved_files key)" "$wanted"
	cachepipe save -q --check-secrets --entry 'tree/packages/*' - tree >piped
	equal "$(tar --zstd -tf piped | grep -v '/$' | xargs)" "$wanted"
}

@test "a cache that is one entry is not saved at all, and an update that finds only a secret changes nothing" {
	save --incremental --entry 'tree/packages/*' key tree
	before=$(find "$CACHEPIPE_STORE" -type f -printf '%p %T@\n' | sort)
	mkdir tree/packages/new
	random_file tree/packages/new/a 5M
	echo "$SECRET" >tree/packages/new/b
	save --incremental --update --entry 'tree/packages/*' key tree
	equal "$(jq -r .result "$SCRATCH/report")" exists
	for kind in --no-incremental --incremental; do
		save "$kind" --entry none other tree
		contains "$output" 'not saving the cache'
		equal "$(jq -r .result "$SCRATCH/report")" skipped
	done
	equal "$(find "$CACHEPIPE_STORE" -type f -printf '%p %T@\n' | sort)" "$before"
}

@test "the keys, the command's passwords and those in .netrc are secrets too" {
	unset DEPLOY_TOKEN
	openssl genpkey -algorithm ed25519 -out "$SCRATCH/sign.pem"
	cachepipe keygen >"$SCRATCH/age.key" 2>/dev/null
	export CACHEPIPE_SIGN_KEY=$SCRATCH/sign.pem CACHEPIPE_ENCRYPT_KEY=$SCRATCH/age.key
	cp "$SCRATCH"/{sign.pem,age.key} tree
	echo "machine host login ci password netrc-$SECRET" >~/.netrc
	echo "netrc-$SECRET" >tree/netrc
	echo "file-$SECRET" | tee "$SCRATCH/token" >tree/token
	export VAULT_TOKEN_FILE=$SCRATCH/token
	run -0 cachepipe run --check-secrets key tree -- sh -c 'echo "$1" >tree/url' sh "https://ci:url-$SECRET@host/"
	for origin in 'the signing key' 'the encryption key' 'a password from the command' .netrc VAULT_TOKEN_FILE; do
		contains "$output" "$origin"
	done
	equal "$(saved_files key)" 'tree/loose tree/packages/clean/a tree/packages/clean/z tree/packages/leaky/a tree/packages/leaky/z'
}

@test "a store's credentials are looked for wherever they came from" {
	use_minio
	export AWS_CONFIG_FILE=$SCRATCH/config
	printf '[default]\naws_access_key_id=%s\naws_secret_access_key=%s\n' "$AWS_ACCESS_KEY_ID" "$AWS_SECRET_ACCESS_KEY" >"$AWS_CONFIG_FILE"
	echo "$AWS_SECRET_ACCESS_KEY" >tree/dump
	unset AWS_ACCESS_KEY_ID AWS_SECRET_ACCESS_KEY
	save --overwrite key tree
	contains "$output" "tree/dump: it holds the store's secret key"
}
