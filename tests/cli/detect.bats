# Which of a repository's projects get caches, and which tools the pipeline's files give away. Scripts stand in
# for the tools.
# shellcheck disable=SC2016 # The variables are those of the pipelines.
load ../lib/harness
load ../lib/repository

setup() {
	harness_setup
	start_repository
	put "$SCRATCH/tools/any" '#!/bin/sh' 'echo "$HOME/${0##*/}-$1-$2"'
	chmod +x "$SCRATCH/tools/any"
	for tool in npm node pnpm cargo rustc go uv poetry python3 ccache cc cabal ghc; do
		ln -s any "$SCRATCH/tools/$tool"
	done
	PATH=$SCRATCH/tools:$(tr : '\n' <<<"$PATH" | grep -v ccache | paste -sd:)
}

npm_projects() {
	for directory; do
		put "$directory/package-lock.json" '{"integrity": 1}'
	done
}

workflow() {
	put .github/workflows/ci.yml "$@"
}

# The lock files of the npm projects that were found, without their own names.
found_npm() {
	planned '.caches[] | select(.name == "npm-downloads") | .files[] | sub("/?package-lock.json"; "")' "$@"
}

@test "samples, test data and documentation get no caches, however their directories are spelled" {
	npm_projects web examples/chat playground packages/create/template-vue src/Core.UnitTests contrib/editor \
		docs Samples/One __tests__/app benches unittests testprojects/a lib/testdata/app vendor/lib '{{project.name}}' latest docker contest
	equal "$(found_npm)" 'contest docker latest web'
	equal "$(planned '.caches[].name' -C examples/chat)" 'npm-downloads npm-modules'
}

@test "a Haskell project is not taken for its documentation's Python" {
	put tool.cabal ''
	put docs/requirements.txt sphinx
	equal "$(planned '[.caches[].name | sub("-.*"; "")] | unique')" cabal
	workflow 'run: python -m venv env && env/bin/installer -r docs/requirements.txt'
	equal "$(planned '.caches[] | select(.name == "pip") | .files')" docs/requirements.txt
}

@test "a sample counts where a job works in it" {
	npm_projects docs examples/{a,b,c}
	while IFS='|' read -r wanted step; do
		workflow 'steps:' "  - $step"
		equal "$step: $(found_npm)" "$step: $wanted"
	done <<'END'
docs|working-directory: docs
docs|working-directory: "${{ github.workspace }}/docs/"
docs|run: (cd docs && npm ci)
docs|run: npm --prefix=docs ci
docs|cache-dependency-path: ./docs/package-lock.json
examples/b|run: build examples/b
examples/a examples/b examples/c|run: for name in examples/*/; do build "$name"; done
examples/a examples/c|{ name: [a, c], run: "cd ./examples/${{ matrix.name }}" }
docs|{ place: [docs], working-directory: "${{ matrix.place }}" }
END
}

@test "a job's name, a filter, a comment or another path does not name a sample" {
	npm_projects . docs test examples/a
	workflow 'on: { push: { paths-ignore: ["docs/**", "examples/*", docs/, docs/index.md] } }' \
		'jobs:' '  docs:' '    name: Look in docs' '    # cd examples/a' '    run: cd "$place"; npm test # cd test'
	equal "$(planned '.caches[].name, .caches[0].files')" 'npm-downloads npm-modules package-lock.json'
}

@test "any CI's files name a sample, and so do the scripts that they call and the command" {
	npm_projects docs demo examples/a
	printf '\xef\xbb\xbfpages:\r\n  script:\r\n    - cd docs\r\n' >.gitlab-ci.yml
	put Jenkinsfile "dir('demo') { sh 'npm ci' }"
	equal "$(found_npm)" 'demo docs'
	rm .gitlab-ci.yml
	put Jenkinsfile "sh './ci/outer'"
	put ci/outer '#!/bin/sh' 'ci/outer --again' 'sh ci/inner.sh'
	put ci/inner.sh 'cd examples/a'
	equal "$(found_npm)" examples/a
	equal "$(found_npm -- sh -c 'cd demo && npm ci')" 'demo examples/a'
}

@test "a pipeline's paths start at the top of the checkout, wherever cachepipe runs" {
	npm_projects web/docs web/demo
	workflow 'run: cd web/docs' 'run: cd demo'
	equal "$(found_npm -C web)" docs
}

@test "a project inside another has caches of its own only if the pipeline has heard of it" {
	npm_projects . tools/release
	equal "$(planned '.caches[].name')" 'npm-downloads npm-modules npm-tools-release-modules'
	workflow 'run: make'
	equal "$(planned '.caches[].name')" 'npm-downloads npm-modules'
	equal "$(found_npm)" ' tools/release'
	put Makefile 'RELEASE = tools/release'
	equal "$(planned '.caches[].name')" 'npm-downloads npm-modules npm-tools-release-modules'
}

@test "a tool that only the pipeline names is detected" {
	while IFS='|' read -r wanted step; do
		workflow 'steps:' "  - $step"
		equal "$step: $(planned '.caches[].name' 2>/dev/null)" "$step: $wanted"
	done <<'END'
ccache|uses: someone/ccache-action@v1
ccache|run: cmake -DUSE_CCACHE=ON .
sccache|env: { RUSTC_WRAPPER: sccache }
golangci-lint|uses: golangci/golangci-lint-action@v6
pip mypy|run: python -m pip install mypy
uv-downloads|run: uvx ruff check
playwright|run: npx playwright install
|run: echo pipe installed mypyc # ccache
END
}

@test "a task file tells of a tool only if a job runs its tasks" {
	put tox.ini 'commands = mypy src'
	workflow 'run: pytest'
	equal "$(planned '.caches[].name' 2>/dev/null)" ''
	workflow 'run: tox -e types'
	equal "$(planned '.caches[].name')" mypy
}

@test "sccache is not taken for ccache" {
	put Makefile 'CC = sccache cc'
	equal "$(RUSTC_WRAPPER=sccache CC='sccache cc' planned '.caches[].name')" sccache
	rm Makefile
	put .cargo/config.toml 'rustc-wrapper = "sccache"'
	equal "$(planned '.caches[].name')" sccache
}

@test "a package.json without a lock file has downloads, and its install is never skipped" {
	put package.json '{"devDependencies": {"left": "^1.0.0"}}'
	equal "$(planned '.caches[].name' --reuse-outputs)" npm-downloads
	put package.json '{"name": "alone"}'
	equal "$(planned '.caches[].name' 2>/dev/null)" ''
}

@test "npm is used beside another tool's lock file where a job installs with it" {
	npm_projects .
	put pnpm-lock.yaml 'resolution:'
	equal "$(planned '.caches[].name')" 'pnpm-store pnpm-modules'
	workflow 'run: npm ci'
	contains "$(planned '.caches[].name')" npm-downloads
}

@test "a workspace's members belong to the tool that has its lock file" {
	put js/pnpm-lock.yaml 'resolution:'
	put js/packages/ui/package.json '{"dependencies": {"left": "^1.0.0"}}'
	put uv.lock ''
	put python/member/pyproject.toml ''
	equal "$(planned '[.caches[].name | sub("-.*"; "")] | unique')" 'pnpm uv'
}

@test "a step that installs a helper does not hide that the build goes uncached" {
	put CMakeLists.txt ''
	workflow 'run: pip install formatter'
	run -0 cachepipe plan
	contains "$output" "caching nothing of the project's own, not even cmake"
}

@test "a detected key has the files that ** matches, whatever they are called" {
	put pom.xml ''
	put '!odd/[name]/pom.xml' ''
	put target/copy/pom.xml ''
	put ignored/pom.xml ''
	put .gitignore ignored
	equal "$(planned '.caches[].files')" '!odd/[name]/pom.xml pom.xml'
}

@test "a workspace's member has a say in the install, even among other people's code" {
	npm_projects .
	put vendor/member/package.json '{"name": "member", "scripts": {"postinstall": "touch made"}}'
	put package.json '{}'
	equal "$(planned '.caches[].left_out' --only npm --skip-on-hit -- npm ci)" 'null null'
	put package.json '{"workspaces": ["./vendor/*"]}'
	contains "$(planned '.caches[].left_out' --only npm --skip-on-hit -- npm ci)" "member has a script 'postinstall'"
	put package.json '{}'
	put pnpm-lock.yaml 'importers:' '  vendor/member: {}'
	contains "$(planned '.caches[].left_out' --skip-on-hit -- pnpm install)" "member has a script 'postinstall'"
}

@test "hundreds of projects share their downloads, and leave room for the other presets" {
	mkdir -p services/{1..300}
	for directory in services/*; do
		echo '{"integrity": 1}' >"$directory/package-lock.json"
	done
	put go.mod ''
	equal "$(planned '(.caches[0].files | length), .caches[-1].name')" '300 go-build'
}

@test "an install is not skipped if a member's tree would be missing, or a sample's out of date" {
	npm_projects . packages/ui examples/chat
	put packages/ui/package.json '{}'
	put examples/chat/package.json '{}'
	put package.json '{}'
	equal "$(planned '.caches[] | .left_out, .paths' --only npm-modules --skip-on-hit -- npm ci)" \
		'null examples/chat/node_modules node_modules'
	contains "$(planned '.caches[].files' --only npm-modules --skip-on-hit -- npm ci)" examples/chat/package-lock.json
	put package.json '{"workspaces": {"packages": ["packages/*"]}}'
	contains "$(planned '.caches[].left_out' --only npm-modules --skip-on-hit -- npm ci)" \
		'packages/ui/package.json has a lock file of its own'
}
