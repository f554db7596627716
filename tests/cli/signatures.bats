# Signed caches, tried as their signer, as their reader, and as the store's other writer.
load ../lib/harness
load ../lib/stores

setup() {
	harness_setup
	need openssl
	use_directory
	make_key main
	make_key stranger
	version good
}

make_key() {
	openssl genpkey -algorithm ed25519 -out "$1.pem"
	openssl pkey -in "$1.pem" -pubout -out "$1.pub"
}

fingerprint() {
	openssl pkey -pubin -in "$1.pub" -outform DER | sha256sum | cut -d ' ' -f 1
}

# version WORD: makes "tree" anew. All versions with a word of one length give archives of one shape.
version() {
	rm -rf tree
	mkdir tree
	echo "$1" >tree/program
	touch -d @1700000000 tree/program tree
}

object() {
	echo "$CACHEPIPE_STORE/$1.tar.zst"
}

# passed_over REASON [ARGUMENT...]: a trusting restore is a miss that gives this reason, and writes nothing.
passed_over() {
	run -0 cachepipe restore --json=report --trust main.pub -C "$(fresh)" "${@:2}"
	contains "$output" "$1"
	equal "$(jq -c '[.result, .signer]' report)" '["miss",null]'
	equal "$(ls -A out)" ''
}

@test "what a trusted key signed is restored from every store, and its signer is reported" {
	sample_tree tree
	for store in directory minio nginx; do
		"use_$store"
		for kind in no-incremental incremental; do
			equal "$(field .signer save --sign-key main.pem "--$kind" "$kind" tree)" "$(fingerprint main)"
			for options in '' '--split 0.5' '--exclude none'; do
				# shellcheck disable=SC2086
				equal "$(field .signer restore --trust main.pub $options -C "$(fresh)" "$kind")" "$(fingerprint main)"
				same_tree tree out/tree
			done
			cachepipe verify --trust main.pub "$kind"
			run -0 cachepipe inspect "$kind"
			contains "$output" "$(fingerprint main)"
		done
	done
}

@test "tar reads a signed archive, and openssl verifies it by the manual alone" {
	cachepipe save --sign-key main.pem key tree
	tar --zstd -C "$(fresh)" -xf "$(object key)"
	same_tree tree out/tree
	helper tamper signature "$(object key)" >signature.bin
	helper tamper message "$(object key)" key >message.bin
	openssl pkeyutl -verify -pubin -inkey main.pub -rawin -in message.bin -sigfile signature.bin
	helper tamper message "$(object key)" other >message.bin
	run -1 openssl pkeyutl -verify -pubin -inkey main.pub -rawin -in message.bin -sigfile signature.bin
}

@test "an unsigned, foreign, copied, stripped or junk entry is passed over, and the warning says which" {
	for kind in no-incremental incremental; do
		cachepipe save --overwrite "--$kind" key tree
		passed_over 'it is unsigned' key
		cachepipe save --overwrite "--$kind" --sign-key stranger.pem key tree
		passed_over "signed by $(fingerprint stranger), a key that is not trusted" key
		cachepipe save --overwrite "--$kind" --sign-key main.pem other tree
		cp "$(object other)" "$(object key)"
		passed_over "signed for another key, 'other'" key
		passed_over "signed for another key, 'other'" --lookup-only key
		equal "$(field .signer restore -C "$(fresh)" key)" null
		helper tamper swap "$(object other)" "$(object other)" strip "$(object other)"
		passed_over 'its signature has been removed' other
		run -1 cachepipe verify --trust main.pub other
	done
	tar -cf "$(object key)" tree
	passed_over 'it is unsigned' key
	run -1 cachepipe verify --trust main.pub key
	contains "$output" 'cannot use key: it is unsigned'
	helper forge native "$(object key)" feature=later path=tree d:tree
	passed_over "feature 'later'" key
	echo junk >"$(object key)"
	passed_over 'it is unsigned' key
}

@test "no part of one signed cache passes in another" {
	for kind in no-incremental incremental; do
		version good
		cachepipe save --overwrite "--$kind" --sign-key main.pem key tree
		cp "$(object key)" ours
		version evil
		cachepipe save --overwrite "--$kind" --sign-key main.pem kez tree
		for part in frames index signature frames+index frames+index+signature; do
			helper tamper swap ours "$(object kez)" "$part" "$(object key)"
			passed_over 'it was altered' key
			passed_over 'it was altered' --signed-as key - <"$(object key)"
		done
	done
}

@test "a pack that is swapped for another sound one is not believed" {
	cachepipe save --incremental --sign-key main.pem key tree
	version evil
	cachepipe save --incremental --store theirs --state-dir their-state key tree
	cp theirs/@packs/* "$CACHEPIPE_STORE"/@packs/*
	passed_over pack key
}

@test "flipping any byte of a signed cache gives the signed tree or nothing" {
	local step=$((${TEST_ROUNDS:-0} > 0 ? 1 : 13))

	! sanitized || step=101
	for kind in no-incremental incremental; do
		cachepipe save "--$kind" --sign-key main.pem "$kind" tree
		helper tamper flips "$(object "$kind")" "$step" tree cachepipe restore -q --trust main.pub -C out "$kind" >&3
	done
	helper tamper flips "$CACHEPIPE_STORE"/@packs/* 1 tree cachepipe restore -q --trust main.pub -C out incremental >&3
}

@test "an object that is replaced between two ranges gives the signed tree or nothing" {
	use_nginx
	random_file tree/noise 1M
	cachepipe save --sign-key main.pem --frame-size 64K key tree
	random_file tree/noise 1M
	cachepipe save --store theirs --sign-key stranger.pem --frame-size 64K key tree
	use_relay
	# Without its validators, only the digests can tell one version from the other.
	relay_rule header=ETag: header=Last-Modified:
	relay_rule method=GET nth=4 hold=range
	background cachepipe restore --trust main.pub --connections 1 --part-size 64K --json=report -C "$(fresh)" key
	eventually relay_saw GET 4
	cp theirs/key.tar.zst "$NGINX_DIR/key.tar.zst"
	relay_release range
	wait $!
	equal "$(jq -r .result report)" miss
	equal "$(ls -A out)" ''
}

@test "the search goes past 16 planted entries of a prefix" {
	cachepipe save --sign-key main.pem k-signed tree
	touch -d '1 hour ago' "$(object k-signed)"
	version evil
	cachepipe save planted tree
	for i in {1..20}; do
		cp "$(object planted)" "$(object "k-$i")"
	done
	equal "$(field .matched_key restore --trust main.pub --fallback k- -C "$(fresh)" k-1)" k-signed
	equal "$(<out/tree/program)" good
}

@test "nothing that is planted keeps a signer from saving, and a signed key is left alone" {
	cachepipe save --sign-key main.pem key tree
	equal "$(result_of save --sign-key main.pem key tree)" exists
	cp "$(object key)" ours
	version evil
	cachepipe save unsigned tree
	cachepipe save --sign-key stranger.pem --store theirs key tree
	cachepipe save --sign-key main.pem kez tree
	helper tamper swap ours "$(object kez)" frames altered
	version good
	for planted in "$(object unsigned)" theirs/key.tar.zst "$(object kez)" altered; do
		cp "$planted" "$(object key)"
		equal "$(result_of save --sign-key main.pem key tree)" saved
		cmp ours "$(object key)"
		cp "$planted" "$(object key)"
		cachepipe run --sign-key main.pem --skip-on-hit key tree -- true
		cmp ours "$(object key)"
	done
}

@test "a signer shares no bytes with a parent that it does not trust" {
	random_file tree/noise 300K
	cachepipe save --incremental k-1 tree
	equal "$(field .parent_key save --incremental --sign-key main.pem k-2 tree)" null
	equal "$(field .parent_key save --incremental --sign-key stranger.pem --fallback k- k-3 tree)" null
	equal "$(field .parent_key save --incremental --sign-key main.pem --fallback k- k-4 tree)" k-2
}

@test "several keys are trusted at once, from files or from the variable" {
	cachepipe save --sign-key stranger.pem key tree
	cat main.pub stranger.pub >both.pub
	equal "$(result_of verify --trust main.pub --trust stranger.pub key)" hit
	equal "$(result_of verify --trust both.pub key)" hit
	equal "$(CACHEPIPE_TRUST=$(<both.pub) result_of verify key)" hit
	equal "$(CACHEPIPE_TRUST=$'main.pub\nstranger.pub' result_of verify key)" hit
	equal "$(CACHEPIPE_SIGN_KEY=main.pem CACHEPIPE_TRUST=stranger.pub result_of verify key)" hit
	equal "$(CACHEPIPE_SIGN_KEY=main.pem result_of restore -C "$(fresh)" key)" miss
}

@test "PEM works as it comes out of a CI's secret field" {
	for pem in $'\n\n'"$(sed 's/$/\r/' main.pem)"$'\r\n\r\n' "$(sed 's/^/    /' main.pem)" \
		$'\xef\xbb\xbf'"$(sed G main.pem)"; do
		equal "$(CACHEPIPE_SIGN_KEY=$pem field .signer save --overwrite key tree)" "$(fingerprint main)"
	done
	CACHEPIPE_SIGN_KEY='' run -0 cachepipe save --overwrite key tree
	contains "$output" 'CACHEPIPE_SIGN_KEY is empty'
}

@test "a key that will not do is exit 2 with the cause, whatever --soft-fail says, and is not quoted" {
	refused() {
		run -2 env "$2" cachepipe run --soft-fail --json=report key tree -- touch ran
		contains "$output" "$1"
		lacks "$output$(<report)" "$(sed -n 2p main.pem | cut -c 25-60)"
	}
	openssl genpkey -algorithm EC -pkeyopt ec_paramgen_curve:P-256 -out ec.pem
	openssl pkey -in ec.pem -pubout -out ec.pub
	openssl pkey -in main.pem -aes256 -passout pass:word -out locked.pem
	refused 'key for EC, not Ed25519' CACHEPIPE_SIGN_KEY=ec.pem
	refused 'key for EC, not Ed25519' CACHEPIPE_TRUST=ec.pub
	refused 'holds a public key' CACHEPIPE_SIGN_KEY=main.pub
	refused 'holds an encrypted key' CACHEPIPE_SIGN_KEY=locked.pem
	refused 'holds a private key' "CACHEPIPE_TRUST=$(<main.pem)"
	refused 'several private keys' "CACHEPIPE_SIGN_KEY=$(cat main.pem stranger.pem)"
	refused 'lost its line breaks' "CACHEPIPE_SIGN_KEY=$(tr '\n' ' ' <main.pem)"
	refused 'neither PEM' "CACHEPIPE_SIGN_KEY=$(sed -n 2p main.pem)"
	refused 'cannot read absent.pem' CACHEPIPE_SIGN_KEY=absent.pem
	[[ ! -e ran && ! -e $CACHEPIPE_STORE ]]
}

@test "the private key reaches no command, log, trace, report or cache" {
	secret=$(sed -n 2p main.pem)
	# shellcheck disable=SC2016
	CACHEPIPE_SIGN_KEY=$(<main.pem) cachepipe run -v --trace trace --json=report key tree -- \
		sh -c 'env; cat /proc/$PPID/environ' >seen 2>log
	contains "$(tr -d '\0' <seen)" CACHEPIPE_RESULT=miss
	run -1 grep -aF "$secret" seen log trace report
	cp main.pem tree/signing.pem
	cachepipe save --sign-key tree/signing.pem inside tree
	cachepipe restore -C "$(fresh)" inside
	equal "$(ls out/tree)" program
}

@test "a pipe or a URL is signed for the key that --signed-as gives" {
	run -2 cachepipe save --sign-key main.pem - tree
	contains "$output" --signed-as
	run -2 cachepipe restore --trust main.pub "file://$PWD/archive"
	run -2 cachepipe save --sign-key main.pem --signed-as other key tree
	cachepipe save --sign-key main.pem --signed-as 'k-{os}' - tree >archive
	passed_over "signed for another key, 'k-linux'" --signed-as other - <archive
	cachepipe restore --trust main.pub --signed-as k-linux -C "$(fresh)" - < <(cat archive)
	same_tree tree out/tree
}

@test "the signed fixtures restore, whole" {
	local kind

	export CACHEPIPE_STORE=$ROOT/tests/fixtures/signed-1
	for kind in plain incremental; do
		cachepipe restore -C "$kind" --fail-on-miss --trust "$CACHEPIPE_STORE/signer.pub" "$kind" tree
		diff "$CACHEPIPE_STORE.txt" <(cd "$kind" && "$ROOT/tests/fixtures/describe" tree)
		run -3 cachepipe restore -C refused --fail-on-miss --trust main.pub "$kind" tree
	done
}
