# The rules of --auto over the steps of a job, and from one job to the next. Scripts stand in for the tools here;
# recipes.bats and promise.bats run the real ones.
# shellcheck disable=SC2016,SC2011 # Other shells expand what is quoted, and all names are plain.
load ../lib/harness
load ../lib/repository

setup() {
	harness_setup
	use_directory
	start_repository
	put .gitignore /deps /out /work-cache node_modules .npmrc
	put lock 1
	put .cachepipe.yml 'caches:' \
		'  - {name: deps, paths: [deps], files: [lock], entries: ["deps/*"]}' \
		'  - {name: work, kind: results, paths: [work-cache], set-env: {WORK: "it'\''s $HOME"}}' \
		'  - {name: out, paths: [out], files: [lock], kind: outputs, env: [FLAVOUR], tools: [cat ../compiler]}'
	put ../compiler 1
	commit_all
	mkdir "$SCRATCH/tools"
	PATH=$SCRATCH/tools:$PATH
	export GITLAB_CI=true CI_DEFAULT_BRANCH=main CI_COMMIT_BRANCH=main CI_JOB_NAME=build CI_JOB_ID=1
}

auto() {
	cachepipe "$1" --auto --json="$SCRATCH/report" "${@:2}"
}

next_job() {
	CI_JOB_ID=$((CI_JOB_ID + 1))
	git checkout -q .
	git clean -qfdx
}

# tool NAME LINE...
tool() {
	put "$SCRATCH/tools/$1" '#!/bin/sh' "${@:2}"
	chmod +x "$SCRATCH/tools/$1"
}

@test "a restore adds the entries that are absent, and replaces nothing" {
	auto run -- sh -c 'mkdir -p deps/a deps/b out; for file in deps/a/1 deps/a/2 deps/b/1 out/1; do echo old >$file; done'
	next_job
	put deps/a/1 new
	put out/artifact new
	run -0 auto run -- true
	equal "$(grep -r . deps out | sort | xargs)" 'deps/a/1:new deps/b/1:old out/artifact:new'
	contains "$output" "Not saving out: it was there before the job's first step"
}

@test "each step saves what it added under the key of the first, after an exact hit too" {
	steps() {
		auto run -- sh -c 'mkdir -p out deps; touch out/configured'
		echo "$(reported restore) $(ls out deps | xargs)" >"$SCRATCH/first"
		auto run -- touch "out/$1" "deps/$1"
	}
	steps one
	next_job
	steps two
	equal "$(cat "$SCRATCH/first")" 'deps=hit work=miss out=hit deps: one out: configured one'
	next_job
	steps three
	contains "$(cat "$SCRATCH/first")" 'deps: one two out: configured one two'
	equal "$(cachepipe ls out. | wc -l)" 1
}

@test "on GitHub only a job's first step restores, and the later ones still save" {
	use_github
	auto run --only deps -- sh -c 'mkdir deps; touch deps/a'
	next_job
	auto run --only deps -- true
	relay_github_service
	auto run --only deps -- touch deps/b
	equal "$(reported restore) $(reported save)" 'deps=skipped deps=saved'
	lookups=$(relay_count GetCacheEntry)
	((lookups > 0 && lookups <= 4)) || fail "$lookups lookups"
	next_job
	auto restore --only deps
	equal "$(ls deps | xargs)" 'a b'
}

@test "a later step does not change what a step that may be skipped stands for" {
	auto run --skip-on-hit -- sh -c 'mkdir out; touch out/program'
	auto run -- mv out/program out/stripped
	next_job
	auto run --skip-on-hit -- sh -c 'mkdir out; touch out/program'
	equal "$(ls out)" program
}

@test "a save uses the restore's keys, whatever was written since" {
	for job_id in 1 ''; do
		rm -rf "$CACHEPIPE_STORE"
		CI_JOB_ID=$job_id auto restore
		keys=$(jq -r .key "$SCRATCH/report")
		put lock rewritten
		put deps/a 1
		put out/a 1
		CI_JOB_ID=$job_id FLAVOUR=later auto save
		equal "$(reported save)" 'deps=saved work=empty out=saved'
		equal "$(jq -r .key "$SCRATCH/report")" "$keys"
		next_job
	done
}

@test "outputs are not saved once the compiler or the commit has changed" {
	auto restore
	put deps/a 1
	put out/a 1
	put ../compiler 2
	run -0 auto save
	contains "$output" 'warning: out: there was a change in cat ../compiler after the restore (install'
	equal "$(reported save)" 'deps=saved work=empty out=skipped'

	next_job
	run -0 auto run -- sh -c 'mkdir out; touch out/a; echo 3 >../compiler'
	contains "$(reported save)" out=skipped

	next_job
	auto restore
	commit_all
	put out/a 1
	run -0 auto save
	contains "$output" 'another commit was checked out after the restore'
}

@test "outputs start afresh for another command or pipeline, and keep no coverage counts" {
	build='mkdir -p out; ls out >../seen; touch out/a.o out/a.gcda'
	auto run -- sh -c "$build"
	next_job
	auto run -- sh -c "$build"
	equal "$(cat ../seen)" a.o
	next_job
	auto run -- sh -c "$build" other
	equal "$(cat ../seen)" ''
	next_job
	put .gitlab-ci.yml 'variables: {OPTIONS: other}'
	run -0 auto run -- sh -c "$build"
	contains "$output" 'differs in .gitlab-ci.yml (only here)'
	equal "$(cat ../seen)" ''
}

@test "a build directory of any name is found though git keeps it with a placeholder, which stays git's" {
	put .cachepipe.yml 'caches: [{name: found, kind: outputs, paths: [build], found-by: marker, system: false}]'
	put 'my b[1]/.gitkeep' old
	put 'my b[1].c' ''
	commit_all
	auto run -- sh -c 'pwd -P >"my b[1]/marker"'
	next_job
	put 'my b[1]/.gitkeep' new
	commit_all
	auto run -- sh -c 'pwd -P >"my b[1]/marker"'
	equal "$(jq -r 'select(.command == "restore").result' "$SCRATCH/report" | tail -1)" fallback
	equal "$(saved found)" 'my b[1]/marker'
	equal "$(git diff HEAD)" ''
}

@test "results serve other variants, and a save shares bytes with a cache that it cannot restore" {
	random_file "$SCRATCH/large" 2M
	build=(sh -c 'mkdir -p out work-cache; cp ../large out; cp -n ../large work-cache')
	auto run -- "${build[@]}"
	next_job
	CI_JOB_NAME=lint CI_COMMIT_BRANCH=topic auto run -- "${build[@]}"
	equal "$(reported restore) $(reported save)" 'deps=miss work=fallback out=miss deps=empty work=exists out=saved'
	jq -es 'map(select(.command == "save" and .name == "out"))[0].archive_bytes < 100000' "$SCRATCH/report"
}

@test "a kept agent does not pass on the results that it built against other headers" {
	put .cachepipe.yml 'caches: [{name: work, kind: results, paths: [~/work], system: true, config-files: [header]}]'
	put header 1
	commit_all
	job() {
		next_job
		sleep 0.02
		git checkout -q --detach && git checkout -q main
		run -0 auto run -- sh -c 'mkdir -p ~/work/a; cp -n header ~/work/a/result; touch ~/work/a/$CI_JOB_ID'
	}
	job
	job
	equal "$(reported save)" work=saved

	put header 2
	commit_all
	for _ in 1 2; do
		job
		contains "$output" 'may hold what was built with other compilers or headers'
	done
	rm -r ~/work
	job
	equal "$(cat ~/work/a/result) $(reported save)" '2 work=saved'
}

@test "a tag restores from its base, and saves nothing" {
	auto run -- sh -c 'mkdir deps; touch deps/a'
	before=$(cachepipe ls)
	next_job
	CI_COMMIT_BRANCH='' CI_COMMIT_TAG=v1 auto run -- touch deps/b
	equal "$(ls deps | xargs)" 'a b'
	equal "$(cachepipe ls)" "$before"
}

@test "set-env reaches the command and env, as text, unless the job has set it" {
	run -0 auto run -q -- printenv WORK
	contains "$output" "it's $HOME"
	WORK=mine run -0 auto run -q -- printenv WORK
	contains "$output" mine
	variables=$(cachepipe env)
	equal "$(eval "$variables" && printenv WORK)" "it's $HOME"
	equal "$(cachepipe env --json | jq -r .WORK)" "it's $HOME"
}

@test "tools are asked without colour, and one that is slow is named" {
	tool where '[ -z "$FORCE_COLOR" ] || printf "\033[32m"' 'sleep 3.2' 'echo deps'
	put .cachepipe.yml 'caches: [{name: deps, kind: downloads, paths: ["$(where)"]}]'
	FORCE_COLOR=1 run -0 cachepipe plan
	contains "$output" "still waiting for 'where'"
	contains "$output" 'paths     deps'
}

use_fake_npm() {
	rm .cachepipe.yml
	put package.json '{}'
	put package-lock.json '"integrity"'
	commit_all
	tool node 'echo v20'
	tool npm 'case $1 in --version) echo 10; exit ;; config) echo ~/.npm; exit ;; esac' \
		'mkdir -p node_modules/dep node_modules/.cache ~/.npm/_cacache/content-v2/a/b/c' \
		'echo "{\"name\": \"dep\"$FIELDS}" >node_modules/dep/package.json' \
		'touch node_modules/.cache/record ~/.npm/_cacache/content-v2/a/b/c/d' 'echo installed'
}

# second_job OPTION...: runs two jobs, and leaves the second one's output.
second_job() {
	rm -rf "$CACHEPIPE_STORE"
	next_job
	auto run "$@"
	next_job
	run -0 auto run "$@"
}

@test "an install is skipped in a branch's first job, whatever its token, and nothing else is restored" {
	use_fake_npm
	put .npmrc //registry.example/:_authToken=made-up-first-token
	auto run --skip-on-hit -- npm ci
	next_job
	put .npmrc //registry.example/:_authToken=made-up-second-token
	CI_COMMIT_BRANCH=topic run -0 auto run --skip-on-hit -- npm ci
	equal "$(reported restore)" 'npm-downloads=skipped npm-modules=hit'
	lacks "$output" installed
	equal "$(ls -A node_modules)" dep

	next_job
	run -0 auto run --skip-on-hit -- npm ci --omit=dev
	contains "$output" installed
	put .npmrc omit=dev
	run -0 auto run --skip-on-hit -- npm ci
	contains "$output" installed
}

@test "only the tool's own install is skipped, and a tree is not restored to be deleted" {
	use_fake_npm
	for command in 'npm ci --prefix elsewhere' 'npm install more' 'npm test' 'env npm ci'; do
		# shellcheck disable=SC2086
		second_job --reuse-outputs --skip-on-hit -- $command
		contains "$output" installed
	done
	second_job --reuse-outputs -- npm ci
	equal "$(reported restore)" npm-downloads=hit
}

@test "an install with scripts or local packages is skipped only with --reuse-outputs" {
	use_fake_npm
	export FIELDS=', "scripts": {"postinstall": "fetch a browser"}'
	second_job --skip-on-hit -- npm ci
	contains "$output" "the install cannot be skipped, since dep has a script 'postinstall'"
	auto run --skip-on-hit --reuse-outputs -- npm ci
	next_job
	run -0 auto run --skip-on-hit -- npm ci
	contains "$output" $'\ninstalled'
	next_job
	run -0 auto run --skip-on-hit --reuse-outputs -- npm ci
	contains "$output" 'Not running npm'
	second_job --skip-on-hit -- npm ci --ignore-scripts
	contains "$output" 'Not running npm'

	FIELDS=
	for fields in '"scripts": {"prepare": "generate"}' '"dependencies": {"lib": "file:lib"}'; do
		put package.json "{$fields}"
		commit_all
		second_job --skip-on-hit -- npm ci
		contains "$output" 'the install cannot be skipped'
		contains "$output" $'\ninstalled'
	done
}

@test "an install is not skipped if its lock file copies a package, or its tree hides a script or leads outside" {
	use_fake_npm
	echo 'eval "$ALSO"' >>"$SCRATCH/tools/npm"
	put node_modules/.store/dep-1/package/package.json '{"name": "stored", "scripts": {"install": "fetch"}}'
	mv node_modules/.store ~/store
	ALSO='cp -r ~/store node_modules/.store' second_job --skip-on-hit -- npm ci
	contains "$output" "since stored has a script 'install'"
	ALSO='ln -s ~/store node_modules/linked' second_job --skip-on-hit --reuse-outputs -- npm ci
	contains "$output" 'outside the checkout'

	git mv package-lock.json pnpm-lock.yaml
	put pnpm-lock.yaml 'packages:' "  '@own/lib@file:lib':"
	tool pnpm 'echo ~/store'
	run -0 cachepipe plan --skip-on-hit -- pnpm install
	contains "$output" 'since @own/lib is a local package'
}

@test "a tree that was there before its install is saved only if the install deletes it first" {
	use_fake_npm
	put node_modules/.generated/client.js ''
	run -0 auto run --skip-on-hit -- npm install
	contains "$output" 'it may hold more than the install made'
	run -0 auto run --skip-on-hit -- npm ci
	contains "$output" 'Saved npm-modules'
}

@test "uv's install is not skipped over an environment with another interpreter or settings" {
	rm .cachepipe.yml
	put uv.lock ''
	tool uv 'echo ~/python'
	put ~/python ''
	put .venv/pyvenv.cfg 'seed = false'
	mkdir .venv/bin
	ln -s ~/python .venv/bin/python
	run -0 cachepipe plan --skip-on-hit -- uv sync
	lacks "$output" 'cannot be skipped'
	for change in 'ln -sf /bin/sh .venv/bin/python' 'ln -sf ~/python .venv/bin/python; echo "seed = true" >.venv/pyvenv.cfg'; do
		sh -c "$change"
		run -0 cachepipe plan --skip-on-hit -- uv sync
		contains "$output" '.venv has an interpreter or settings of its own'
	done
}

@test "an install that rewrites its lock file is not skipped" {
	use_fake_npm
	echo 'echo more >>package-lock.json; touch node_modules' >>"$SCRATCH/tools/npm"
	second_job --skip-on-hit -- npm install
	contains "$output" 'since it changes package-lock.json'
}

@test "--ccache chooses careful settings, overrides none of the user's, and warns without ccache" {
	need ccache cc
	rm .cachepipe.yml
	put Makefile ''
	run -0 cachepipe env --ccache
	contains "$output" "export CCACHE_COMPILERCHECK='content'"$'\n'"export CCACHE_NODIRECT='true'"$'\n'"export CCACHE_COMMENTS='true'"
	put ~/.config/ccache/ccache.conf 'compiler_check = mtime'
	CCACHE_DIRECT=true CMAKE_C_COMPILER_LAUNCHER=mine run -0 cachepipe env --ccache
	equal "$(cut -d = -f 1 <<<"$output" | xargs)" 'export CCACHE_COMMENTS export CMAKE_CXX_COMPILER_LAUNCHER export PATH'

	tool ccache 'exit 127'
	run -0 auto run --ccache -- sh -c 'echo "ran ${CMAKE_C_COMPILER_LAUNCHER:-plainly}"'
	contains "$output" 'warning: --ccache does nothing: '
	contains "$output" 'ran plainly'
}

# saved NAME: the files of that cache, by their last two parts.
saved() {
	key=$(cachepipe ls --json "$1" | jq -r '.[0].key')
	cachepipe export -q "$key" - | tar --zstd -t | grep -v '/$' | grep -o '[^/]*/[^/]*$' | sort | xargs
}

@test "downloads leave out what can change under its name, or was built by the job" {
	rm .cachepipe.yml
	put requirements.txt ''
	put ~/.cache/pip/http-v2/a/a/a/a/a/page 'Content-Type text/html'
	put ~/.cache/pip/http-v2/a/a/a/a/a/page.body '<a>'
	put ~/.cache/pip/http-v2/a/a/a/a/a/wheel 'Content-Type application/zip'
	put ~/.cache/pip/wheels/built.whl ''
	put pom.xml ''
	put ~/.m2/repository/dep/1.0/_remote.repositories 'dep-1.0.jar>central='
	put ~/.m2/repository/own/2.0/_remote.repositories 'own-2.0.jar>='
	put ~/.m2/repository/dep/maven-metadata-central.xml ''
	put ~/.m2/repository/dep/3.0-SNAPSHOT/dep.jar ''
	put web/pnpm-lock.yaml resolution:
	tool pnpm 'echo ~/store'
	put ~/store/index/ab/plain.json '{"files":{}}'
	put ~/store/index/ab/built.json '{"files":{},"sideEffects":{"linux":{}}}'
	put api/poetry.lock ''
	tool poetry 'echo ~/poetry'
	put ~/poetry/artifacts/a/b/c/d/downloaded.whl ''
	put ~/poetry/artifacts/a/b/c/e/source.tar.gz ''
	put ~/poetry/artifacts/a/b/c/e/built.whl ''
	put .gitlab-ci.yml 'script: [cd web, cd api]'
	auto save
	equal "$(saved pip)" a/wheel
	equal "$(saved maven)" 1.0/_remote.repositories
	equal "$(saved pnpm)" ab/plain.json
	equal "$(saved poetry)" 'd/downloaded.whl e/source.tar.gz'
}

@test "pnpm's database is saved with its store, unless it notes what install scripts did" {
	rm .cachepipe.yml
	put pnpm-lock.yaml resolution:
	tool pnpm 'echo ~/store'
	put ~/store/files/ab/content ''
	put ~/store/index.db sideEffects.js $'\253sideEffects'
	run -0 auto save
	contains "$output" 'from running install scripts'
	put ~/store/index.db sideEffects.js
	auto run -- sh -c 'test "$pnpm_config_side_effects_cache" = false'
	equal "$(saved pnpm)" 'ab/content store/index.db'
}

@test "ccache's direct mode is not carried for Meson, which uses ccache unasked" {
	need ccache
	rm .cachepipe.yml
	put meson.build ''
	put ~/.cache/ccache/a/b/result $'\xcc\xac\1result'
	put ~/.cache/ccache/a/b/direct $'\xcc\xac\1\1manifest'
	auto run -- sh -c 'test "$CCACHE_NODIRECT $CCACHE_COMMENTS" = "true true"'
	equal "$(saved ccache)" b/result
}

@test "the checkout's cgo packages are left out once it has a header that the key lacks" {
	rm .cachepipe.yml
	put go.mod ''
	put own.go 'import "C"'
	put tracked.h ''
	commit_all
	tool go 'echo ~/go'
	put ~/go/aa/own-d own.cgo2.c
	put ~/go/aa/other-d other.cgo2.c
	auto run -- true
	equal "$(saved go-build)" 'aa/other-d aa/own-d'
	for header in deps/fetched.h tracked.h; do
		rm -r "$CACHEPIPE_STORE"
		next_job
		auto run -- sh -c "mkdir deps; echo new >$header"
		equal "$(saved go-build)" aa/other-d
	done

	next_job
	rm -r "$CACHEPIPE_STORE"
	mkdir binding
	git mv go.mod own.go binding
	auto run -C binding --state-dir "$SCRATCH/new-state" -- true
	equal "$(saved go-build)" aa/other-d
}

# unit PROFILE NAME DIGIT SOURCE: what Cargo leaves of a crate that it has compiled.
unit() {
	local name=$2-${3}000000000000000

	put "target/$1/.fingerprint/$name/lib" ''
	put "target/$1/deps/lib$name.rlib" ''
	put "target/$1/deps/$name.d" "$PWD/target/$1/deps/$name.d: $4"
}

@test "Cargo's dependencies are only the published crates that the lock file names" {
	rm .cachepipe.yml
	tool cargo 'echo cargo'
	tool rustc 'echo rustc'
	put Cargo.lock 'name = "a-b"' 'version = "1.0.0-rc"' 'source = "registry"' 'source = "git+file:///c#abcdef0123"'
	unit debug a-b 1 ~/.cargo/registry/src/index/a-b-1.0.0-rc/src/lib.rs
	unit debug a-b 2 ~/.cargo/registry/src/index/a-b-0.9.0/src/lib.rs
	unit triple/release c 3 ~/.cargo/git/checkouts/c-1/abcdef0/src/lib.rs
	unit debug own 4 src/lib.rs
	unit debug vendored 5 "$PWD/vendor/vendored/src/lib.rs"
	put target/debug/build/a-b-6000000000000000/output 'cargo:rustc-link-search=/usr/lib' \
		"cargo:rustc-link-search=native=$PWD/target/debug/build/a-b-6000000000000000/out"
	put target/debug/build/a-b-8000000000000000/output "cargo:rustc-link-search=native=$HOME/.cache/fetched"
	put target/debug/build/a-b-9000000000000000/output "cargo::rustc-link-search=$PWD/target/debug/beside"
	put target/debug/build/own-7000000000000000/output ''
	put target/debug/program ''
	put target/doc/own/index.html ''
	auto save --only cargo-dependencies
	equal "$(saved cargo | sed 's/000000000000000//g')" \
		'a-b-1/lib a-b-6/output c-3/lib deps/a-b-1.d deps/c-3.d deps/liba-b-1.rlib deps/libc-3.rlib'
}

# new_unit NAME DIGIT SOURCE: the same in the layout of newer versions.
new_unit() {
	local hash=${2}000000000000000

	put "target/debug/build/$1/$hash/fingerprint/lib$2" ''
	put "target/debug/build/$1/$hash/out/crate$2.d" "output: $3"
}

@test "Cargo's newer layout is sifted too, and each of a package's units is an entry" {
	rm .cachepipe.yml
	tool cargo 'echo cargo'
	tool rustc 'echo rustc'
	put Cargo.lock 'name = "a-sys"' 'version = "1.0.0"' 'source = "registry"'
	new_unit a-sys 1 ~/.cargo/registry/src/index/a-sys-1.0.0/src/lib.rs
	new_unit a-sys 2 ~/.cargo/registry/src/index/a-sys-0.9.0/src/lib.rs
	new_unit own 3 src/lib.rs
	for run in a-sys/4 own/5; do
		put "target/debug/build/${run}000000000000000/fingerprint/run${run#*/}" ''
		put "target/debug/build/${run}000000000000000/run/stdout" ''
	done
	auto save --only cargo-dependencies
	equal "$(saved cargo)" 'fingerprint/lib1 fingerprint/run4 out/crate1.d run/stdout'
	rm -r target/debug/build/a-sys/1*
	auto restore --only cargo-dependencies
	[[ -e target/debug/build/a-sys/1000000000000000/fingerprint/lib1 ]]
}
