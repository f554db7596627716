# --auto with the caches of a .cachepipe.yml: several at once, their keys, and what they leave alone.
# shellcheck disable=SC2016 # Other shells expand what is quoted.
load ../lib/harness
load ../lib/repository

setup() {
	harness_setup
	use_directory
	start_repository
	put .gitignore /deps /out
	put lock 1
	put .cachepipe.yml 'caches:' \
		'  - {name: deps, paths: [deps], files: [lock]}' \
		'  - {name: my-out, paths: [out], files: [lock], kind: outputs, env: [FLAVOUR], clean: true}'
	commit_all
}

auto() {
	cachepipe "$1" --auto --json="$SCRATCH/report" "${@:2}"
}

# Saves both caches with this text in them, and leaves a clean checkout.
save_as() {
	put deps/file "$1"
	put out/file "$1"
	auto save -q "${@:2}"
	equal "$(reported save)" "${expected:-deps=saved my-out=saved}"
	rm -r deps out
}

# Prints what a restore gives the outputs, and leaves a clean checkout.
restored() {
	auto restore -q "$@"
	cat out/file 2>/dev/null || echo nothing
	rm -rf deps out
}

@test "run restores and saves every cache, with a report, a stall line and a variable for each" {
	build=(sh -c '[ -d deps ] || { mkdir deps; echo 1 >deps/file; }; [ -d out ] || { mkdir out; echo 2 >out/file; }
		echo "seen $CACHEPIPE_RESULT $CACHEPIPE_RESULT_DEPS $CACHEPIPE_RESULT_MY_OUT"')
	run -0 auto run -- "${build[@]}"
	contains "$output" 'seen miss miss miss'
	equal "$(reported restore) $(reported save)" 'deps=miss my-out=miss deps=saved my-out=saved'
	equal "$(grep -c '^Packed and uploaded .* blocked on' <<<"$output")" 2

	rm -r deps out
	run -0 auto run -- "${build[@]}"
	contains "$output" 'seen hit hit hit'
	equal "$(reported restore) $(reported save)" 'deps=hit my-out=hit deps=exists my-out=exists'
	equal "$(grep -c '^Downloaded and unpacked .* blocked on' <<<"$output")" 2

	commit_all
	rm -r out
	run -0 auto run -- "${build[@]}"
	contains "$output" 'seen fallback hit fallback'
	grep -E '^  my-out +fallback, not saved +[0-9.]+ KiB +0 B +[0-9.]+s$' <<<"$output"
	lacks "$output" "$(planned .caches[0].key)"
	run -0 auto run -v -- "${build[@]}"
	contains "$output" "$(planned .caches[0].key)"
}

@test "cache-hit and --skip-on-hit need outputs that were really restored" {
	expected=deps=saved save_as one --only deps
	auto restore --outputs "$SCRATCH/outputs"
	equal "$(grep cache-hit "$SCRATCH/outputs" | xargs)" 'cache-hit=false deps-cache-hit=true my-out-cache-hit='
	grep -Fx "deps-cache-matched-key=$(planned '.caches[0].key')" "$SCRATCH/outputs"
	run -3 auto restore --fail-on-miss

	run -1 auto run --only deps --skip-on-hit -- false

	build=(sh -c 'mkdir -p out; echo ran >>out/file')
	auto run --skip-on-hit -- "${build[@]}"
	rm -r out
	auto run --skip-on-hit --outputs "$SCRATCH/second" -- "${build[@]}"
	grep -x cache-hit=true "$SCRATCH/second"
	equal "$(cat out/file)" ran

	# These outputs are there already, and those of an edited checkout are not the commit's.
	auto run --skip-on-hit -- "${build[@]}"
	equal "$(xargs <out/file)" 'ran ran'
	rm -r out
	put source edited
	auto run --skip-on-hit -- "${build[@]}"
	equal "$(xargs <out/file)" 'ran ran'
}

@test "caches move at once, and in turn where the memory feeds only one" {
	use_nginx
	save_as one
	use_relay
	relay_rule path=deps method=GET hold=first
	background cachepipe restore --auto
	eventually test -e out/file
	[[ ! -e deps ]]
	relay_release first
	wait $!
	equal "$(cat deps/file)" one

	rm -r deps out
	relay_rule method=GET delay=0.1
	auto restore --memory 16M --trace "$SCRATCH/trace"
	jq -es 'map(select(.cache)) | group_by(.cache) | (.[0] | map(.end) | max) <= (.[1] | map(.start) | min)' "$SCRATCH/trace"
	equal "$(cat deps/file out/file | xargs)" 'one one'
}

@test "the search goes by lock files first, this branch before its base, and never to another" {
	git checkout -q -b other
	save_as other
	git checkout -q -b topic main
	equal "$(restored)" nothing

	git checkout -q main
	put lock 2
	commit_all
	save_as 'base, other lock'
	git checkout -q topic
	equal "$(restored)" 'base, other lock'

	put lock 3
	commit_all
	save_as 'branch, other lock'
	put lock 1
	commit_all
	equal "$(restored)" 'branch, other lock'

	git checkout -q main
	put lock 1
	commit_all
	save_as 'base, this lock'
	git checkout -q topic
	equal "$(restored)" 'base, this lock'

	save_as 'branch, this lock'
	commit_all
	equal "$(restored)" 'branch, this lock'
	git checkout -q main
	commit_all
	equal "$(restored)" 'base, this lock'
}

@test "a pull request from a branch called main saves nothing that main restores" {
	export GITLAB_CI=true CI_DEFAULT_BRANCH=main CI_COMMIT_REF_NAME=main
	CI_MERGE_REQUEST_IID=7 CI_MERGE_REQUEST_TARGET_BRANCH_NAME=main save_as request
	equal "$(restored)" nothing
	equal "$(CI_MERGE_REQUEST_IID=7 restored)" request
	equal "$(CI_MERGE_REQUEST_IID=71 restored)" nothing
}

@test "no search crosses variants, which default to the job's name and leave downloads shared" {
	export GITLAB_CI=true CI_COMMIT_REF_NAME=main
	CI_JOB_NAME=debug save_as debug
	equal "$(CI_JOB_NAME=debug-fast restored)" nothing
	equal "$(reported restore)" 'deps=hit my-out=miss'
	equal "$(CI_JOB_NAME=other restored --variant debug)" debug
	equal "$(CACHEPIPE_VARIANT=debug restored)" debug
}

@test "a miss names the file, tool or variable that differs from the nearest" {
	run -0 auto restore
	contains "$output" 'no cache called deps has been saved yet'
	save_as one
	run -0 auto restore --only my-out --variant arm
	contains "$output" 'the nearest cache differs in the variant'
	FLAVOUR=secret run -0 auto restore --only my-out
	contains "$output" 'the nearest cache differs in $FLAVOUR (only here)'
	lacks "$output" secret
	put lock 2
	commit_all
	run -0 auto restore --only my-out
	put deps/file 1
	contains "$output" 'it differs in lock, the commit'

	put .cachepipe.yml 'caches: [{name: deps, paths: [deps], files: [lock], tools: [cat version]}]'
	put version 'tool 1.0'
	auto save
	put version 'tool 2.0'
	run -0 auto restore
	contains "$output" 'differs in cat version (tool 1.0 there, tool 2.0 here)'
}

@test "the longest names, variants and branches find their fallbacks and their nearest, on GitHub too" {
	long=$(printf 'x%.0s' {1..64})
	put .cachepipe.yml "caches: [{name: $long, paths: [out]}]"
	git checkout -q -b "$long$long"
	for store in use_directory use_github; do
		$store
		commit_all
		expected=$long=saved save_as $store --variant "$long"
		commit_all
		equal "$(restored --variant "$long")" $store
		run -0 auto restore --variant other
		contains "$output" 'differs in the variant'
	done
}

@test "a branch that changed nothing of what main's store gave it saves nothing to its own" {
	save_as one
	git checkout -q -b topic
	export CACHEPIPE_FALLBACK_STORE=$CACHEPIPE_STORE CACHEPIPE_STORE=$SCRATCH/branches
	auto restore
	auto save
	equal "$(reported save) $(cachepipe ls)" 'deps=exists my-out=exists '
	put out/more more
	auto save
	equal "$(reported save)" 'deps=exists my-out=saved'
}

@test "a job that missed its key and then finds it saved suggests --variant" {
	rival='mkdir -p out; echo rival >out/file; cachepipe save -q --only my-out --state-dir "$TMPDIR"; echo mine >out/file'
	auto restore --only my-out
	sh -c "$rival"
	run -0 auto save --only my-out
	contains "$output" 'give each its own --variant'

	auto restore --only my-out
	run -0 auto save --only my-out
	equal "$(reported save)" my-out=exists
	lacks "$output" --variant
}

@test "a job that changed nothing saves nothing, unless --skip-on-hit needs the key" {
	save_as one
	before=$(find "$CACHEPIPE_STORE" -name '*.tar.zst' | sort)
	git checkout -q -b topic
	auto run --only deps -- true
	equal "$(reported restore)" deps=fallback
	rm -r deps
	auto restore
	equal "$(reported restore)" 'deps=fallback my-out=fallback'
	auto save
	equal "$(find "$CACHEPIPE_STORE" -name '*.tar.zst' | sort)" "$before"

	build=(sh -c '[ -d out ] || { mkdir out; touch out/file; }; echo ran')
	git checkout -q main
	rm -r out
	auto run --only my-out -- "${build[@]}"
	git checkout -q topic
	for printed in ran ''; do
		rm -r out
		run -0 auto run -q --only my-out --skip-on-hit -- "${build[@]}"
		equal "$output" "$printed"
	done
}

@test "files that git tracks are never saved, replaced or removed" {
	put out/kept first
	put 'out/odd [name] ' first
	put deps a-file
	git add -f out deps
	commit_all
	put out/built built
	run -0 auto save
	contains "$output" 'Leaving out deps: git tracks its paths'
	equal "$(jq .files "$SCRATCH/report")" 1

	put out/kept second
	put 'out/odd [name] ' second
	commit_all
	rm out/built
	auto restore
	equal "$(reported restore)" my-out=fallback
	equal "$(git status --porcelain)" ''
	equal "$(cat out/built)" built
}

@test "a file that git has begun to track is not replaced from an older cache" {
	save_as old
	put out/file tracked
	git add -f out
	commit_all
	auto restore
	equal "$(cat out/file)" tracked
}

@test "globs and the whole checkout spare what git tracks too" {
	put .cachepipe.yml 'caches: [{name: objects, paths: ["**/*.o"]}]'
	put "$SCRATCH/all.yml" 'caches: [{name: all, paths: [.]}]'
	put vendor/blob.o first
	commit_all
	put src/main.o built
	for config in .cachepipe.yml "$SCRATCH/all.yml"; do
		auto save --config "$config"
		equal "$(jq .files "$SCRATCH/report")" 1
		rm src/main.o
		put vendor/blob.o "$config"
		auto restore --config "$config"
		equal "$(cat src/main.o vendor/blob.o | xargs)" "built $config"
	done
}

@test "where git cannot say what it tracks, nothing in the checkout is restored over" {
	save_as one
	put out/file mine
	put "$SCRATCH/broken/git" '#!/bin/sh' 'exit 128'
	chmod +x "$SCRATCH/broken/git"
	PATH=$SCRATCH/broken:$PATH run -0 auto restore
	contains "$output" 'out may hold files that git tracks'
	equal "$(cat out/file)" mine
}

@test "an install is restored only for its own lock files, and replaces a tree only in place of its install" {
	put .cachepipe.yml 'caches: [{name: deps, kind: installed, paths: [deps], files: [lock]}]'
	install=(sh -c 'mkdir -p deps; cp lock deps/package')
	auto run -- "${install[@]}"
	put deps/leftover 0
	auto run -- "${install[@]}"
	equal "$(reported restore) $(cat deps/leftover)" 'deps=miss 0'
	auto run --skip-on-hit -- "${install[@]}"
	equal "$(ls deps)" package

	sleep 0.02
	put lock 2
	run -0 auto run -- true
	equal "$(reported restore) $(reported save)" 'deps=miss deps=skipped'
	contains "$output" 'nothing was installed since lock changed'
	auto run -- sh -c 'echo 2 >deps/package'
	equal "$(reported save)" deps=saved
}

@test "a cache whose tool fails is a warning, and the others go on" {
	save_as one
	echo '  - {name: broken, paths: [x], tools: [no-such-tool --version]}' >>.cachepipe.yml
	run -0 auto run --only deps --only broken --skip-on-hit -- cat deps/file
	contains "$output" 'warning: broken: '
	equal "$(reported restore) $(reported save)" \
		'deps=hit broken=error deps=exists broken=skipped'
	run -1 auto restore --no-soft-fail
	CACHEPIPE_SOFT_FAIL=false run -1 auto restore
}

@test "a tool's output is in the key, and the tool sees no signing key and no shell" {
	put .cachepipe.yml 'caches: [{name: a, paths: [out], tools: [cat version, "echo ; *"]}]'
	run -2 cachepipe plan
	put .cachepipe.yml 'caches: [{name: a, paths: [out], tools: [cat version, "echo *", sh -c "env >seen"]}]'
	put version 1
	first=$(planned .caches[0].key)
	contains "$(planned .caches[0].tools)" 'cat version: 1 echo *: *'
	put version 2
	[[ $(planned .caches[0].key) != "$first" ]]

	CACHEPIPE_SIGN_KEY=$(openssl genpkey -algorithm ed25519) auto restore
	contains "$(cat seen)" CACHEPIPE_STORE=
	lacks "$(cat seen)" PRIVATE
}

@test "--auto saves incrementally and marks what it uses, unless it is told otherwise" {
	save_as one --no-incremental
	[[ ! -e $CACHEPIPE_STORE/@packs ]]
	CACHEPIPE_MARK_USED=false restored
	[[ ! -e $CACHEPIPE_STORE/@used ]]
	restored
	equal "$(find "$CACHEPIPE_STORE/@used" -type f | wc -l)" 2

	commit_all
	random_file out/large 3M
	auto save
	[[ -n $(ls "$CACHEPIPE_STORE/@packs") ]]
}

@test "--auto prefers the key in a fallback store to a fallback in its own" {
	save_as older
	commit_all
	CACHEPIPE_STORE=$SCRATCH/shared save_as exact
	export CACHEPIPE_FALLBACK_STORE=$SCRATCH/shared
	equal "$(restored)" exact
	equal "$(restored --no-exact-first)" older
}

@test "outside a checkout, outputs are saved again whenever they change" {
	rm -rf .git
	for text in one two; do
		auto restore --only my-out
		put out/file "$text"
		auto save --only my-out
		rm -r out
		equal "$(restored --only my-out)" "$text"
	done
}

@test "--auto refuses a KEY and what belongs in the file, and works in -C" {
	for extra in key '--fallback x' '--exclude x' '--sources .' '--paths-from lock'; do
		# shellcheck disable=SC2086
		run -2 cachepipe restore --auto $extra
		contains "$output" '--auto takes no'
	done
	run -2 cachepipe run --auto
	run -2 cachepipe restore --only my-outt
	contains "$output" "did you mean 'my-out'?"

	save_as one
	cd /
	auto restore -C "$SCRATCH/work"
	equal "$(cat "$SCRATCH/work/out/file")" one
}

@test "with nothing to cache, run warns and runs its command" {
	rm .cachepipe.yml
	run -7 cachepipe run --auto --skip-on-hit -- sh -c 'exit 7'
	contains "$output" 'found nothing to cache'
	run -3 cachepipe restore --auto --fail-on-miss
}

@test "after a hit in a fallback store, a plain save uploads nothing that is unchanged" {
	put .cachepipe.yml 'caches: [{name: deps, paths: [deps], files: [lock]}]'
	put deps/file 1
	auto save -q --no-incremental
	rm -r deps
	export CACHEPIPE_FALLBACK_STORE=$CACHEPIPE_STORE CACHEPIPE_STORE=$SCRATCH/own
	auto restore -q --no-incremental
	auto save -q --no-incremental
	equal "$(reported save)" deps=exists
	[[ ! -e $CACHEPIPE_STORE ]]
}
