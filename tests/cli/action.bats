# Not under sanitizers: it tests the action's JavaScript.
# The action in scripts/action, step by step. workflow.bats runs it in a workflow.

load ../lib/harness
load ../lib/action

setup() {
	harness_setup
	use_directory
	mkdir tree
	echo one >tree/file
}

@test "a miss sets no cache-hit, the post step saves, and a hit or a fallback follows" {
	run -0 step main.js key=k-1 path=tree
	equal "$(step_output cache-hit) $(step_output cache-primary-key) $(step_output cache-matched-key)" 'unset k-1 unset'
	run -0 step post.js key=changed-since path=tree
	contains "$(<"$PRIVATE/summary")" 'Packed and uploaded'
	contains "$(<"$PRIVATE/summary")" 'Bytes saved'

	rm -r tree
	run -0 step main.js key=k-1 path=tree
	equal "$(step_output cache-hit) $(step_output cache-matched-key) $(<tree/file)" 'true k-1 one'
	contains "$(<"$PRIVATE/summary")" 'blocked on download'
	run -0 step post.js key=k-1 path=tree
	contains "$output" 'nothing is saved'

	rm -r tree
	run -0 step main.js key=k-2 path=tree restore-keys=$' none- \r\n\r\n k- \r\n' lookup-only=True
	equal "$(step_output cache-hit) $(step_output cache-matched-key)" 'false k-1'
	[[ ! -e tree ]]
	run -0 step main.js key=k path=tree
	equal "$(step_output cache-hit) $(<tree/file)" 'false one'
}

@test "keys are literal text" {
	for key in 'a{os}{{,b}' - 's3://bucket/object' --help; do
		run -0 step post.js "key=$key" path=tree
		run -0 step main.js "key=$key" path=tree
		equal "$(step_output cache-hit)" true
		equal "$(cachepipe ls --json | jq --arg key "$key" 'any(.key == $key)')" true
		rm "$PRIVATE/state"
	done
	run -0 step main.js key=other path=tree 'restore-keys=a{os}{'
	equal "$(step_output cache-matched-key)" 'a{os}{{,b}'
}

@test "path patterns give the files that those of actions/cache do" {
	[[ -d $ROOT/build/tools/npm/node_modules/@actions/glob ]] || missing @actions/cache
	for file in a/{x,y.log,.dot,b/{c/d,e,f/g}} y.log p/{one,two}/modules/m -dash 'with space/[1]' "$HOME/kept/h"; do
		mkdir -p -- "$(dirname -- "$file")"
		touch -- "$file"
	done
	ln -s x a/link
	number=0
	# shellcheck disable=SC2088 # The tilde is for the action.
	for patterns in 'a/**' 'a/*|!a/*.log' 'a|!y.log' '!a/x|a/*' 'a/*|! a/b|a/b/c' 'a/*|!a/b|a/b/c/d|a/b/e' '*.log|!!a/x' \
		'**/modules|!p/two/**' '# a|-dash|./a/b/' '~/kept|with space/[[]1]' 'a/*|!a/*.log|a/y.log' "$PWD/a/?" a/link; do
		patterns=${patterns//|/$'\n'}
		wanted=$(PATTERNS=$patterns node --input-type=module -e "
			import { create } from '$ROOT/build/tools/npm/node_modules/@actions/glob/lib/glob.js';
			console.log((await (await create(process.env.PATTERNS, { implicitDescendants: false })).glob()).join('\n'));" |
			grep '^/' | xargs -d '\n' sh -c 'find "$@" ! -type d -printf "%y %p\n"' - | sed "s| $SCRATCH/| |" | sort -u)
		run -0 step post.js key=$((++number)) "path=$patterns"
		mkdir -p "$SCRATCH/$number"/{work,home}
		(cd "$SCRATCH/$number/work" && HOME=${PWD%/*}/home step main.js key=$number "path=${patterns//$SCRATCH/${PWD%/*}}")
		equal "$patterns: $(find "$SCRATCH/$number" ! -type d -printf '%y %P\n' | grep -v /.local/ | sort)" "$patterns: $wanted"
		rm "$PRIVATE/state"
	done
}

@test "a store that fails is a warning, and a mistake in the inputs or a forbidden miss fails the step" {
	relay_start
	relay_rule status=403
	run -0 step main.js key=k path=tree store="$RELAY/x"
	contains "$(commands_in "$output")" '::warning::Failed to restore'
	equal "$(step_output cache-hit)" unset
	run -0 step post.js key=k path=tree store="$RELAY/x"
	contains "$(commands_in "$output")" '::warning::Failed to save'
	run -1 step main.js key=k path=tree store="$RELAY/x" fail-on-cache-miss=true

	run -1 step main.js key=k path=tree fail-on-cache-miss=true
	contains "$output" '::error::No cache was found for the key k'
	run -1 step main.js key=k
	contains "$output" '::error::Input required and not supplied: path'
	run -1 step main.js path=tree
	contains "$output" '::error::Input required and not supplied: key'
	run -0 step post.js key=k path=absent
	contains "$output" '::warning::The paths to cache do not exist'

	unset CACHEPIPE_STORE
	run -0 step main.js key=k path=tree fail-on-cache-miss=true
	equal "$(step_output cache-hit)" false
}

@test "users' text becomes no workflow command, output or markup" {
	key='##[error]x ::error::<img src=x>`|'
	run -0 step post.js "key=$key" path=$'tree\n::error::absent'
	contains "$output" '::error::absent'
	equal "$(commands_in "$output")" ''
	contains "$(<"$PRIVATE/summary")" '&#60;img src=x&#62;'

	run -1 step main.js key=$'k\n::add-mask::x\ncache-hit=true' path=tree
	equal "$(commands_in "$output" | cut -c 1-9)" '::error::'
	[[ $(head -n 1 "$PRIVATE/outputs") == 'cache-primary-key<<'* ]]
}

@test "without key and path it caches what the project needs, apart for each leg of a matrix" {
	printf 'caches:\n  - name: out\n    paths: [tree]\n    sources: [src]\n' >.cachepipe.yml
	mkdir src && echo source >src/a
	git init -q -b main . && git add src && git -c user.name=t -c user.email=t@example.com commit -qm source
	export GITHUB_JOB=build
	mv tree built
	run -0 step main.js matrix='{"cc": "gcc", "n": 1}'
	equal "[$(step_output cache-hit)] [$(step_output out-cache-hit)]" '[] []'
	mv built tree
	run -0 step post.js matrix='{"cc": "gcc", "n": 1}'
	contains "$(<"$PRIVATE/summary")" 'Packed and uploaded'

	rm -r tree
	run -1 step main.js matrix='{"cc": "clang", "n": 1}' fail-on-cache-miss=true
	[[ ! -e tree ]]
	run -0 step main.js matrix='{"n": 1, "cc": "gcc"}' fail-on-cache-miss=true
	equal "$(step_output cache-hit) $(step_output out-cache-hit) $(<tree/file)" 'true true one'

	echo 'cachez: []' >.cachepipe.yml
	run -1 step main.js
	contains "$(commands_in "$output")" '::error::'
}

@test "incremental saves only the change, and sources keep the times of what has not changed" {
	random_file tree/noise 1M
	mkdir src && echo same >src/same && echo old >src/changed
	touch -d '2 days ago' src/* && touch -d '1 day ago' tree/file
	inputs=(path=tree restore-keys=k- incremental=true sources=src)
	run -0 step post.js key=k-1 "${inputs[@]}"

	rm -r tree && touch src/same && echo new >src/changed
	run -0 step main.js key=k-2 "${inputs[@]}"
	[[ src/same -ot tree/file && src/changed -nt tree/file ]]
	echo two >tree/file
	run -0 step post.js key=k-2 "${inputs[@]}"
	contains "$(<"$PRIVATE/summary")" '(1.00 MiB reused)'
	(($(du -sk "$CACHEPIPE_STORE" | cut -f 1) < 1500))
}

@test "a signed cache is trusted and a planted one is not, and the private key is written nowhere" {
	secret=$(openssl genpkey -algorithm ed25519)
	public=$(openssl pkey -pubout <<<"$secret")
	export CACHEPIPE_VERBOSE=true
	cachepipe save k tree
	{
		step main.js key=k path=tree "sign-key=${secret//$'\n'/$'\r\n'}"
		equal "$(step_output cache-hit)" unset
		cat "$PRIVATE"/{state,outputs,summary}
		step post.js key=k path=tree "sign-key=$secret"
		cat "$PRIVATE/summary"
		step main.js key=k path=tree "trust=$public"
		equal "$(step_output cache-hit)" true
		rm "$PRIVATE/state"

		for mistake in "sign-key=$public" "trust=$secret" "sign-key=$(sed -n 2p <<<"$secret")"; do
			! step post.js key=other path=tree "$mistake" || fail 'saved'
			! step main.js key=k path=tree "$mistake" || fail 'restored'
		done
	} &>log
	contains "$(<log)" 'it is unsigned'
	equal "$(cachepipe ls --json | jq length)" 1
	run -1 grep -rF "$(sed -n 2p <<<"$secret" | tail -c 30)" log "$HOME" "$TMPDIR" "$CACHEPIPE_STORE"
}

# Serves a release whose SHA256SUMS has the digest $1, and takes cachepipe off PATH.
serve_release() {
	local asset

	asset=cachepipe-linux-$(uname -m)
	RELEASE=/owner/repo/releases/download/v$(cachepipe --version | grep -om 1 '[0-9][0-9.]*' | head -n 1)
	printf '#!/bin/sh\ntouch %s/ran\nexec %s "$@"\n' "$PRIVATE" "$CACHEPIPE" >"$PRIVATE/asset"
	DIGEST=$(sha256sum <"$PRIVATE/asset" | cut -c -64)
	relay_start
	relay_rule "path=^$RELEASE/$asset" nth=1 status=503
	relay_rule "path=^$RELEASE/$asset" status=200 body-file="$PRIVATE/asset"
	relay_rule "path=^$RELEASE/SHA256SUMS" status=200 body="$DIGEST  other"$'\n'"${1:-$DIGEST}  $asset"
	export GITHUB_SERVER_URL=$RELAY GITHUB_ACTION_REPOSITORY=owner/repo GITHUB_REPOSITORY=user/project
	PATH=${PATH#"$SUITE/bin:"}
	! type -P cachepipe || impossible 'cachepipe is installed'
}

@test "without cachepipe on PATH, the release of the program's version is downloaded, once" {
	serve_release
	run -0 step main.js key=k path=tree
	run -0 step post.js key=k path=tree
	contains "$output" 'Packed and uploaded'
	equal "$(relay_count)" 3
}

@test "a download with the wrong digest is not run" {
	serve_release "$(sha256sum </dev/null | cut -c -64)"
	run -0 step main.js key=k path=tree
	contains "$(commands_in "$output")" 'wrong SHA-256'
	run -0 step main.js key=k path=tree sha256=0123
	[[ ! -e $PRIVATE/ran ]]
	run -0 step main.js key=k path=tree sha256="$DIGEST"
	[[ -e $PRIVATE/ran ]]
}

# Serves the release over TLS, from a private authority.
serve_release_by_tls() {
	serve_release
	use_nginx tls
	mkdir -p "$NGINX_DIR"
	chmod 777 "$NGINX_DIR"
	cp "$PRIVATE/asset" "$NGINX_DIR/cachepipe-linux-$(uname -m)"
	echo "$DIGEST  cachepipe-linux-$(uname -m)" >"$NGINX_DIR/SHA256SUMS"
}

@test "NODE_EXTRA_CA_CERTS is trusted, and the download and the cache both go through the proxy" {
	serve_release_by_tls
	relay_start "$SERVER"
	export HTTPS_PROXY=${RELAY/\/\////user:p%40ss@}
	run -0 step post.js key=k path=tree download-url="$CACHEPIPE_STORE"
	contains "$(commands_in "$output")" 'certificate'
	[[ ! -e $PRIVATE/ran ]]

	relay_reset
	printf -- '-----BEGIN CERTIFICATE-----\nbroken\n-----END CERTIFICATE-----\n' | cat "$CA_FILE" - |
		sed 's/$/\r/' >"$PRIVATE/extra.pem"
	export NODE_EXTRA_CA_CERTS=$PRIVATE/extra.pem
	run -0 step post.js key=k path=tree download-url="$CACHEPIPE_STORE"
	contains "$output" 'Packed and uploaded'
	(($(relay_count "^CONNECT.*Basic $(printf user:p@ss | base64)") >= 3))

	relay_reset
	rm -r tree
	run -0 no_proxy_step "other, ${SERVER#https://}" main.js key=k path=tree download-url="$CACHEPIPE_STORE"
	equal "$(<tree/file) $(relay_count)" 'one 0'
	run -1 compgen -G "$TMPDIR/*.pem"
}

no_proxy_step() {
	NO_PROXY=$1 step "${@:2}"
}

@test "a plain download follows a redirect through HTTP_PROXY, which the program uses too" {
	serve_release
	relay_reset
	relay_rule 'path=/release/' status=302 header="Location: $RELAY/moved"
	relay_rule 'path=/moved' status=200 body-file="$PRIVATE/asset"
	export HTTP_PROXY=${RELAY#http://}
	run -0 step main.js key=k path=tree download-url="$RELAY/release" sha256="$DIGEST" store="$RELAY/store"
	[[ -e $PRIVATE/ran ]]
	relay_saw "^GET $RELAY/moved"
	relay_saw " $RELAY/store/"
}

@test "the program is given Node's own authorities, for an image that has none" {
	mkdir "$PRIVATE/bin"
	# shellcheck disable=SC2016 # The stand-in expands the variable.
	printf '#!/bin/sh\ncp "$CURL_CA_BUNDLE" %s/bundle\n' "$PRIVATE" >"$PRIVATE/bin/cachepipe"
	chmod +x "$PRIVATE/bin/cachepipe"
	PATH=$PRIVATE/bin:$PATH SSL_CERT_FILE=/nonexistent step main.js key=k path=tree
	equal "$(grep -c BEGIN "$PRIVATE/bundle")" "$(node -p 'new Set(tls.rootCertificates).size + ""')"
	openssl crl2pkcs7 -nocrl -certfile "$PRIVATE/bundle" >/dev/null
}

@test "encrypt-key encrypts and is only ever written as a mask, and a withheld one saves nothing" {
	secret=$(cachepipe keygen | grep AGE-SECRET-KEY)
	printf 'caches:\n  - name: out\n    paths: [tree]\n' >.cachepipe.yml
	run -0 step post.js encrypt-key=
	[[ ! -e $CACHEPIPE_STORE || -z $(find "$CACHEPIPE_STORE" -type f) ]]
	{
		step post.js "encrypt-key=# a comment"$'\r\n'"$secret"
		rm -r tree
		step main.js encrypt-key=none
		[[ ! -e tree ]]
		step main.js "encrypt-key=$secret"
		cat "$PRIVATE"/{state,outputs,summary,env}
		! step post.js key=k path=tree "encrypt-key=${secret}X" || fail 'a damaged key was accepted'
	} &>"$PRIVATE/log"
	equal "$(<tree/file)" one
	[[ -d $CACHEPIPE_STORE/@age ]]
	equal "$(grep -F "$secret" "$PRIVATE/log" | cut -c 1-12 | uniq)" '::add-mask::'
	run -1 grep -rF "$secret" "$HOME" "$TMPDIR" "$CACHEPIPE_STORE"
}

@test "an image without any certificate file reaches a store over TLS" {
	use_nginx tls
	mount_tmpfs /etc/ssl 1M
	export NODE_EXTRA_CA_CERTS=$CA_FILE
	run -0 mounted step post.js key=k path=tree
	contains "$output" 'Packed and uploaded'
}

@test "later steps get the caches' variables as text, and none that steers the runner" {
	cat >.cachepipe.yml <<-'END'
		caches:
		  - name: out
		    kind: results
		    paths: [tree]
		    set-env: { PLAIN: "a=b<<c", NODE_OPTIONS: --inspect }
	END
	run -0 step main.js
	contains "$(commands_in "$output")" 'NODE_OPTIONS is not passed'
	grep -qx 'PLAIN=a=b<<c' "$PRIVATE/env"
	lacks "$(<"$PRIVATE/env")" NODE_OPTIONS
}

@test "ccache reaches later steps, whose additions are saved after an exact hit too, and that is no cache-hit" {
	need ccache cc make
	echo 'int one;' >one.c
	echo 'int two;' >two.c
	echo 'all: one.o' >Makefile
	git init -q -b main . && git add . && git -c user.name=t -c user.email=t@example.com commit -qm source
	for object in one.o two.o two.o; do
		rm -rf ./*.o "$HOME" && mkdir "$HOME"
		run -0 step main.js ccache=True
		[[ $(step_output cache-hit) != true ]]
		mapfile -t settings <"$PRIVATE/env"
		env "${settings[@]}" PATH="$(tr '\n' : <"$PRIVATE/path")$PATH" CCACHE_STATSLOG="$PRIVATE/compiles" make -s "$object"
		run -0 step post.js ccache=True
	done
	equal "$(grep -xE 'cache_miss|(direct|preprocessed)_cache_hit' "$PRIVATE/compiles" | paste -sd ' ')" \
		'cache_miss cache_miss preprocessed_cache_hit'
	lacks "$(<"$PRIVATE/summary")" 'Packed and uploaded'
	contains "$(<"$PRIVATE/summary")" '<th>Moved</th><th>Time</th>'
}
