# plan, the presets' detection, and how .cachepipe.yml is read. Scripts stand in for the tools here; recipes.bats
# runs the real ones.
# shellcheck disable=SC2016 # cachepipe expands what is quoted.
load ../lib/harness
load ../lib/repository

setup() {
	harness_setup
	use_directory
	start_repository
	put "$SCRATCH/tools/any" '#!/bin/sh' 'echo "$HOME/${0##*/}-$1-$2"'
	chmod +x "$SCRATCH/tools/any"
	for tool in npm node pnpm yarn cargo rustc go uv poetry python3 java ccache cmake cc c++ clang ninja; do
		ln -s any "$SCRATCH/tools/$tool"
	done
	PATH=$SCRATCH/tools:$(tr : '\n' <<<"$PATH" | grep -v ccache | paste -sd:)
}

monorepo() {
	put web/package-lock.json '{"integrity": 1}'
	put web/package.json '{}'
	put web/packages/ui/package.json '{}'
	put web/docs/pnpm-lock.yaml 'resolution:'
	put web/docs/package.json '{}'
	put backend/Cargo.lock 'source = "registry"'
	put backend/Cargo.toml ''
	put backend/member/Cargo.toml ''
	put tools/a/go.mod ''
	put tools/a/go.sum ''
	put tools/b/go.mod ''
	put tools/b/go.sum ''
	put tools/b/testdata/Cargo.lock ''
	put native/CMakeLists.txt ''
	put native/lib/CMakeLists.txt ''
	put jvm/pom.xml ''
	commit_all
}

# refused LINE-AND-MESSAGE LINE...
refused() {
	put .cachepipe.yml "${@:2}"
	run -2 cachepipe run --auto --soft-fail -- touch ran
	contains "$output" ".cachepipe.yml:$1"
	[[ ! -e ran ]]
}

@test "a monorepo gets outputs for each project, and downloads once for each tool" {
	monorepo
	equal "$(planned '.caches[] | select(.left_out == null) | .name')" 'npm-downloads npm-web-modules pnpm-store'\
' pnpm-web-docs-modules cargo-downloads cargo-backend-target go-modules go-build maven cmake-native'
	equal "$(planned .caches[].paths --only npm-web-modules)" 'web/node_modules web/packages/ui/node_modules'
	equal "$(planned '.caches[] | .files' --only go-modules)" 'tools/a/go.mod tools/a/go.sum tools/b/go.mod tools/b/go.sum'
	equal "$(planned '.caches[] | .paths, .sources' --only cargo-backend-target)" 'backend/target .'
	equal "$(planned '.caches[] | .paths, .sources' --only cargo-target -C backend)" 'target ..'
	[[ ! -e $CACHEPIPE_STORE ]]
}

@test "plan says what was found, the key and the order of the search" {
	put Cargo.lock ''
	commit_all
	git checkout -q -b topic
	run -0 cachepipe plan
	contains "$output" 'found Cargo.lock, by the preset cargo'
	contains "$output" "key       $(planned .caches[0].key)"
	contains "$output" "$(git rev-parse HEAD)"
	equal "$(sed -n 's/^  \(then\)\? *[0-9]\. //p' <<<"$output" | grep -v master | tr '\n' ';')" \
		'topic, with these lock files;main, with these lock files;topic, with any lock files;main, with any lock files;'
}

@test "plan --yaml writes a file that gives the same plan" {
	monorepo
	facts='.caches[] | del(.why) | tojson'
	detected=$(planned "$facts")
	cachepipe plan --yaml >.cachepipe.yml
	lacks "$(cat .cachepipe.yml)" preset
	equal "$(planned .config)" .cachepipe.yml
	equal "$(planned "$facts")" "$detected"
}

@test "presets honour their tools' variables, and hold no credentials" {
	put Cargo.lock 'source = "registry"'
	put requirements.txt ''
	put pom.xml ''
	put build.gradle ''
	export CARGO_HOME=/c CARGO_TARGET_DIR=/t PIP_CACHE_DIR=/p GRADLE_USER_HOME=/g MAVEN_USER_HOME=/m
	export MAVEN_OPTS='-Xmx1g -Dmaven.repo.local=.m2/repository -Dx=y'
	equal "$(planned .caches[].paths)" \
		'/c/registry/index /c/registry/cache /c/git/db /t /p .m2/repository /m/wrapper/dists /g/caches/modules-2 /g/wrapper/dists'
}

@test "what a build writes into a cache changes no key" {
	monorepo
	before=$(planned .caches[].key)
	put native/build/generated.cmake ''
	put backend/target/package/x/Cargo.toml ''
	put web/node_modules/x/package.json '{}'
	equal "$(planned .caches[].key)" "$before"
}

@test "another place for the checkout changes the keys of outputs alone" {
	monorepo
	git clone -q . ../elsewhere
	for cache in npm cargo-downloads; do
		equal "$(planned .caches[].key --only $cache -C ../elsewhere)" "$(planned .caches[].key --only $cache)"
	done
	for cache in cmake cargo-backend-target go-build pnpm-web-docs-modules; do
		[[ $(planned .caches[].key --only $cache -C ../elsewhere) != "$(planned .caches[].key --only $cache)" ]]
	done
}

@test "a cache whose tool is missing is left out, and the rest is then no overall hit" {
	put Cargo.lock ''
	put requirements.txt ''
	put ~/.cache/pip/wheel ''
	export RUSTC=no-such-rustc
	run -0 cachepipe save --auto
	contains "$output" 'Leaving out cargo-target: '
	cachepipe restore --auto --outputs ../outputs
	equal "$(grep cache-hit ../outputs | xargs)" 'cache-hit=false pip-cache-hit=true'
	run -1 cachepipe run --auto --skip-on-hit -- false
}

@test "make is detected only where it tracks headers and builds into an ignored directory" {
	put Makefile 'all:'
	put .gitignore /obj '*.bin'
	run -0 cachepipe plan
	contains "$output" 'say where make builds'
	put Makefile 'CFLAGS += -MMD'
	equal "$(planned '.caches[] | .name, .paths')" 'make obj'

	put program.bin ''
	run -0 cachepipe restore --auto
	contains "$output" 'Leaving out make: program.bin may be an output that no cache holds'
	put .gitignore ''
	refused "1: this preset needs 'paths'" 'caches: [{preset: make}]'
}

@test "an entry adds to its preset's key, and may replace its paths" {
	put backend/Cargo.lock ''
	put backend/schema.sql ''
	put .cachepipe.yml 'caches:' '  - preset: cargo' '    directory: backend/' '    name: api' \
		'    paths: ["${OUT:-../out}"]' '    files: [schema.sql]' '    fresh-every: never'
	equal "$(planned '.caches[] | .name, .paths, .files, .fresh_every')" \
		'api-target out backend/Cargo.lock backend/schema.sql null'
}

@test "a rule among the files starts at the cache's directory" {
	put web/a.lock ''
	put web/old/b.lock ''
	put web/new/old/c.lock ''
	put .cachepipe.yml 'caches: [{name: a, directory: web, paths: x, files: ["**/*.lock", "!./old"]}]'
	equal "$(planned .caches[].files)" 'web/a.lock web/new/old/c.lock'
}

@test "the manual's table names every preset" {
	put .cachepipe.yml 'caches: [{preset: nothing-like-it}]'
	run -2 cachepipe plan
	equal "$(sed -n '/^.Sh PRESETS/,/^.Sh/s/^\.It Cm //p' "$ROOT/man/cachepipe-config.5" | xargs)" \
		"$(tr -d ')' <<<"${output##*choose from: }")"
}

@test "a mistake in the file is exit 2, with its line and a suggestion" {
	refused "3: unknown key 'path' (did you mean 'paths'?)" caches: '  - name: a' '    path: x'
	refused "2: unknown preset 'crago' (did you mean 'cargo'?)" caches: '  - preset: crago'
	refused "1: unknown key 'cache' (did you mean 'caches'?)" cache: '  - preset: cargo'
	refused "1: unknown key 'store': this file names no store" 'store: s3://x' 'caches: []'
	refused "3: unknown key 'key': keys are made from" caches: '  - name: a' '    key: x'
	refused "2: this cache needs 'paths'" caches: '  - name: a'
	refused "3: 'preset' is given twice" caches: '  - preset: go' '    preset: npm'
	refused '2: found character that cannot start any token (indent with spaces' caches: $'\t- preset: go'
	refused '3: mapping values are not allowed in this context (the file has a no-break' caches: $'  - name:\xc2\xa0a' '    paths: x'
	refused '3: YAML takes !*.log for a tag' caches: '  - name: a' '    paths: [x, !*.log ]'
	refused "3: directory: there is no directory bakend" caches: '  - preset: cargo' '    directory: bakend'
	refused "4: files: 'lokc' matches no file" caches: '  - name: a' '    paths: x' '    files: lokc'
	refused "2: clean: 'maybe' is neither true nor false" caches: '  - {name: a, paths: x, clean: maybe}'
	refused "2: tools: '|' means nothing without a shell" caches: '  - {name: a, paths: x, tools: cc -v | head}'
	refused "3: the cache on line 2 is called 'a-b' already" caches: '  - {name: a-b, paths: x}' '  - {name: A_b, paths: y}'
	refused '3: the path x/y of b overlaps x of a' caches: '  - {name: a, paths: x}' '  - {name: b, paths: x/y}'
	refused '1: the file is empty' '# nothing'
	run -2 cachepipe save --config missing.yml
	contains "$output" 'cannot read missing.yml'
}

@test "the file reads the same however it was saved" {
	put lock 1
	put clean.yml caches: '  - name: docs' '    paths: [docs/.cache, "!*.log"]' '    files: [lock]'
	facts='.caches[] | del(.why) | tojson'
	wanted=$(planned "$facts" --config clean.yml)
	contains "$wanted" '"excludes":["*.log"]'
	{ printf '\xef\xbb\xbf' && sed 's/$/ \r/' clean.yml; } >windows.yml
	iconv -t UTF-16 clean.yml >wide.yml
	put block.yml --- caches: '- name: "docs"  # why' '  paths: |' '    docs/.cache' '' '    !*.log' '  files: lock' ...
	for file in windows.yml wide.yml block.yml; do
		equal "$(planned "$facts" --config $file)" "$wanted"
	done
}

@test "a file past a limit is refused quickly" {
	refused '1: more than 16 levels' "$(printf '[%.0s' {1..50000})"
	refused '1: more than 256 caches' "caches: [&a {name: a, paths: x}$(printf ', *a%.0s' {1..300})]"
	head -c 200K /dev/zero >.cachepipe.yml
	run -2 cachepipe plan
	contains "$output" 'larger than 128 KiB'
}
