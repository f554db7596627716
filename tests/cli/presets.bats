# The presets whose tools are too large for this suite. Scripts stand in for them here, and scripts/test-presets
# runs the real ones.
# shellcheck disable=SC2016,SC2088 # Other shells, and cachepipe, expand what is quoted.
load ../lib/harness
load ../lib/repository

setup() {
	harness_setup
	use_directory
	start_repository
	put "$SCRATCH/tools/any" '#!/bin/sh' 'echo "$HOME/${0##*/}"'
	chmod +x "$SCRATCH/tools/any"
	for tool in bun cabal cc composer ghc go node npm python3 rustc sccache stack zig; do
		ln -s any "$SCRATCH/tools/$tool"
	done
	PATH=$SCRATCH/tools:$PATH
}

# finds FILE[=TEXT]... -- PRESET PATHS: the paths of the preset's caches that are used unasked, in such a project.
finds() {
	mkdir "$SCRATCH/${*: -2:1}"
	cd "$SCRATCH/${*: -2:1}" || return
	start_repository
	while [[ $1 != -- ]]; do
		put "${1%%=*}" "${1#*=}"
		shift
	done
	equal "$(planned ".caches[] | select((.name | startswith(\"$2\")) and .left_out == null) | .paths")" "$3"
}

# carried DIRECTORY SCRIPT: the files in a directory of the home that a new agent gets, after a job ran the script there.
carried() {
	commit_all
	cachepipe run --auto -- bash -ec "$(declare -f put); mkdir -p ~/$1; cd ~/$1; $2" >&2
	rm -r "${HOME:?}/$1"
	cachepipe restore --auto >&2
	find ~/"$1" -type f -printf '%P\n' | LC_ALL=C sort | xargs
}

@test "each preset is found by its files, and takes only these paths unasked" {
	finds Gemfile.lock -- bundler '~/.bundle/cache/gems ~/.cache/gem/gems'
	finds composer.lock -- composer '~/composer'
	finds src/App/App.csproj -- nuget '~/.nuget/packages'
	finds bun.lock package.json={} -- bun '~/bun'
	finds deno.json -- deno '~/.cache/deno/npm ~/.cache/deno/remote'
	finds mix.lock -- mix '~/.hex/packages ~/.cache/hex/packages'
	finds stack.yaml stack.yaml.lock -- stack \
		'~/.stack/pantry ~/.stack/snapshots ~/.stack/stack.sqlite3 ~/.stack/setup-exe-cache ~/.stack/programs'
	finds app.cabal -- cabal '~/.cache/cabal/packages ~/.local/state/cabal/store'
	finds build.sbt -- sbt '~/.cache/coursier/v1'
	finds pixi.lock -- pixi '~/.cache/rattler/cache/pkgs'
	finds infra/.terraform.lock.hcl -- terraform '~/.terraform.d/plugin-cache'
	finds build.zig build.zig.zon=.hash -- zig '~/.cache/zig/p ~/.cache/zig/h ~/.cache/zig/o ~/.cache/zig/b'
	finds .pre-commit-config.yaml -- pre-commit '~/.cache/pre-commit'
	finds playwright.config.ts -- playwright '~/.cache/ms-playwright'
	finds cypress.config.js -- cypress '~/.cache/Cypress'
	finds web/next.config.js -- next 'web/.next/cache/webpack web/.next/cache/swc'
	finds turbo.json -- turbo .turbo/cache
	finds 'pyproject.toml=[tool.mypy]' -- mypy .mypy_cache
	finds .golangci.yml -- golangci-lint '~/.cache/golangci-lint'
	RUSTC_WRAPPER=sccache finds Cargo.toml -- sccache '~/.cache/sccache'
	finds vcpkg.json -- vcpkg '~/.cache/vcpkg/archives'
}

@test "Terraform gets a cache directory that exists, but not under Terragrunt" {
	put .terraform.lock.hcl ''
	run -0 cachepipe run -q --auto -- sh -c 'ls -d "$TF_PLUGIN_CACHE_DIR"'
	equal "$output" "$HOME/.terraform.d/plugin-cache"
	put live/terragrunt.hcl ''
	lacks "$(output_of cachepipe env)" TF_PLUGIN_CACHE_DIR
}

@test "Bundler's global cache is turned on, unless it has compiled extensions" {
	put Gemfile.lock ''
	contains "$(cachepipe env)" BUNDLE_GLOBAL_GEM_CACHE
	put ~/.bundle/cache/extensions/linux/dep.so ''
	lacks "$(output_of cachepipe env)" BUNDLE_GLOBAL_GEM_CACHE
}

@test "the logins in Bundler's, Composer's and Hex's own files are looked for" {
	put Gemfile.lock ''
	put composer.json '{}'
	put mix.lock ''
	put ~/.hex/hex.config '{repos, #{<<"own">> => #{auth_key => <<"Mb6tE1oV8xKd">>}}}.'
	put .bundle/config 'BUNDLE_GEMS__EXAMPLE__COM: "ci:Zq8rT2xW5vLm"'
	put auth.json '{"github-oauth": {"example.com": "Hn4kP9sD7fGb", "example.org": "Yc3jU6eA1wQz"}}'
	equal "$(carried .bundle/cache/gems 'put host/a.gem Zq8rT2xW5vLm; put host/b.gem')" host/b.gem
	equal "$(carried composer 'put a/a/zip Hn4kP9sD7fGb; put a/b/zip Yc3jU6eA1wQz; put a/c/zip')" a/c/zip
	equal "$(carried .hex/packages 'put own/a.tar Mb6tE1oV8xKd; put own/b.tar')" own/b.tar
}

@test "Composer's archive is left out if its URL could serve another" {
	put composer.json '{}'
	put composer.lock '{"packages": [' \
		'{"name": "a/commit", "version": "dev-main", "dist": {"url": "/zipball/5f1c03", "reference": "5f1c03"}},' \
		'{"name": "a/digest", "version": "1.0", "dist": {"url": "/latest.zip", "shasum": "09ab44"}},' \
		'{"name": "a/version", "version": "v1.0", "dist": {"url": "/1.0.zip"}},' \
		'{"name": "a/branch", "version": "dev-main", "dist": {"url": "/dev-main.zip"}}],' \
		'"packages-dev": [{"name": "a/latest", "version": "1.0", "dist": {"url": "/latest.zip"}}]}'
	equal "$(carried composer 'for name in commit digest version branch latest; do put a/$name/zip; done')" \
		'a/commit/zip a/digest/zip a/version/zip'
}

@test "NuGet's package is left out if it came from a folder, or is half unpacked" {
	put App.csproj ''
	equal "$(carried .nuget/packages 'put dep/1.0/.nupkg.metadata "{\"source\": \"https://example.com\"}"
		put own/1.0/.nupkg.metadata "{\"source\": \"/feed\"}"; put half/1.0/half.nuspec')" dep/1.0/.nupkg.metadata
}

@test "an unpacked package is left out once a file of it has been edited" {
	local edit='sleep 0.02; echo patched >>'

	put bun.lock ''
	put deno.json '{}'
	put pixi.lock ''
	equal "$(carried bun "put a@1@@@1/lib/x; put @s/b@1@@@1/x; put c@1@@@1/x; put c.npm; touch *@1 @s/*
		$edit a@1@@@1/lib/x; $edit @s/b@1@@@1/x")" c@1@@@1/x
	equal "$(carried .cache/rattler/cache/pkgs "put a/x; put a.lock; put b/x; put b.lock; touch a b; $edit a/x")" 'b.lock b/x'
	equal "$(carried .cache/deno/npm "put host/a/1.0.0/x; put host/a/2.0.0/registry.json; put host/a/registry.json
		touch host/a/*; $edit host/a/1.0.0/x")" host/a/2.0.0/registry.json
}

@test "Deno's module is left out unless its server called it immutable" {
	put deno.json '{}'
	equal "$(carried .cache/deno/remote 'mkdir -p https/host; for rule in immutable max-age=60; do
		printf "code\n// denoCacheMetadata={\"headers\":{\"cache-control\":\"$rule\"}}" >https/host/$rule; done')" \
		https/host/immutable
}

@test "Zig's runtime is not saved from a directory that has the project's cache too" {
	put build.zig ''
	put .zig-cache/o/result ''
	export ZIG_GLOBAL_CACHE_DIR=$PWD/.zig-cache
	run -0 cachepipe save --auto
	contains "$output" "is the project's own cache too"
	ZIG_LOCAL_CACHE_DIR=elsewhere run -0 cachepipe save --auto
	contains "$output" 'Saved zig-runtime'
}

@test "pre-commit's hooks are left out where a revision or a dependency may move" {
	local script='for each in a==1.0 b@v1.0.0 "c>=1" @d/d@9; do
		put "repo${each//[^a-d]/}/env/.install_state_v1" "{\"additional_dependencies\": [\"$each\"]}"; done'

	put .pre-commit-config.yaml 'repos:' '- repo: a' '  rev: "v1.0"' '- repo: b' '  rev: 5f1c03a # rev: main'
	equal "$(carried .cache/pre-commit "$script")" 'repoa/env/.install_state_v1 repob/env/.install_state_v1'
	put .pre-commit-config.yaml 'repos:' '- repo: a' '  rev: stable'
	run -0 cachepipe run --auto -- true
	contains "$output" "has the revision 'stable', which may move"
}

@test "Next.js's cache is not saved with the key of the Server Actions in it" {
	put next.config.js ''
	put .next/cache/webpack/server-production/index.pack '{"serverReferenceHashSalt":"key"}'
	run -0 cachepipe save --auto
	contains "$output" 'writes the key of its Server Actions'
	put .next/cache/webpack/server-production/index.pack '{}'
	run -0 cachepipe save --auto
	contains "$output" 'Saved next'
}

@test "mypy's key has the sources whose times were set back" {
	local key

	put mypy.ini ''
	put a.py 1
	key=$(planned '.caches[].key')
	put a.py 2
	equal "$(planned '.caches[].key')" "$key"
	touch -d 2020-01-01 a.py
	key=$(planned '.caches[].key')
	put a.py 3
	touch -d 2020-01-01 a.py
	[[ $(planned '.caches[].key') != "$key" ]]
}
