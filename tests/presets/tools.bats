# The presets of build tools, checkers and browsers, each with its real tool.
# shellcheck disable=SC2016,SC2034,SC2088,SC2154,SC2317 # jobs.bash has the variables, and other shells expand what is quoted.
load jobs

# hook_repository NAME VALUE: commits a package whose program prints the value. It builds without an index.
hook_repository() (
	put "$SCRATCH/$1/.pre-commit-hooks.yaml" '- {id: show, name: show, entry: show, language: node, always_run: true}'
	cd "$SCRATCH/$1" || return
	put package.json '{"name": "hook", "version": "1.0.0", "bin": {"show": "show.js"}}'
	put show.js '#!/usr/bin/env node' "let dep = ''; try { dep = ' ' + require('dep') } catch {}" \
		"require('fs').writeFileSync(process.env.RESULT, '$2' + dep)"
	start_repository
	commit_all
)

# hooks REVISION [DEPENDENCY]
hooks() {
	put .pre-commit-config.yaml 'repos:' "- repo: $SCRATCH/hooks" "  rev: $1" \
		"  hooks: [{id: show, language_version: system, additional_dependencies: [${2:-}]}]"
	commit_all
}

@test "pre-commit: hooks are installed once, unless their revision or a dependency may move" {
	use_tool pre-commit/bin/pre-commit
	export npm_config_registry=$SOURCE/npm/ npm_config_audit=false npm_config_update_notifier=false RESULT=$SCRATCH/result
	publish npm dep 1.0.0
	hook_repository hooks first
	git -C "$SCRATCH/hooks" tag v1.0
	hooks v1.0 dep@1.0.0
	prepare_agent() { put ~/.npmrc "//${SOURCE#*//}/npm/:_authToken=$SECRET"; }
	SCRIPT='pre-commit run --all-files >&2; cat "$RESULT"'
	cold_and_warm 'first 1.0.0' '\.tgz$'
	lacks "$stderr" Installing
	guards_secret '~/.cache/pre-commit/repo*'

	hooks v1.0 dep
	job
	publish npm dep 1.1.0
	job
	equal "$output" 'first 1.1.0'

	hooks main
	job
	contains "$stderr" "has the revision 'main', which may move"
	hook_repository hooks second
	job
	equal "$output" second
}

@test "Playwright: a browser is fetched once" {
	local url

	use_tool npm/node_modules/.bin/playwright-core
	export PLAYWRIGHT_DOWNLOAD_HOST=$SOURCE
	url=$(playwright-core install --dry-run ffmpeg | grep -om1 "$SOURCE/.*zip")
	publish archive "${url#"$SOURCE/"}" 1.0.0 ffmpeg-linux
	put playwright.config.js ''
	export NPM_TOKEN=$SECRET
	SCRIPT='playwright-core install ffmpeg >&2; ~/.cache/ms-playwright/ffmpeg-*/ffmpeg-linux'
	cold_and_warm 1.0.0 '\.zip$'
	guards_secret '~/.cache/ms-playwright/ffmpeg-*'
	[[ ! -e ~/.cache/ms-playwright/.links ]]
}

@test "Cypress: its program is fetched once" {
	local version

	use_tool npm/node_modules/.bin/cypress
	version=$(jq -r .version "$TOOLCHAINS/npm/node_modules/cypress/package.json")
	export CYPRESS_DOWNLOAD_MIRROR=$SOURCE CYPRESS_CRASH_REPORTS=0 CYPRESS_RECORD_KEY=$SECRET
	publish archive "desktop/$version" "$version" 'Cypress/Cypress Cypress/resources/app/package.json'
	put cypress.config.js ''
	SCRIPT='cypress install >&2; ~/.cache/Cypress/*/Cypress/Cypress'
	cold_and_warm "$version" desktop
	guards_secret '~/.cache/Cypress/*'
}

# next_project PREFIX: a page that shows a text. Its packages are too large to install in each job.
next_project() {
	[[ -d $TOOLCHAINS/$1/node_modules/next ]] || missing next
	export NEXT_TELEMETRY_DISABLED=1 DEPLOY_TOKEN=$SECRET
	put .gitignore .next node_modules
	put package.json '{}'
	put next.config.js 'module.exports = {optimizeFonts: false}'
	put pages/index.js 'export default function Page() { return <p>first</p> }'
	ln -s "$TOOLCHAINS/$1/node_modules" "$SCRATCH/node_modules"
	SCRIPT='../node_modules/.bin/next build $BUNDLER >&2; grep -o "<p>[a-z]*" .next/server/pages/index.html'
	commit_all
}

@test "Next.js 14: webpack's cache is carried" {
	next_project next-14
	job
	equal "$output" '<p>first'
	sed -i s/first/other/ pages/index.js
	commit_all
	gives '<p>other'
	contains "$stderr" 'Restored next'
	secret_is_not_saved
	[[ -d .next/cache/webpack ]]
}

@test "Next.js 16: the key of the Server Actions is not saved" {
	next_project npm
	BUNDLER=--webpack job
	equal "$output" '<p>first'
	contains "$stderr" 'writes the key of its Server Actions'
	SECRET=$(jq -r '."encryption.key"' .next/cache/.rscinfo)
	grep -rqF "$SECRET" .next/cache/webpack
	secret_is_not_saved
}

@test "Turborepo: a task runs once for the same inputs" {
	use_tool npm/node_modules/.bin/turbo
	export TURBO_TELEMETRY_DISABLED=1 TURBO_NO_UPDATE_NOTIFIER=1 npm_config_update_notifier=false
	put .gitignore .turbo dist node_modules
	put package.json "{\"name\": \"top\", \"packageManager\": \"npm@$(npm --version)\", \"workspaces\": [\"app\"]}"
	put turbo.json '{"tasks": {"build": {"outputs": ["dist/**"]}}}'
	put app/package.json "{\"name\": \"app\", \"scripts\": {\"build\": \"mkdir dist; cp text dist; echo ran >>$SCRATCH/sent\"}}"
	put app/text first
	npm install --package-lock-only --offline --no-audit
	prepare_agent() { put .turbo/config.json "{\"token\": \"$SECRET\"}"; }
	SCRIPT='turbo run build --cache=local:rw >&2; cat app/dist/text'
	cold_and_warm first ran
	put app/text other
	commit_all
	gives other
	guards_secret .turbo/cache
}

mypy_project() {
	use_tool mypy/bin/mypy
	put mypy.ini '[mypy]'
	put a.py 'value: int = 1'
	commit_all
	SCRIPT='mypy -v a.py 2>&1 | grep -E "^(Success|Found . error)|Metadata fresh for builtins" | cut -d " " -f 1 | xargs'
}

@test "mypy: the standard library is checked once, and an edit of the same size is seen" {
	mypy_project
	export PYPI_TOKEN=$SECRET
	gives Success:
	put a.py 'value: str = 1'
	commit_all
	job
	equal "$output" 'LOG: Found'
	equal "$(git status --porcelain)" ''
	guards_secret .mypy_cache
}

@test "mypy: an edit is seen where each job gives its sources the same time" {
	mypy_project
	prepare_agent() { touch -d 2020-01-01 a.py; }
	job
	put a.py 'value: str = 1'
	commit_all
	job
	equal "$output" Found
}

@test "golangci-lint" {
	use_tool golangci-lint/bin/golangci-lint
	need go
	export GOPROXY=off GOTOOLCHAIN=local GOFLAGS=-buildvcs=false CGO_ENABLED=0 GL_DEBUG=goanalysis/issues/cache
	export GITHUB_TOKEN=$SECRET
	put go.mod 'module sample' 'go 1.19'
	put .golangci.yml 'version: "2"'
	put a.go 'package sample' 'func one() {}'
	commit_all
	SCRIPT='golangci-lint run | grep -o "func .* is unused"'
	gives 'func one is unused'
	job
	equal "$output" 'func one is unused'
	contains "$stderr" 'Loaded package sample issues (1) from cache'
	sed -i s/one/two/ a.go
	commit_all
	gives 'func two is unused'
	guards_secret '~/.cache/golangci-lint/*/'
}

@test "sccache: a file is compiled once, with the server running during the save, and a new header is seen" {
	use_tool sccache/bin/sccache
	need gcc make
	SCCACHE_SERVER_PORT=$(free_port)
	export SCCACHE_SERVER_PORT SCCACHE_IDLE_TIMEOUT=20 SCCACHE_REDIS_PASSWORD=$SECRET
	put .gitignore a a.o
	put Makefile 'a: a.c' $'\tsccache gcc -Inear -Ifar -c a.c' $'\tgcc -o a a.o'
	put a.c '#include <stdio.h>' '#include "a.h"' 'int main(void) { return puts(TEXT) < 0; }'
	put far/a.h '#define TEXT "far"'
	put near/other.h ''
	commit_all
	prepare_agent() { sccache --stop-server &>/dev/null || true; }
	SCRIPT='make >&2 3>&-; echo $(./a; sccache --show-stats --stats-format json | jq "[.stats.cache_hits.counts[]] | length")'
	gives 'far 0'
	job
	equal "$output" 'far 1'
	put near/a.h '#define TEXT "near"'
	commit_all
	gives 'near 0'
	guards_secret '~/.cache/sccache/?/?'
	prepare_agent
}

@test "vcpkg: a port is built once, and again when it changes" {
	use_tool vcpkg/bin/vcpkg
	need cmake ninja zip unzip
	export VCPKG_ROOT=$SCRATCH/vcpkg VCPKG_DISABLE_METRICS=1 VCPKG_FORCE_SYSTEM_BINARIES=1 NUGET_TOKEN=$SECRET
	mkdir -p "$VCPKG_ROOT/ports"
	cp -r "$TOOLCHAINS"/vcpkg/share/vcpkg/{scripts,triplets} "$VCPKG_ROOT"
	touch "$VCPKG_ROOT/.vcpkg-root"
	put .gitignore vcpkg_installed
	put vcpkg.json '{"dependencies": ["dep"]}'
	put ports/dep/vcpkg.json '{"name": "dep", "version": "1"}'
	put ports/dep/portfile.cmake 'set(VCPKG_POLICY_EMPTY_PACKAGE enabled)' "file(APPEND $SCRATCH/sent built)" \
		'file(WRITE ${CURRENT_PACKAGES_DIR}/share/dep/value first)'
	SCRIPT='vcpkg install --overlay-ports=ports >&2; cat vcpkg_installed/*/share/dep/value'
	cold_and_warm first built
	sed -i s/first/other/ ports/dep/portfile.cmake
	commit_all
	gives other
	guards_secret '~/.cache/vcpkg/archives/*'
}
