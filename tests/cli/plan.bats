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
	put web/admin/pnpm-lock.yaml 'resolution:'
	put web/admin/package.json '{}'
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
	equal "$(planned '.caches[] | select(.left_out == null) | .name')" \
		'npm-downloads pnpm-store cargo-downloads cargo-backend-dependencies go-modules go-build maven'
	contains "$(planned '.caches[] | select(.name == "cmake-native") | .left_out')" --reuse-outputs
	equal "$(planned '.caches[] | select(.left_out == null) | .name' --reuse-outputs)" 'npm-downloads npm-web-modules pnpm-store'\
' pnpm-web-admin-modules cargo-downloads cargo-backend-target go-modules go-build maven cmake-native'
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
	export CACHEPIPE_REUSE_OUTPUTS=true
	run -0 cachepipe plan
	contains "$output" 'found Cargo.lock, by the preset cargo'
	contains "$output" "key       $(planned .caches[0].key)"
	contains "$output" "$(git rev-parse HEAD)"
	equal "$(sed -n 's/^  \(then\)\? *[0-9]\. //p' <<<"$output" | grep -v master | tr '\n' ';')" \
		'topic, with these lock files;main, with these lock files;topic, with any lock files;main, with any lock files;'
}

@test "plan --yaml writes a file that gives the same plan" {
	monorepo
	facts='.caches[] | select(.left_out == null) | del(.why) | tojson'
	for option in --no-reuse-outputs --reuse-outputs; do
		detected=$(planned "$facts" $option)
		cachepipe plan --yaml $option >.cachepipe.yml
		lacks "$(cat .cachepipe.yml)" preset
		equal "$(planned .config)" .cachepipe.yml
		equal "$(planned "$facts" $option)" "$detected"
		rm .cachepipe.yml
	done
}

@test "presets honour their tools' variables, and hold no credentials" {
	put Cargo.lock 'source = "registry"'
	put requirements.txt ''
	put pom.xml ''
	put build.gradle ''
	export CARGO_HOME=/c CARGO_TARGET_DIR=/t PIP_CACHE_DIR=/p GRADLE_USER_HOME=/g MAVEN_USER_HOME=/m
	export MAVEN_OPTS='-Xmx1g -Dmaven.repo.local=.m2/repository -Dx=y'
	equal "$(planned .caches[].paths)" \
		'/c/registry/index /c/registry/cache /c/git/db /t /p/http /p/http-v2 .m2/repository /m/wrapper/dists /g/caches/modules-2 /g/wrapper/dists'
}

@test "what a build writes into a cache changes no key" {
	monorepo
	export CACHEPIPE_REUSE_OUTPUTS=true
	before=$(planned .caches[].key)
	put native/build/generated.cmake ''
	put backend/target/package/x/Cargo.toml ''
	put web/node_modules/x/package.json '{}'
	equal "$(planned .caches[].key)" "$before"
}

@test "another place for the checkout changes the keys of outputs alone" {
	monorepo
	git clone -q . ../elsewhere
	export CACHEPIPE_REUSE_OUTPUTS=true
	for cache in npm cargo-downloads; do
		equal "$(planned .caches[].key --only $cache -C ../elsewhere)" "$(planned .caches[].key --only $cache)"
	done
	for cache in cmake cargo-backend-target go-build pnpm-web-admin-modules; do
		[[ $(planned .caches[].key --only $cache -C ../elsewhere) != "$(planned .caches[].key --only $cache)" ]]
	done
}

@test "a cache whose tool is missing is left out, and the rest is then no overall hit" {
	put Cargo.lock ''
	put requirements.txt ''
	put ~/.cache/pip/http/wheel ''
	export RUSTC=no-such-rustc CACHEPIPE_REUSE_OUTPUTS=true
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
	contains "$output" 'caching nothing, not even make: '
	run -0 cachepipe restore --only make
	contains "$output" 'Leaving out make: program.bin may be an output that no cache holds'
	put .gitignore ''
	refused "1: this preset needs 'paths'" 'caches: [{preset: make}]'
}

@test "an entry adds to its preset's key, and may replace its paths" {
	put backend/Cargo.lock ''
	put backend/schema.sql ''
	put .cachepipe.yml 'caches:' '  - preset: cargo' '    directory: backend/' '    name: api' \
		'    paths: ["${OUT:-../out}"]' '    files: [schema.sql]' '    fresh-every: never'
	equal "$(planned '.caches[] | .name, .paths, .files, .fresh_every' --reuse-outputs)" \
		'api-target out backend/Cargo.lock backend/schema.sql null'
}

@test "a rule among the files starts at the cache's directory" {
	put web/a.lock ''
	put web/old/b.lock ''
	put web/new/old/c.lock ''
	put .cachepipe.yml 'caches: [{name: a, directory: web, paths: x, files: ["**/*.lock", "!./old"]}]'
	equal "$(planned .caches[].files)" 'web/a.lock web/new/old/c.lock'
}

@test "variables are named in env as people write them elsewhere" {
	for form in '[FLAVOUR]' '[$FLAVOUR]' '["${FLAVOUR}"]' 'OTHER FLAVOUR' 'OTHER, FLAVOUR' 'FLAV*'; do
		put .cachepipe.yml 'caches:' '  - name: out' '    paths: [out]' "    env: $form"
		contains "$(FLAVOUR=one planned .caches[].tools)" '$FLAVOUR: (set)'
	done
}

@test "detect: true adds to the presets, and exclude gives a part of one to another cache" {
	put build.gradle ''
	put go.mod ''
	put .cachepipe.yml 'detect: true' caches: '  - {preset: gradle, exclude: [big-sdk]}' \
		'  - {name: sdk, kind: downloads, paths: [~/.gradle/caches/modules-2/files/big-sdk]}' \
		'  - {name: part, kind: results, paths: [~/go-env-GOCACHE/part]}'
	equal "$(planned '.caches[] | select(.left_out == null) | .name')" 'gradle-downloads sdk part go-build'
	put ~/.gradle/caches/modules-2/files/big-sdk/file sdk
	put ~/.gradle/caches/modules-2/files/small/file small
	put ~/go-env-GOCACHE/part/file part
	put ~/go-env-GOCACHE/ab/file go
	cachepipe save --auto --json=../report
	equal "$(jq -s -c 'map(.files)' ../report)" '[1,1,1,1]'
	rm -r ~/.gradle ~/go-env-GOCACHE
	cachepipe restore --auto
	equal "$(cat ~/.gradle/caches/modules-2/files/*/file ~/go-env-GOCACHE/*/file | xargs)" 'sdk small go part'
}

@test "Gradle's build cache is planned exactly when Gradle would use it" {
	put build.gradle ''
	for rest in =true ' = true' ': true' ' True' $'=true\r'; do
		put gradle.properties "org.gradle.caching$rest"
		equal "$(planned .caches[].name)" 'gradle-downloads gradle-build'
	done
	put gradle.properties '#org.gradle.caching=true' org.gradle.caching.debug=true
	equal "$(planned .caches[].name)" gradle-downloads
	equal "$(planned .caches[].name -- ./gradlew --build-cache build)" 'gradle-downloads gradle-build'
}

@test "a preset follows the directory that the command or the tool's configuration names" {
	put package-lock.json '"integrity"'
	put yarn.lock '# yarn lockfile v1'
	equal "$(planned .caches[0].paths --only npm -- sh -c 'eslint --cache src && npm ci --cache .npm')" .npm/_cacache/content-v2

	put Cargo.lock 'source = "registry"'
	rm "$SCRATCH/tools/cargo"
	put "$SCRATCH/tools/cargo" '#!/bin/sh' 'echo "{\"target_directory\": \"/t\", \"build_directory\": \"/b\"}"'
	chmod +x "$SCRATCH/tools/cargo"
	equal "$(planned .caches[].paths --only cargo-dependencies)" /b
	equal "$(planned .caches[].paths --only cargo-target)" '/t /b'
	equal "$(planned .caches[].paths --only cargo-target -- cargo build --target-dir=out)" out
}

@test "Cargo's dependencies are keyed by what build scripts read, and by no token" {
	put Cargo.lock 'source = "registry"'
	put .cargo/config.toml '[env]' 'SETTINGS = { value = "settings.h", relative = true }' '[registry]' 'token = "one"'
	put settings.h 1
	key() { planned .caches[].key --only cargo-dependencies; }
	first=$(key)
	sed -i s/one/two/ .cargo/config.toml
	equal "$(key)" "$first"
	[[ $(CFLAGS_x86_64=-O3 key) != "$first" ]]
	put "$SCRATCH/include/new.h" ''
	contains "$(CPATH=$SCRATCH/include planned .caches[].tools --only cargo-dependencies)" "the headers in $SCRATCH/include"
	put settings.h 2
	[[ $(key) != "$first" ]]

	lacks "$(planned .caches[].tools)" 'the processor'
	put .gitlab-ci.yml 'variables: {RUSTFLAGS: -Ctarget-cpu=native}'
	contains "$(planned .caches[].tools)" 'the processor'
}

@test "the manual's table names every preset" {
	put .cachepipe.yml 'caches: [{preset: nothing-like-it}]'
	run -2 cachepipe plan
	for section in DETECTION PRESETS; do
		equal "$(sed -n "/^.Sh $section/,/^.Sh/s/^\.It Cm \([^ ]*\).*/\1/p" "$ROOT/man/cachepipe-config.5" | xargs)" \
			"$(tr -d ')' <<<"${output##*choose from: }")"
	done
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
	refused "3: paths: 'a, b' is one item, with a comma in it" caches: '  - name: a' '    paths: a, b'
	refused "4: paths: these lines are joined into 'a b'" caches: '  - name: a' '    paths:' '      a' '      b'
	refused "2: env: 'A=b' is not the name of a variable (set-env" caches: '  - {name: a, paths: x, env: A=b}'
	refused "2: set-env: write each variable as 'NAME: value'" caches: '  - {name: a, paths: x, set-env: [A=b]}'
	refused "2: keep-unused: " caches: '  - {name: a, kind: results, paths: x, keep-unused: a while}'
	refused "2: 'entries' and 'keep-unused' need 'kind: downloads'" caches: '  - {name: a, paths: x, entries: x/*}'
	refused "3: 'detect' belongs at the top" caches: '  - preset: go' '    detect: true'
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
	put block.yml --- caches: '- name: "docs"  # why' '  paths: |' '    docs/.cache  # why' '' '    # Logs' '    !*.log' '  files: lock' ...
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
