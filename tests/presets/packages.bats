# The presets of package managers, each with its real tool.
# shellcheck disable=SC2016,SC2034,SC2088,SC2154,SC2317 # jobs.bash has the variables, and other shells expand what is quoted.
load jobs

# publish_gem NAME VERSION [EXTENSION'S SOURCE]
publish_gem() {
	local gem=$SCRATCH/gem-$1-$2 index=$SCRATCH/served/ruby

	put "$gem/lib/$1.rb" "puts '$2'"
	put "$gem/extconf.rb" 'require "mkmf"' '$CFLAGS << " " << ENV.fetch("FLAGS", "")' 'create_makefile("native")'
	put "$gem/native.c" "${3:-}"
	put "$gem/$1.gemspec" "Gem::Specification.new('$1', '$2') { |s| s.summary = s.author = 'Test'" \
		"s.files = ['lib/$1.rb']${3:+ + ['native.c']; s.extensions = ['extconf.rb']} }"
	mkdir -p "$index/gems"
	gem build -q -C "$gem" "$1.gemspec" -o "$index/gems/$1-$2.gem" 2>/dev/null
	gem generate_index -q -d "$index"
}

@test "Bundler: gems are fetched once, and their extensions are compiled by each job" {
	need bundle cc make
	publish_gem dep 1.0.0 $'#include <stdio.h>\nvoid Init_native(void) { printf("%d\\n", LEVEL); }'
	put .gitignore /vendor /.bundle Gemfile.lock
	put Gemfile "source '$SOURCE/ruby'" "gem 'dep'"
	prepare_agent() { put ~/.bundle/config "BUNDLE_127__0__0__1: \"ci:$SECRET\""; }
	export FLAGS=-DLEVEL=1
	SCRIPT='bundle config set --local path vendor/bundle; bundle install >&2; bundle exec ruby -e "require %(native)"'
	cold_and_warm 1 '\.gem$'
	FLAGS=-DLEVEL=2
	gives 2

	FLAGS=-DLEVEL=3
	new_checkout
	run_script cachepipe run --auto --
	equal "$output" 3

	publish_gem dep 1.1.0
	SCRIPT=${SCRIPT/native/dep}
	gives 1.1.0
	guards_secret '~/.bundle/cache/gems/*'
}

@test "Bundler: with --reuse-outputs an extension is compiled once" {
	need bundle cc make
	publish_gem dep 1.0.0 $'#include <stdio.h>\nvoid Init_native(void) { puts("native"); }'
	put .gitignore /vendor
	put Gemfile "source '$SOURCE/ruby'" "gem 'dep'"
	export BUNDLE_PATH=vendor/bundle
	SCRIPT='bundle install >&2; bundle exec ruby -e "require %(native)"'
	tree_is_reused native bundler-gems
	lacks "$stderr" Installing
}

@test "Bundler: a token that is given as a user's name stays out, though it names a directory" {
	need bundle
	publish_gem dep 1.0.0
	put Gemfile "source '$SOURCE/ruby'" "gem 'dep'"
	export BUNDLE_127__0__0__1=$SECRET BUNDLE_PATH=vendor/bundle
	SCRIPT='bundle install >&2'
	commit_all
	new_agent
	run_script cachepipe run --auto --
	contains "$(find "$HOME")" "$SECRET"
	lacks "$stderr" "$SECRET"
	secret_is_not_saved
}

composer_project() {
	need composer
	put .gitignore /vendor composer.lock
	put composer.json '{"config": {"secure-http": false}, "require": {"test/dep": "*"},' \
		"\"repositories\": [{\"packagist.org\": false}, $1]}"
	SCRIPT='composer install >&2; cat vendor/test/dep/value'
}

@test "Composer" {
	publish composer test/dep 1.0.0
	composer_project "{\"type\": \"composer\", \"url\": \"$SOURCE/composer\"}"
	export COMPOSER_HOME=$HOME/composer
	prepare_agent() { put ~/composer/auth.json "{\"bearer\": {\"${SOURCE#*//}\": \"$SECRET\"}}"; }
	cold_and_warm 1.0.0 '\.zip$'
	publish composer test/dep 1.1.0
	gives 1.1.0
	guards_secret '~/composer/cache/files/test/dep'
	tree_is_reused 1.1.0 composer-vendor
}

@test "Composer: an archive whose URL names no version is fetched by each job" {
	publish composer test/dep latest first
	composer_project "{\"type\": \"package\", \"package\": {\"name\": \"test/dep\", \"version\": \"1.0.0\",
		\"dist\": {\"type\": \"zip\", \"url\": \"$SOURCE/composer/test/dep-latest.zip\"}}}"
	commit_all
	gives first
	publish composer test/dep latest second
	gives second
}

@test "NuGet: packages are fetched once, but for those from a folder" {
	use_tool dotnet-sdk/lib/dotnet/dotnet
	export DOTNET_CLI_TELEMETRY_OPTOUT=1 DOTNET_NOLOGO=1 DOTNET_SYSTEM_GLOBALIZATION_INVARIANT=1 MSBUILDDISABLENODEREUSE=1
	export DOTNET_CLI_WORKLOAD_UPDATE_NOTIFY_DISABLE=1 DOTNET_GENERATE_ASPNET_CERTIFICATE=false
	publish nuget dep 1.0.0
	publish nuget own 1.0.0 first
	mv "$SCRATCH/served/nuget/own" feed
	put .gitignore /obj
	put nuget.config '<configuration><packageSources><clear/><add key="folder" value="feed/1.0.0"/>' \
		"<add key=\"server\" value=\"$SOURCE/nuget/index.json\" allowInsecureConnections=\"true\"/>" \
		'</packageSources></configuration>'
	put app.csproj '<Project Sdk="Microsoft.NET.Sdk"><PropertyGroup><NuGetAudit>false</NuGetAudit>' \
		'<TargetFramework>net$(BundledNETCoreAppTargetFrameworkVersion)</TargetFramework></PropertyGroup><ItemGroup>' \
		'<PackageReference Include="dep" Version="1.*"/><PackageReference Include="own" Version="1.0.0"/>' \
		'</ItemGroup></Project>'
	prepare_agent() {
		put ~/.nuget/NuGet/NuGet.Config '<configuration><packageSourceCredentials><server><add key="Username" value="ci"/>' \
			"<add key=\"ClearTextPassword\" value=\"$SECRET\"/></server></packageSourceCredentials></configuration>"
	}
	SCRIPT='dotnet restore >&2; cd ~/.nuget/packages
		echo $(cat $(jq -r ".libraries[].path + \"/value\"" "$OLDPWD/obj/project.assets.json"))'
	cold_and_warm '1.0.0 first' '\.nupkg$'
	publish nuget dep 1.1.0
	publish nuget own 1.0.0 second
	rm -r feed
	mv "$SCRATCH/served/nuget/own" feed
	commit_all
	gives '1.1.0 second'
	guards_secret '~/.nuget/packages/dep/*'
}

npm_project() {
	publish npm dep 1.0.0
	publish npm @scope/dep 1.0.0
	put .gitignore node_modules
	put .npmrc "registry=$SOURCE/npm/"
	put package.json '{"dependencies": {"dep": "^1.0.0", "@scope/dep": "^1.0.0"}}'
	put main.cjs 'console.log(require("dep"), require("@scope/dep"))'
	prepare_agent() { put ~/.npmrc "//${SOURCE#*//}/npm/:_authToken=$SECRET"; }
}

# survives_edit FILE RESULT: a job writes to an installed file, which is a hard link into the cache.
survives_edit() {
	rm -r "$SCRATCH/store"/*
	SCRIPT="$SCRIPT; echo 'module.exports = \"edited\"' >$1" job
	gives "$2"
	SCRIPT="$SCRIPT; echo 'module.exports = \"edited\"' >$1" job
	run_script cachepipe run --auto --
	gives "$2"
}

@test "Bun: packages are fetched once, and no job sees another's edits or lists of versions" {
	use_tool bun/bin/bun
	export DO_NOT_TRACK=1
	npm_project
	bun install
	SCRIPT='bun install >&2; bun main.cjs'
	cold_and_warm '1.0.0 1.0.0' '\.tgz$'
	survives_edit node_modules/dep/lib/index.js '1.0.0 1.0.0'
	survives_edit node_modules/@scope/dep/lib/index.js '1.0.0 1.0.0'
	SCRIPT="rm bun.lock; $SCRIPT"
	job
	publish npm dep 1.1.0
	gives '1.1.0 1.0.0'
	guards_secret '~/.bun/install/cache/dep@*'
}

@test "Bun: a local archive is unpacked by each job" {
	use_tool bun/bin/bun
	npm_project
	publish npm own 1.0.0 first
	cp "$SCRATCH/served/npm/own/-/own-1.0.0.tgz" own.tgz
	bun add ./own.tgz
	SCRIPT='rm bun.lock; bun install >&2; bun -p "require(\"own\")"'
	commit_all
	gives first
	publish npm own 1.0.0 second
	cp "$SCRATCH/served/npm/own/-/own-1.0.0.tgz" own.tgz
	commit_all
	gives second
}

@test "Bun: a package that jobs link to stays, and one that they do not is trimmed" {
	local version

	use_tool bun/bin/bun
	npm_project
	put .gitignore node_modules bun.lock
	put .cachepipe.yml 'caches: [{preset: bun, keep-unused: 1 saves}]'
	SCRIPT='bun install >&2'
	commit_all
	job
	for version in 1.1.0 1.2.0 1.3.0; do
		publish npm dep $version
		commit_all
		job
		equal "$(sent '\.tgz$')" 1
	done
	new_agent
	cachepipe restore --auto
	contains "$(ls ~/.bun/install/cache)" dep@1.3.0
	lacks "$(ls ~/.bun/install/cache)" dep@1.0.0
}

@test "Bun: the install is skipped" {
	use_tool bun/bin/bun
	npm_project
	bun install
	commit_all
	new_agent
	cachepipe run --auto --skip-on-hit -- bun install --frozen-lockfile
	new_agent
	run -0 cachepipe run --auto --skip-on-hit -- bun install --frozen-lockfile
	contains "$output" 'Not running bun'
	equal "$(bun main.cjs)" '1.0.0 1.0.0'
}

@test "Deno: packages and immutable modules are fetched once, and the rest by each job" {
	use_tool deno/bin/deno
	export DENO_NO_UPDATE_CHECK=1 NO_COLOR=1
	npm_project
	put deno.json '{"lock": false}'
	put "$SCRATCH/served/deno/1.0.0/fixed.js" 'export default "fixed"'
	put "$SCRATCH/served/deno/latest.js" 'export default "first"'
	put main.js "import a from '$SOURCE/deno/1.0.0/fixed.js'" "import b from '$SOURCE/deno/latest.js'" \
		'import c from "dep"' 'import d from "@scope/dep"' 'console.log(a, b, c, d)'
	SCRIPT='deno install >&2; deno run -A main.js'
	cold_and_warm 'fixed first 1.0.0 1.0.0' '\.tgz$|fixed'
	survives_edit node_modules/dep/lib/index.js 'fixed first 1.0.0 1.0.0'
	put "$SCRATCH/served/deno/latest.js" 'export default "second"'
	publish npm dep 1.1.0
	publish npm @scope/dep 1.2.0
	gives 'fixed second 1.1.0 1.2.0'
	guards_secret '~/.cache/deno/npm/*/npm/dep/1.1.0'
}

@test "pixi" {
	use_tool pixi/bin/pixi
	publish conda dep 1.0.0
	put .gitignore .pixi pixi.lock
	put pixi.toml '[workspace]' "channels = [\"$SOURCE/conda\"]" 'platforms = ["linux-64", "linux-aarch64"]' \
		'[dependencies]' 'dep = "*"'
	prepare_agent() { put ~/.rattler/credentials.json "{\"127.0.0.1\": {\"BearerToken\": \"$SECRET\"}}"; }
	SCRIPT='pixi install >&2; cat .pixi/envs/default/share/dep'
	cold_and_warm 1.0.0 '\.tar\.bz2$'
	survives_edit .pixi/envs/default/share/dep 1.0.0
	publish conda dep 1.0.0 rebuilt
	gives rebuilt
	publish conda dep 1.1.0
	gives 1.1.0
	guards_secret '~/.cache/rattler/cache/pkgs/dep-1.1.0*/'
	tree_is_reused 1.1.0 pixi-envs
}

# providers_are_cached PROGRAM
providers_are_cached() {
	local port

	port=$(free_port)
	export SSL_CERT_FILE=$SCRATCH/certificate CHECKPOINT_DISABLE=1
	openssl req -x509 -days 2 -nodes -newkey rsa:2048 -subj /CN=test -addext subjectAltName=IP:127.0.0.1 \
		-keyout "$SCRATCH/key" -out "$SSL_CERT_FILE" 2>/dev/null
	serve "$port" "$SSL_CERT_FILE" "$SCRATCH/key"
	MIRROR=https://127.0.0.1:$port/terraform/
	prepare_agent() {
		put ~/.terraformrc 'provider_installation {' "network_mirror { url = \"$MIRROR\" }" '}' \
			"credentials \"example.test\" { token = \"$SECRET\" }"
	}
	publish terraform dep 1.0.0
	put .gitignore .terraform
	put main.tf 'terraform {' 'required_providers {' 'dep = { source = "example.test/test/dep" }' '}' 'backend "local" {}' '}'
	prepare_agent
	"$1" init
	SCRIPT="$1 init -backend-config=path=$SECRET >&2; grep -q $SECRET .terraform/terraform.tfstate
		cat .terraform/providers/*/*/*/*/*/terraform-provider-*"
	cold_and_warm 1.0.0 '\.zip$'
	publish terraform dep 1.1.0
	SCRIPT=${SCRIPT/init/init -upgrade}
	gives 1.1.0
	guards_secret '~/.terraform.d/plugin-cache/*/*/*/1.1.0/*/'
}

@test "Terraform" {
	use_tool terraform/bin/terraform
	providers_are_cached terraform
}

@test "OpenTofu" {
	use_tool opentofu/bin/tofu
	providers_are_cached tofu
}

# Hex is in neither Debian nor conda-forge, so the dependency comes from git.
@test "Mix: the build is carried only when that is asked for" {
	need mix
	export ELIXIR_ERL_OPTIONS=+fnu
	put "$SCRATCH/dep/mix.exs" 'defmodule Dep.Project do' 'use Mix.Project' 'def project, do: [app: :dep, version: "1.0.0"]' end
	put "$SCRATCH/dep/lib/dep.ex" 'defmodule Dep, do: def(value, do: "dep")'
	(cd "$SCRATCH/dep" && start_repository && commit_all)
	put .gitignore /deps /_build
	put mix.exs 'defmodule App.Project do' 'use Mix.Project' \
		"def project, do: [app: :app, version: \"1.0.0\", deps: [{:dep, git: \"$SCRATCH/dep\"}]]" end
	put lib/app.ex 'defmodule App, do: def(value, do: Dep.value() <> " first")'
	mix deps.get
	commit_all
	SCRIPT='mix do deps.get, compile >&2; mix run -e "IO.puts App.value"'
	job
	lacks "$stderr" 'Saved mix-build'
	job --reuse-outputs
	sed -i s/first/other/ lib/app.ex
	commit_all
	gives 'dep other' --reuse-outputs
	lacks "$stderr" 'Generated dep app'
}

haskell_project() {
	publish hackage dep 1.0.0
	put .gitignore dist-newstyle .stack-work
	put app.cabal 'cabal-version: 1.12' 'name: app' 'version: 1' 'build-type: Simple' 'executable app' \
		'  main-is: Main.hs' '  build-depends: base, dep' '  default-language: Haskell2010'
	put Main.hs 'import Dep' 'main = putStrLn value'
}

@test "cabal: dependencies are fetched and built once" {
	need cabal ghc
	haskell_project
	prepare_agent() { put ~/.cabal/config 'repository test' "  url: $SOURCE/hackage" "password: $SECRET"; }
	SCRIPT='cabal update >&2; cabal build >&2; cabal run -v0 app'
	cold_and_warm 1.0.0 'dep-.*\.tar\.gz$'
	lacks "$stderr" dep-1.0.0
	publish hackage dep 1.1.0
	gives 1.1.0
	guards_secret '~/.cabal/packages/test/dep/*'
}

@test "stack: dependencies are fetched and built once" {
	need stack ghc
	haskell_project
	put stack.yaml "resolver: ghc-$(ghc --numeric-version)" 'system-ghc: true' 'install-ghc: false' \
		"extra-deps: [$SOURCE/hackage/package/dep-1.0.0.tar.gz]" "casa-repo-prefix: $SOURCE/casa"
	prepare_agent() { put ~/.stack/upload/credentials.json "{\"username\": \"ci\", \"password\": \"$SECRET\"}"; }

	# Stack would fetch the list of the compiler's own packages.
	SCRIPT='hints=~/.stack/pantry/global-hints-cache.yaml; mkdir -p ~/.stack/pantry
		[ -e $hints ] || echo "ghc-$(ghc --numeric-version): {}" >$hints; stack build >&2; stack exec app'
	run_script env
	cold_and_warm 1.0.0 'dep-.*\.tar\.gz$' stack-downloads
	lacks "$stderr" 'dep> '
	publish hackage dep 1.1.0
	sed -i s/1.0.0/1.1.0/ stack.yaml
	commit_all
	gives 1.1.0
	guards_secret '~/.stack/snapshots/*'
}

@test "Zig: packages are fetched once, and tests run in each job" {
	use_tool zig/bin/zig
	publish zig dep 1.0.0
	put .gitignore .zig-cache zig-out
	put build.zig.zon '.{ .name = .app, .version = "1.0.0", .fingerprint = 0xc96e70cf00000001, .paths = .{""} }'
	put build.zig 'pub fn build(b: *@import("std").Build) void {' \
		'const show = b.addSystemCommand(&.{ "cat", "undeclared" });' \
		'show.addFileArg(b.dependency("dep", .{}).path("value"));' \
		'b.getInstallStep().dependOn(&b.addInstallFile(show.captureStdOut(), "value").step); }'
	zig fetch --save=dep "$SOURCE/zig/dep-1.0.0.tar.gz"
	put undeclared first
	prepare_agent() { put ~/.netrc "machine 127.0.0.1 login ci password $SECRET"; }
	SCRIPT='zig build >&2; xargs <zig-out/value'
	cold_and_warm 'first 1.0.0' '\.tar\.gz$' zig-runtime
	put undeclared second
	commit_all
	job
	equal "$output" 'second 1.0.0'
	guards_secret '~/.cache/zig/p/*'
}
