# The recipes of cachepipe-ci(7), as printed, and so every preset, with the real tools and a registry on loopback.
# Not under sanitizers: the time goes to the tools.
# shellcheck disable=SC2016 # Other shells expand what is quoted.
load ../lib/harness
load ../lib/repository
load ../lib/projects

setup() {
	local port

	harness_setup
	use_directory
	start_repository
	port=$(free_port)
	REGISTRY=http://127.0.0.1:$port
	background "$PYTHON" -IS "$SUITE/lib/registry.py" "$port" "$SCRATCH/downloads" 2>"$SCRATCH/registry.log"
	disown $!
	eventually curl -qsf -o /dev/null "$REGISTRY/npm/dep"
	mkdir "$SCRATCH/bin"
	PATH=$SCRATCH/bin:$(tr : '\n' <<<"$PATH" | grep -v ccache | paste -sd:)
}

manual() {
	sed 's/\\e/\\/g' "$ROOT/man/cachepipe-ci.7"
}

# Leaves a new clone, in the same place, and an empty home.
new_job() {
	git clone -q "$SCRATCH/work" "$SCRATCH/next"
	cd "$SCRATCH" || return
	remove_tree work
	remove_tree home
	mv next work
	mkdir home
	cd work || return
	: >"$SCRATCH/downloads"
}

follow() {
	local recipe

	recipe=$(manual | sed -n "s/^$1  *\(cachepipe run .*\)/\1/p")
	contains "$recipe" --auto
	run -0 sh -c "$recipe"
	echo "$output"
	lacks "$output" 'cachepipe: warning'
}

# cold_and_warm RECIPE CACHES [SETUP...]: follows it in two jobs, of which only the first may download.
cold_and_warm() {
	commit_all
	new_job
	"${@:3}"
	follow "$1"
	equal "$(sed -n 's/.*Saved \([^ ]*\).*/\1/p' <<<"$output" | xargs)" "$2"
	[[ $1 =~ ^(make|CMake)$ || -s $SCRATCH/downloads ]]
	new_job
	"${@:3}"
	follow "$1"
	equal "$(sed -n 's/^Restored \([^ ]*\).* (exact hit)$/\1/p' <<<"$output" | xargs)" "${restored:-$2}"
	# Go notes its tests anew, and CMake compiles its probes in a directory with a random name.
	[[ $1 =~ ^(Go|CMake)$ ]] || lacks "$output" 'Saved '
	equal "$(cat "$SCRATCH/downloads")" ''
	equal "$(git status --porcelain)" ''
}

# skips_second_install COMMAND...
skips_second_install() {
	new_job
	cachepipe run --auto --skip-on-hit -- "$@"
	new_job
	run -0 cachepipe run --auto --skip-on-hit -- "$@"
	contains "$output" "Not running $1"
	equal "$(grep -c ^Restored <<<"$output")" 1
}

# A root and a member that want different versions of one package.
node_workspace() {
	export npm_config_registry=$REGISTRY/npm/ npm_config_update_notifier=false npm_config_audit=false
	export npm_config_fund=false
	put .gitignore node_modules '.pnp.*' .yarn
	put package.json '{"private": true, "workspaces": ["member"], "dependencies": {"dep": "1.0.0"}}'
	put member/package.json '{"name": "member", "version": "1.0.0", "dependencies": {"dep": "2.0.0"}}'
}

# loads_both NODE...
loads_both() {
	equal "$("$@" -p 'require("dep")') $(cd member && "$@" -p 'require("dep")')" '1.0.0 2.0.0'
}

# use_package PACKAGE PROGRAM NAME: puts a program from npm on PATH.
use_package() {
	local program=$ROOT/build/tools/npm/node_modules/$1/$2

	[[ -e $program ]] || missing "$1"
	put "$SCRATCH/bin/$3" '#!/bin/sh' "exec node '$program' \"\$@\""
	chmod +x "$SCRATCH/bin/$3"
}

@test "npm: each workspace gets its own version, also over a kept tree of another lock file" {
	need npm
	node_workspace
	npm install --package-lock-only
	restored=npm-modules cold_and_warm npm 'npm-downloads npm-modules'
	contains "$output" 'Not running npm'
	loads_both node

	put member/node_modules/dep/node_modules/leftover/index.js ''
	put member/node_modules/dep/index.js 'module.exports = "stale"'
	follow npm
	loads_both node
	[[ ! -e member/node_modules/dep/node_modules ]]

	sed -i 's/"private"/"description": "new", &/' package.json
	commit_all
	new_job
	follow npm
	contains "$output" 'Saved npm-modules'
	equal "$(cat "$SCRATCH/downloads")" ''
}

@test "pnpm" {
	use_package pnpm bin/pnpm.cjs pnpm
	node_workspace
	put pnpm-workspace.yaml 'packages: [member]'
	pnpm install --lockfile-only
	cold_and_warm pnpm pnpm-store
	loads_both node
	skips_second_install pnpm install --frozen-lockfile
	loads_both node
}

@test "Yarn 1" {
	use_package yarn bin/yarn.js yarn
	node_workspace
	export YARN_CACHE_FOLDER=$HOME/yarn # Root's is not in its home.
	put .yarnrc "registry \"$REGISTRY/npm/\"" 'disable-self-update-check true'
	yarn install
	cold_and_warm Yarn yarn-downloads
	loads_both node
	skips_second_install yarn --frozen-lockfile
	loads_both node
}

@test "Yarn Berry" {
	use_package @yarnpkg/cli-dist bin/yarn.js yarn
	node_workspace
	put .yarnrc.yml "npmRegistryServer: $REGISTRY/npm" 'unsafeHttpWhitelist: [127.0.0.1]' 'enableTelemetry: false'
	yarn install
	cold_and_warm Berry yarn-berry-downloads
	loads_both node -r "$PWD/.pnp.cjs"
	run -0 cachepipe plan --skip-on-hit -- yarn install --immutable
	contains "$output" "Plug'n'Play reads the packages from"
}

@test "Cargo: the registry's crates stay built, and its token stays out" {
	use_rust
	unset CARGO_NET_OFFLINE
	put .gitignore /target
	put .cargo/config.toml '[registries.own]' "index = \"sparse+$REGISTRY/cargo/\""
	put Cargo.toml '[package]' 'name = "app"' 'version = "1.0.0"' 'edition = "2021"' '[lib]' 'doctest = false' \
		'[dependencies]' 'dep = { version = "1", registry = "own" }'
	put src/lib.rs '#[test] fn value() { assert_eq!(dep::VALUE, 42) }'
	cargo generate-lockfile
	cold_and_warm Cargo 'cargo-downloads cargo-dependencies' put ~/.cargo/credentials.toml '[registry]' 'token = "secret"'
	contains "$output" '1 passed'
	lacks "$output" 'Compiling dep'
	contains "$output" 'Compiling app'
	new_job
	cachepipe restore --auto
	[[ -d ~/.cargo/registry && ! -e ~/.cargo/credentials.toml ]]
}

@test "Go" {
	use_go
	export GOPROXY=$REGISTRY/go GONOSUMDB=example.com
	put go.mod 'module app' 'go 1.19' 'require example.com/dep v1.0.0'
	put app.go 'package app' 'import "example.com/dep"' 'const Value = dep.Value'
	go mod tidy
	cold_and_warm Go 'go-modules go-build'
	equal "$(go build -v ./... 2>&1)" ''
}

new_environment() {
	"$PYTHON" -m venv --without-pip "$HOME/venv"
	put "$SCRATCH/bin/pip" '#!/bin/sh' "exec '$PYTHON' -m pip --python '$HOME/venv/bin/python' \"\$@\""
	chmod +x "$SCRATCH/bin/pip"
}

@test "pip" {
	"$PYTHON" -c 'import pip' || missing pip
	ln -s "$PYTHON" "$SCRATCH/bin/python3"
	export PIP_CONFIG_FILE=/dev/null PIP_INDEX_URL=$REGISTRY/python PIP_TRUSTED_HOST=127.0.0.1
	export PIP_DISABLE_PIP_VERSION_CHECK=1
	put requirements.txt dep==1.0
	cold_and_warm pip pip new_environment
	~/venv/bin/python -c 'import dep'
}

@test "uv" {
	need uv
	export UV_DEFAULT_INDEX=$REGISTRY/python UV_PYTHON=$PYTHON UV_PYTHON_DOWNLOADS=never UV_NO_CONFIG=1
	put .gitignore .venv
	put pyproject.toml '[project]' 'name = "app"' 'version = "1"' 'requires-python = ">=3.8"' 'dependencies = ["dep"]'
	uv lock
	cold_and_warm uv uv-downloads
	skips_second_install uv sync --locked
	.venv/bin/python -c 'import dep'
}

@test "Poetry" {
	need poetry
	ln -s "$PYTHON" "$SCRATCH/bin/python3"
	ln -s "$PYTHON" "$SCRATCH/bin/python"
	export POETRY_KEYRING_ENABLED=false POETRY_VIRTUALENVS_OPTIONS_NO_PIP=true VIRTUALENV_NO_PERIODIC_UPDATE=1
	put pyproject.toml '[tool.poetry]' 'package-mode = false' '[tool.poetry.dependencies]' 'python = "^3.8"' 'dep = "1.0"' \
		'[[tool.poetry.source]]' 'name = "own"' "url = \"$REGISTRY/python\""
	poetry lock
	cold_and_warm Poetry poetry
	contains "$output" 'Installing dep'
}

@test "Maven" {
	need mvn
	export MAVEN_OPTS="-Duser.home=$HOME -XX:TieredStopAtLevel=1"
	put pom.xml '<project><modelVersion>4.0.0</modelVersion><artifactId>app</artifactId><packaging>pom</packaging>' \
		'<parent><groupId>example</groupId><artifactId>dep</artifactId><version>1.0</version></parent>' \
		"<repositories><repository><id>central</id><url>$REGISTRY/maven</url></repository></repositories></project>"
	cold_and_warm Maven maven
}

@test "Gradle" {
	need gradle
	export GRADLE_USER_HOME=$HOME/gradle JAVA_TOOL_OPTIONS=-XX:TieredStopAtLevel=1
	put .gitignore .gradle build
	put build.gradle "repositories { maven { url = '$REGISTRY/maven'; allowInsecureProtocol = true } }" \
		'configurations { needed }' "dependencies { needed 'example:dep:1.0@pom' }" \
		"tasks.register('build') { def files = configurations.needed; doLast { println files.singleFile.name } }"
	cold_and_warm Gradle gradle-downloads
	contains "$output" dep-1.0.pom
}

ccache_hits() {
	ccache --print-stats | awk '/^(direct|preprocessed)_cache_hit/ { hits += $2 } END { print hits }'
}

@test "make, whose makefile chooses its own compiler" {
	need ccache make
	put .gitignore main.o
	put main.c 'int main(void) { return 0; }'
	put Makefile 'CC = gcc' 'CFLAGS = -g' 'main.o:'
	cold_and_warm make ccache
	equal "$(ccache_hits)" 1
}

@test "CMake" {
	need ccache cmake make
	put .gitignore /b
	put main.c 'int main(void) { return 0; }'
	put CMakeLists.txt 'cmake_minimum_required(VERSION 3.13)' 'project(app C)' 'add_executable(main main.c)'
	cold_and_warm CMake ccache
	equal "$(ccache_hits)" 1
	b/main
}

# chosen SECTION: the store and the role that the script of that CI system picks, in this environment.
chosen() {
	put "$SCRATCH/bin/buildkite-agent" '#!/bin/sh'
	chmod +x "$SCRATCH/bin/buildkite-agent"
	manual | sed -n "/^.Ss $1/,/^.Ed/p" | sed '1,/: |$/d; /^.Ed/d; s/\$\$/$/g' |
		sed 's/cachepipe run.*/echo "${CACHEPIPE_STORE##*\/} ${AWS_ROLE_ARN##*\/}"/' | sh -e
}

@test "only main itself is given main's store" {
	equal "$(CI_COMMIT_BRANCH=main chosen GitLab)" 'main cache-main'
	equal "$(CI_COMMIT_REF_NAME=main CI_MERGE_REQUEST_IID=7 chosen GitLab)" 'branches cache-branches'
	equal "$(BUILDKITE_BRANCH=main BUILDKITE_PULL_REQUEST=false chosen Buildkite)" 'main cache-main'
	equal "$(BUILDKITE_BRANCH=main BUILDKITE_PULL_REQUEST=7 chosen Buildkite)" 'branches cache-branches'
	equal "$(BUILDKITE_BRANCH=topic BUILDKITE_PULL_REQUEST=false chosen Buildkite)" 'branches cache-branches'
}
