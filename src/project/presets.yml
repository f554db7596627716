# The presets, one document each, built into the program. A cache is written as in .cachepipe.yml, and its
# name, if any, follows the preset's. cachepipe-config(5) has a summary, which a test holds to this list.
#
# Each cache answers one question: what in it could make the next job differ from a job without it? Whatever
# can change under one name, or was built or installed by the job, is left out. No path holds credentials.
#
# A preset is detected in a directory by:
#   detect        a file of this name;
#   detect-top    the same, unless the preset was detected in a directory above;
#   if-text       which must hold one of these texts, or a line as for `if-line` below,
#   or-named-in   or else the preset's name must be a word of NAME=VALUE for one of these variables;
#   or-file       or, as for detect-top, a file of this name that need hold no text;
#   unless        and no file of this name beside it, unless --only or the command names the preset.
#                 For detect-top there must be none in a directory above either.
# Failing that, it is detected in the working directory by:
#   named-by      one of these phrases in the command, the pipeline's files, or the scripts that they call.
#
# A preset's cache may also have:
#   if-file       It is left out unless one of these files is there,
#   if-text       and the first of them holds one of these texts,
#   if-line       or a line that matches this extended regular expression, in any case;
#   or-command    or else the command has one of these words.
#   unless        It is left out if one of these files is there.
#   deleted-by    It is left out if the command has one of these phrases, and is going to run.
#   guessed       Its paths are only customary, so they count only where git ignores them.
#   shared        Its paths are the same for all projects, so a monorepo has one for all of them.
#   takes-paths   A user's `paths` and `sources` replace its own. By default that is so for the last cache.
#   reused-as     With --reuse-outputs it is of this kind.
---
preset: npm
detect: [package-lock.json, npm-shrinkwrap.json]
detect-top: [package.json]
unless: [pnpm-lock.yaml, pnpm-workspace.yaml, yarn.lock, bun.lock, bun.lockb]
named-by: [npm ci]
caches:
  # npm finds a package by its digest. The index beside these files has URLs, and lists of versions.
  - name: downloads
    shared: true
    if-file: [package-lock.json, npm-shrinkwrap.json, package.json]
    if-text: ['"integrity"', 'ependencies"', '"workspaces"']
    paths: ["${npm --cache:-$(npm config get cache)}/_cacache/content-v2"]
    entries: ["{paths}/*/*/*/*"]
    optional-files: [package-lock.json, npm-shrinkwrap.json]
    credential-files: &npmrc [.npmrc, "${NPM_CONFIG_USERCONFIG:-${npm_config_userconfig:-~/.npmrc}}"]
  # Without a lock file, the same package.json installs other versions tomorrow. The tree takes in a sample's
  # node_modules, so the key has the lock files further down too.
  - name: modules
    kind: installed
    if-file: [package-lock.json, npm-shrinkwrap.json]
    members: package.json
    member-paths: [node_modules]
    exclude:
      ["**/node_modules/.cache", "**/node_modules/.tmp", "**/node_modules/.vite*", "**/node_modules/*.tsbuildinfo",
       "**/node_modules/.*/*.tsbuildinfo"]
    optional-files:
      [package-lock.json, npm-shrinkwrap.json, "**/package.json", "patches/**",
       "**/package-lock.json", "**/pnpm-lock.yaml", "**/yarn.lock"]
    config-files: *npmrc
    credential-files: *npmrc
    tools: [node --version, npm --version]
    env: [NODE_ENV, npm_config_*, NPM_CONFIG_*]
    relocatable: true
    install: [npm ci, npm clean-install, npm install, npm i]
    install-options:
      [--omit=, --include=, --only=, --production, --no-optional, --ignore-scripts, --legacy-peer-deps,
       --strict-peer-deps, --force, -f, --engine-strict, --install-strategy=, --workspace=, -w=, --workspaces,
       --include-workspace-root, --cache=, --registry=, --prefer-offline, --prefer-online, --offline, --no-audit,
       --audit=, --no-fund, --fund=, --no-progress, --progress=, --loglevel=, --silent, -s, --quiet, -q,
       --verbose, --no-save, --no-update-notifier, --foreground-scripts]
    deleted-by: [npm ci, npm clean-install]
    built-in: node
---
preset: pnpm
detect: [pnpm-lock.yaml]
caches:
  # The index is a directory in pnpm 10, and a database from 11 on, which also reads other variables. The rest of
  # the store is links to checkouts on this agent, and copies of local packages.
  - name: store
    shared: true
    if-file: [pnpm-lock.yaml]
    if-text: "resolution:"
    paths:
      - ${pnpm --store-dir:-$(pnpm store path)}/files
      - ${pnpm --store-dir:-$(pnpm store path)}/index
      - ${pnpm --store-dir:-$(pnpm store path)}/index.db
    entries: ["{paths}/*/*"]
    optional-files: [pnpm-lock.yaml]
    credential-files: &npmrc [.npmrc, "${NPM_CONFIG_USERCONFIG:-${npm_config_userconfig:-~/.npmrc}}"]
    set-env: { npm_config_side_effects_cache: "false", pnpm_config_side_effects_cache: "false" }
    built-in: pnpm
  # node_modules records where the store is, and pnpm refuses it beside another.
  - name: modules
    kind: installed
    members: package.json
    member-paths: [node_modules]
    exclude:
      ["**/node_modules/.cache", "**/node_modules/.tmp", "**/node_modules/.vite*", "**/node_modules/*.tsbuildinfo",
       "**/node_modules/.*/*.tsbuildinfo"]
    optional-files:
      [pnpm-lock.yaml, pnpm-workspace.yaml, ".pnpmfile.*", "**/package.json", "patches/**", "**/*.patch",
       "**/package-lock.json", "**/pnpm-lock.yaml", "**/yarn.lock"]
    config-files: *npmrc
    credential-files: *npmrc
    tools: [node --version, pnpm --version, pnpm store path]
    env: [NODE_ENV, npm_config_*, NPM_CONFIG_*, pnpm_config_*, PNPM_CONFIG_*]
    install: [pnpm install, pnpm i]
    install-options:
      [--frozen-lockfile, --prefer-frozen-lockfile, --no-frozen-lockfile, --prod, -P, --dev, -D, --no-optional,
       --ignore-scripts, --filter=, -F=, --recursive, -r, --shamefully-hoist, --strict-peer-dependencies,
       --registry=, --prefer-offline, --offline, --reporter=, --loglevel=, --silent, -s]
    built-in: node
---
preset: yarn
detect: [yarn.lock]
if-text: yarn lockfile v1
unless: [pnpm-lock.yaml]
caches:
  # Each install copies a local package into the cache anew, under a random name.
  - name: downloads
    shared: true
    if-file: [yarn.lock]
    if-text: resolved
    paths: ["$(yarn cache dir)"]
    exclude: ["{paths}/.tmp", "{paths}/*-????????-????-????-????-????????????-*"]
    entries: ["{paths}/*"]
    optional-files: [yarn.lock]
    credential-files: &yarnrc [.yarnrc, .npmrc, ~/.yarnrc, "${NPM_CONFIG_USERCONFIG:-~/.npmrc}"]
  - name: modules
    kind: installed
    members: package.json
    member-paths: [node_modules]
    exclude:
      ["**/node_modules/.cache", "**/node_modules/.tmp", "**/node_modules/.vite*", "**/node_modules/*.tsbuildinfo",
       "**/node_modules/.*/*.tsbuildinfo"]
    optional-files:
      [yarn.lock, "**/package.json", .yarnclean, "patches/**",
       "**/package-lock.json", "**/pnpm-lock.yaml", "**/yarn.lock"]
    config-files: *yarnrc
    credential-files: *yarnrc
    tools: [node --version, yarn --version]
    env: [NODE_ENV, npm_config_*, NPM_CONFIG_*, YARN_PRODUCTION, YARN_IGNORE_*]
    relocatable: true
    install: [yarn install, yarn]
    install-options:
      [--frozen-lockfile, --pure-lockfile, --production, --production=, --prod, --ignore-scripts, --ignore-optional,
       --ignore-engines, --check-files, --prefer-offline, --offline, --network-timeout=, --non-interactive,
       --no-progress, --silent, -s]
    built-in: node
---
preset: yarn-berry
detect: [yarn.lock]
if-text: "__metadata:"
unless: [pnpm-lock.yaml]
caches:
  # The global folder is the cache itself, or else the mirror that fills the project's .yarn/cache.
  - name: downloads
    shared: true
    if-file: [yarn.lock]
    if-text: "checksum:"
    paths: ["$(yarn config get globalFolder)/cache"]
    exclude: ["*-file-*.zip", "*-exec-*.zip"]
    entries: ["{paths}/*"]
    optional-files: [yarn.lock]
    credential-files: &yarnrc [.yarnrc.yml, ~/.yarnrc.yml]
  # .pnp.cjs holds the way from the checkout to the cache.
  - name: modules
    kind: installed
    paths: [.pnp.cjs, .pnp.data.json, .pnp.loader.mjs, .yarn/cache, .yarn/install-state.gz, .yarn/unplugged]
    members: package.json
    member-paths: [node_modules]
    exclude:
      ["**/node_modules/.cache", "**/node_modules/.tmp", "**/node_modules/.vite*", "**/node_modules/*.tsbuildinfo",
       "**/node_modules/.*/*.tsbuildinfo"]
    optional-files:
      [yarn.lock, "**/package.json", ".yarn/patches/**", "**/*.patch", ".yarn/plugins/**",
       "**/package-lock.json", "**/pnpm-lock.yaml", "**/yarn.lock"]
    config-files: *yarnrc
    credential-files: *yarnrc
    tools: [node --version, yarn --version, yarn config get cacheFolder, yarn config get nodeLinker]
    install: [yarn install, yarn]
    install-options: [--immutable, --immutable-cache, --frozen-lockfile, --inline-builds]
    built-in: node
---
preset: cargo
detect: [Cargo.lock]
detect-top: [Cargo.toml]
caches:
  # Cargo unpacks registry/src and git/checkouts from these. FETCH_HEAD would hold a URL's password.
  - name: downloads
    shared: true
    if-file: &lock [Cargo.lock, Cargo.toml]
    if-text: &has-dependencies ['source = "', "dependencies]", "[dependencies.", "[workspace]"]
    paths:
      - ${CARGO_HOME:-~/.cargo}/registry/index
      - ${CARGO_HOME:-~/.cargo}/registry/cache
      - ${CARGO_HOME:-~/.cargo}/git/db
    exclude: [FETCH_HEAD]
    entries:
      - ${CARGO_HOME:-~/.cargo}/registry/index/*/.git
      - ${CARGO_HOME:-~/.cargo}/registry/cache/*/*
      - ${CARGO_HOME:-~/.cargo}/git/db/*
    optional-files: *lock
    tools: [cargo --version]
    credential-files: &credentials
      - .cargo/config.toml
      - ${CARGO_HOME:-~/.cargo}/config.toml
      - ${CARGO_HOME:-~/.cargo}/credentials.toml
      - ${CARGO_HOME:-~/.cargo}/credentials
  # Cargo's own fingerprints have its flags and profiles. The variables here are those that build scripts read.
  - name: dependencies
    kind: results
    if-file: *lock
    if-text: *has-dependencies
    takes-paths: true
    paths:
      - "${cargo --target-dir:-${$(cargo metadata --no-deps --offline --format-version 1 | .build_directory):-\
         ${$(cargo metadata --no-deps --offline --format-version 1 | .target_directory):-${CARGO_TARGET_DIR:-target}}}}"
    # In the newer layout, the last of these, build/ holds packages. The digits tell a hash from a name's "-sys".
    entries:
      - "{paths}/**/.fingerprint/*-[0-9a-f][0-9a-f][0-9a-f][0-9a-f][0-9a-f]{id}"
      - "{paths}/**/build/*-[0-9a-f][0-9a-f][0-9a-f][0-9a-f][0-9a-f]{id}"
      - "{paths}/**/deps/*-[0-9a-f][0-9a-f][0-9a-f][0-9a-f][0-9a-f]{id}"
      - "{paths}/**/deps/*-[0-9a-f][0-9a-f][0-9a-f][0-9a-f][0-9a-f]{id}.*"
      - "{paths}/**/build/*/????????????????"
    optional-files: *lock
    tools: ["${RUSTC:-rustc} -vV"]
    env: &variables
      [RUSTFLAGS, CARGO_ENCODED_RUSTFLAGS, CARGO_BUILD_TARGET, CARGO_BUILD_RUSTFLAGS, CARGO_TARGET_*_*,
       RUSTC_BOOTSTRAP, CC, CC_*, "*_CC", CXX, CXX_*, "*_CXX", AR, AR_*, "*CFLAGS*", "*CXXFLAGS*", CPPFLAGS, LDFLAGS,
       CPATH, "*_INCLUDE_PATH", LIBRARY_PATH, PKG_CONFIG*, CMAKE_PREFIX_PATH, CMAKE_TOOLCHAIN_FILE, CMAKE_GENERATOR,
       BINDGEN_*, LIBCLANG_PATH, OPENSSL_*, PROTOC*, PYO3_*, "*_SYS_*", "*_STATIC", "*_NO_PKG_CONFIG"]
    system: true
    relocatable: false
    credential-files: *credentials
    built-in: cargo
  - name: target
    kind: outputs
    paths:
      - "${cargo --target-dir:-${$(cargo metadata --no-deps --offline --format-version 1 | .target_directory):-\
         ${CARGO_TARGET_DIR:-target}}}"
      - "${cargo --target-dir:-${$(cargo metadata --no-deps --offline --format-version 1 | .build_directory):-\
         ${$(cargo metadata --no-deps --offline --format-version 1 | .target_directory):-${CARGO_TARGET_DIR:-target}}}}"
    optional-files: [Cargo.lock, "**/Cargo.toml", rust-toolchain, rust-toolchain.toml]
    tools: ["${RUSTC:-rustc} -vV"]
    env: *variables
    fresh-every: 30d
    credential-files: *credentials
    built-in: cargo
---
preset: go
detect: [go.mod, go.work]
caches:
  # Go unpacks the rest of its module cache from these archives. A list of versions changes under its name.
  - name: modules
    shared: true
    if-file: [go.sum, go.work.sum]
    unless: [vendor/modules.txt]
    paths: ["$(go env GOMODCACHE)/cache/download"]
    exclude: ["{paths}/**/@v/list", "{paths}/sumdb", "*.lock", "*.tmp", "*.partial"]
    entries: ["{paths}/**/@v/*"]
    optional-files: [go.mod, go.sum, go.work.sum]
  # As outputs it has the sources' times, by which Go judges the files that a cached test has read.
  - name: build
    shared: true
    kind: results
    reused-as: outputs
    paths: ["$(go env GOCACHE)"]
    exclude: ["{paths}/fuzz", "{paths}/*.txt", "{paths}/README"]
    entries: ["{paths}/*/*"]
    optional-files: [go.mod, go.sum, go.work, go.work.sum]
    tools: [go version]
    built-in: go
---
preset: uv
detect: [uv.lock]
named-by: [uv sync, uv run, uv pip, uv tool, uv build, uvx, setup-uv]
caches:
  # uv unpacks each wheel into the archive, and points to it from wheels. The rest of its cache has index
  # pages, clones, and what it built from source. It would link the files into an environment, where an edit
  # changes them in the cache too.
  - name: downloads
    shared: true
    paths: ["${uv --cache-dir:-$(uv cache dir)}/wheels-v*", "${uv --cache-dir:-$(uv cache dir)}/archive-v*"]
    exclude: ["{paths}/url", "{paths}/path", "{paths}/pypi/*/*.lock", "{paths}/index/*/*/*.lock"]
    entries: ["$(uv cache dir)/archive-v*/*", "$(uv cache dir)/wheels-v*/pypi/*", "$(uv cache dir)/wheels-v*/index/*/*"]
    optional-files: [uv.lock]
    credential-files: &settings [uv.toml, pyproject.toml, "${XDG_CONFIG_HOME:-~/.config}/uv/uv.toml"]
    set-env: { UV_LINK_MODE: copy }
  # A virtual environment holds its own path and its interpreter's.
  - name: venv
    kind: installed
    if-file: [uv.lock]
    paths: ["${UV_PROJECT_ENVIRONMENT:-.venv}"]
    optional-files: [uv.lock, "**/pyproject.toml", uv.toml, .python-version]
    tools: [uv --version]
    optional-tools: [uv python find --system, python3 --version]
    env: [UV_PYTHON, UV_NO_*, UV_DEV, UV_COMPILE_BYTECODE]
    credential-files: *settings
    install: [uv sync]
    install-options:
      [--frozen, --locked, --extra=, --all-extras, --no-extra=, --dev, --no-dev, --only-dev, --group=, --no-group=,
       --only-group=, --all-groups, --no-default-groups, --all-packages, --package=, --compile-bytecode, --offline,
       --no-progress, --quiet, -q]
    built-in: uv
---
preset: poetry
detect: [poetry.lock]
named-by: [poetry install, poetry sync]
caches:
  # The other directories there hold index pages and every project's environment.
  - shared: true
    paths: ["$(poetry config cache-dir)/artifacts"]
    entries: ["{paths}/*/*/*/*"]
    optional-files: [poetry.lock]
    optional-tools: [python3 --version]
    credential-files: ["${XDG_CONFIG_HOME:-~/.config}/pypoetry/auth.toml"]
    built-in: poetry
---
preset: pip
detect: ["requirements*.txt", "requirements/*.txt", pylock.toml]
detect-top: [pyproject.toml, setup.py, Pipfile]
unless: [uv.lock, poetry.lock]
named-by: [pip install, pip3 install]
caches:
  # pip is not asked, since the one that will run is often in an environment that is not made yet. The wheels
  # that it built from source lie beside these, and keep the flags of their build.
  - shared: true
    paths:
      - ${pip --cache-dir:-${PIP_CACHE_DIR:-${XDG_CACHE_HOME:-~/.cache}/pip}}/http
      - ${pip --cache-dir:-${PIP_CACHE_DIR:-${XDG_CACHE_HOME:-~/.cache}/pip}}/http-v2
    entries: ["{paths}/?/?/?/?/?/{id}", "{paths}/?/?/?/?/?/{id}.body"]
    optional-files: ["requirements*.txt", "constraints*.txt", "requirements/*.txt", pylock.toml, pyproject.toml, setup.py, setup.cfg]
    tools: [python3 --version]
    credential-files: ["${PIP_CONFIG_FILE:-${XDG_CONFIG_HOME:-~/.config}/pip/pip.conf}", ~/.pip/pip.conf, /etc/pip.conf]
    built-in: pip
---
preset: maven
detect-top: [pom.xml]
caches:
  # Maven cannot be asked for its repository without fetching a plugin, so its variables are read. Snapshots
  # and lists of versions change under one name, and the last two exclusions record failed lookups. An entry
  # is a version's directory, which starts with a digit.
  - shared: true
    paths:
      - >-
        ${mvn -Dmaven.repo.local:-${mvnw -Dmaven.repo.local:-$(sh -c 'path=~/.m2/repository;
        for word in $MAVEN_OPTS $MAVEN_ARGS;
        do [ "${word%%=*}" != -Dmaven.repo.local ] || path=${word#*=}; done; echo "$path"')}}
      - ${MAVEN_USER_HOME:-~/.m2}/wrapper/dists
    exclude: ["*-SNAPSHOT", "maven-metadata-*", "*.lastUpdated", resolver-status.properties]
    entries: ["{paths}/**/[0-9]*", "${MAVEN_USER_HOME:-~/.m2}/wrapper/dists/*"]
    optional-files: ["**/pom.xml", .mvn/extensions.xml, .mvn/wrapper/maven-wrapper.properties, "!target/"]
    credential-files: [~/.m2/settings.xml, .mvn/settings.xml]
    built-in: maven
---
preset: gradle
detect-top: [settings.gradle, settings.gradle.kts, build.gradle, build.gradle.kts]
caches:
  # modules-2 has indexes that cannot be merged or trimmed, so it is one entry. Gradle would trust a snapshot,
  # or its list of a module's versions, for a day.
  - name: downloads
    shared: true
    paths: ["${GRADLE_USER_HOME:-~/.gradle}/caches/modules-2", "${GRADLE_USER_HOME:-~/.gradle}/wrapper/dists"]
    exclude: ["*-SNAPSHOT", "*-SNAPSHOT:*", module-versions.bin, "{paths}/resources-*", "*.lock", "*.lck", gc.properties]
    entries: ["${GRADLE_USER_HOME:-~/.gradle}/caches/modules-2", "${GRADLE_USER_HOME:-~/.gradle}/wrapper/dists/*"]
    keep-unused: forever
    optional-files:
      ["**/*.gradle", "**/*.gradle.kts", "**/gradle.lockfile", "gradle/*.toml", gradle/wrapper/gradle-wrapper.properties]
    fresh-every: 30d
    credential-files: &properties [gradle.properties, "${GRADLE_USER_HOME:-~/.gradle}/gradle.properties"]
  - name: build
    shared: true
    if-file: [gradle.properties]
    if-line: '^[[:space:]]*org\.gradle\.caching[[:space:]=:]+true[[:space:]]*$'
    or-command: [--build-cache, -Dorg.gradle.caching=true]
    kind: results
    paths: ["${GRADLE_USER_HOME:-~/.gradle}/caches/build-cache-1"]
    exclude: ["*.lock", "*.part", "*.failed", gc.properties]
    entries: ["{paths}/*"]
    optional-files: [gradle/wrapper/gradle-wrapper.properties]
    optional-tools: [java -version]
    credential-files: *properties
---
preset: ccache
detect-top: [CMakeLists.txt, CMakePresets.json, Makefile, GNUmakefile, configure.ac]
if-line: '(^|[^s])ccache'
named-by: [ccache]
or-named-in: [CC, CXX, CMAKE_C_COMPILER_LAUNCHER, CMAKE_CXX_COMPILER_LAUNCHER, CCACHE_DIR, PATH]
or-file: [meson.build]
caches:
  # Before version 4.11 ccache does not notice what -march=native stands for, and any file of a build may have
  # that flag. Its configuration may hold the password of a remote storage.
  - shared: true
    kind: results
    paths: ["$(ccache --get-config cache_dir)"]
    exclude: [ccache.conf, stats, CACHEDIR.TAG, tmp/, lock/, "*.lock", "*.tmp.*", .cleaned]
    entries: ["{paths}/?/?/*R", "{paths}/?/?/*M"]
    tools: [ccache --version]
    optional-tools: [cc --version]
    processor: true
    built-in: ccache
---
preset: cmake
detect-top: [CMakeLists.txt]
caches:
  # CMakeCache.txt keeps the first value of each option and flag, so other CMake files start afresh.
  - kind: outputs
    paths: [build, _build, out/build]
    found-by: CMakeCache.txt
    optional-files: ["**/CMakeLists.txt", "**/*.cmake", CMakePresets.json]
    same-files: true
    tools: [cmake --version]
    optional-tools: [ninja --version]
    env:
      [CC, CXX, CFLAGS, CXXFLAGS, LDFLAGS, CMAKE_BUILD_TYPE, CMAKE_GENERATOR, CMAKE_PREFIX_PATH, CMAKE_TOOLCHAIN_FILE]
    fresh-every: 30d
---
preset: meson
detect-top: [meson.build]
caches:
  # A wrap file has the digest of its archive.
  - name: downloads
    if-file: [subprojects]
    paths: ["${MESON_PACKAGE_CACHE_DIR:-subprojects/packagecache}"]
    entries: ["{paths}/*"]
    optional-files: ["subprojects/*.wrap"]
  # Meson keeps the first value of each option too, and its logs hold the whole environment.
  - kind: outputs
    paths: [builddir]
    found-by: meson-info/meson-info.json
    exclude: ["**/meson-logs/*"]
    optional-files: ["**/meson.build", meson.options, meson_options.txt, "subprojects/*.wrap"]
    same-files: true
    tools: [meson --version]
    optional-tools: [ninja --version]
    env: [CC, CXX, CFLAGS, CXXFLAGS, CPPFLAGS, LDFLAGS, PKG_CONFIG_PATH]
    fresh-every: 30d
---
preset: make
detect-top: [Makefile, GNUmakefile, makefile]
if-text: [-MMD, -MD]
unless: [CMakeLists.txt]
caches:
  # Only a makefile that has the compiler list its headers can be trusted to rebuild after one has changed.
  # make does not notice other rules or flags, so those start afresh.
  - kind: outputs
    guessed: true
    paths: [build, _build, obj, out, bin]
    optional-files: ["**/Makefile", GNUmakefile, makefile, "**/*.mk"]
    same-files: true
    tools: [make --version]
    env: [CC, CXX, CFLAGS, CXXFLAGS, CPPFLAGS, LDFLAGS, LDLIBS]
    fresh-every: 30d
---
preset: bundler
detect: [Gemfile.lock, gems.locked]
detect-top: [Gemfile, gems.rb]
caches:
  # Beside these Bundler keeps lists of versions, clones, and the extensions that it has compiled.
  - name: downloads
    shared: true
    paths:
      - ${BUNDLE_USER_CACHE:-${BUNDLE_USER_HOME:-~/.bundle}/cache}/gems
      - ${XDG_CACHE_HOME:-~/.cache}/gem/gems
    entries: ["{paths}/*/*"]
    optional-files: &files [Gemfile, Gemfile.lock, gems.rb, gems.locked, "*.gemspec"]
    credential-files: &settings
      - ${BUNDLE_APP_CONFIG:-.bundle}/config
      - ${BUNDLE_USER_CONFIG:-${BUNDLE_USER_HOME:-~/.bundle}/config}
      - ~/.gem/credentials
      - Gemfile
    built-in: bundler
  - name: gems
    kind: installed
    if-file: [Gemfile.lock, gems.locked]
    paths: ["${BUNDLE_PATH:-vendor/bundle}"]
    optional-files: *files
    tools: [ruby --version]
    env: [BUNDLE_WITH, BUNDLE_WITHOUT, BUNDLE_ONLY, BUNDLE_GEMFILE, BUNDLE_BUILD__*, BUNDLE_FORCE_RUBY_PLATFORM]
    system: true
    credential-files: *settings
---
preset: composer
detect: [composer.lock]
detect-top: [composer.json]
caches:
  # The directories beside this one hold lists of versions, and clones.
  - name: downloads
    shared: true
    paths: ["$(composer config --no-plugins --no-scripts --no-interaction cache-files-dir)"]
    entries: ["{paths}/*/*/*"]
    optional-files: [composer.json, composer.lock]
    credential-files: &auth
      - auth.json
      - composer.json
      - ${COMPOSER_HOME:-${XDG_CONFIG_HOME:-~/.config}/composer}/auth.json
      - ~/.composer/auth.json
    built-in: composer
  # An install also runs scripts and plugins, and lists the project's own classes, so it is never skipped.
  - name: vendor
    kind: installed
    if-file: [composer.lock]
    paths: ["${COMPOSER_VENDOR_DIR:-vendor}"]
    optional-files: [composer.json, composer.lock, "patches/**"]
    tools: [php -r "echo PHP_VERSION;"]
    env: [COMPOSER_NO_DEV]
    relocatable: true
    credential-files: *auth
---
preset: nuget
detect-top: ["*.sln", "*.slnx", "*.csproj", "*.fsproj", "*.vbproj"]
caches:
  # Lists of versions are kept elsewhere.
  - shared: true
    paths: ["${dotnet --packages:-${NUGET_PACKAGES:-${DOTNET_CLI_HOME:-~}/.nuget/packages}}"]
    entries: ["{paths}/*/*"]
    optional-files:
      ["**/packages.lock.json", "**/*.csproj", "**/*.fsproj", "**/*.vbproj", "**/Directory.*.props", global.json,
       .config/dotnet-tools.json]
    credential-files:
      ["[Nn]u[Gg]et.[Cc]onfig", ~/.nuget/NuGet/NuGet.Config, ~/.config/NuGet/NuGet.Config]
    built-in: nuget
---
preset: bun
detect: [bun.lock, bun.lockb]
caches:
  # Beside the packages lie lists of versions, clones, archives that Bun knows only by a path or a URL, and
  # symlinks to this agent's paths.
  - name: downloads
    shared: true
    paths: ["${bun --cache-dir:-${$(bun pm cache):-${BUN_INSTALL_CACHE_DIR:-~/.bun/install/cache}}}"]
    exclude:
      ["{paths}/*.npm", "{paths}/*.git", "@T@*", "{paths}/*:", "{paths}/.*", "{paths}/links", "{paths}/[!@]*/*@@@*",
       "{paths}/@*/*/*@@@*"]
    entries: ["{paths}/[!@]*", "{paths}/@G*@*", "{paths}/@*/*"]
    optional-files: [bun.lock, bun.lockb]
    credential-files: &bunfig [bunfig.toml, .npmrc, "${XDG_CONFIG_HOME:-~}/.bunfig.toml", ~/.npmrc]
    built-in: bun
  - name: modules
    kind: installed
    members: package.json
    member-paths: [node_modules]
    exclude:
      ["**/node_modules/.cache", "**/node_modules/.tmp", "**/node_modules/.vite*", "**/node_modules/*.tsbuildinfo",
       "**/node_modules/.*/*.tsbuildinfo"]
    optional-files:
      [bun.lock, bun.lockb, "**/package.json", "patches/**",
       "**/package-lock.json", "**/pnpm-lock.yaml", "**/yarn.lock"]
    config-files: *bunfig
    credential-files: *bunfig
    tools: [bun --version]
    optional-tools: [node --version]
    env: [NODE_ENV, BUN_CONFIG_*, npm_config_*, NPM_CONFIG_*]
    relocatable: true
    install: [bun install, bun i, bun ci]
    install-options:
      [--frozen-lockfile, --production, -p, --omit=, --ignore-scripts, --filter=, --linker=, --backend=, --registry=,
       --no-save, --no-progress, --no-summary, --silent, --quiet, --verbose]
    built-in: node
---
preset: deno
detect: [deno.lock]
detect-top: [deno.json, deno.jsonc]
caches:
  # The rest of Deno's directory has databases, and what programs have stored.
  - shared: true
    paths: ["${DENO_DIR:-${XDG_CACHE_HOME:-~/.cache}/deno}/npm", "${DENO_DIR:-${XDG_CACHE_HOME:-~/.cache}/deno}/remote"]
    entries: ["{paths}/*/*/**/[0-9]*.*.*"]
    optional-files: [deno.lock, deno.json, deno.jsonc]
    credential-files: [.npmrc, ~/.npmrc]
    built-in: deno
---
preset: mix
detect: [mix.lock]
detect-top: [mix.exs]
caches:
  # Hex compares each archive with the registry's digest. Its list of versions and its keys lie beside them.
  - name: downloads
    shared: true
    paths: ["${HEX_HOME:-~/.hex}/packages", "${XDG_CACHE_HOME:-~/.cache}/hex/packages"]
    entries: ["{paths}/*/*"]
    optional-files: [mix.lock, mix.exs]
    credential-files: &hex ["${HEX_HOME:-~/.hex}/hex.config", "${XDG_CONFIG_HOME:-~/.config}/hex/hex.config"]
  # Some dependencies are built where they lie.
  - name: build
    kind: outputs
    paths: ["${MIX_DEPS_PATH:-deps}", "${MIX_BUILD_ROOT:-_build}"]
    optional-files: [mix.lock, "**/mix.exs"]
    tools: [elixir --version]
    env: [MIX_ENV, MIX_TARGET, ERL_COMPILER_OPTIONS, ELIXIR_ERL_OPTIONS]
    fresh-every: 30d
    credential-files: *hex
---
preset: stack
detect-top: [stack.yaml]
caches:
  # Pantry is one database. Only the lock file says which revision of a package or snapshot is meant.
  - name: downloads
    shared: true
    if-file: [stack.yaml.lock]
    paths: ["${stack --stack-root:-${STACK_ROOT:-~/.stack}}/pantry"]
    exclude: ["*-lock"]
    entries: none
    optional-files: [stack.yaml, stack.yaml.lock]
    tools: [stack --numeric-version]
    fresh-every: 30d
    credential-files: &settings ["${STACK_ROOT:-~/.stack}/config.yaml", "${STACK_ROOT:-~/.stack}/upload/credentials.json"]
  # Stack builds only packages that cannot change into a snapshot, which it names by their sources and options.
  - name: dependencies
    shared: true
    kind: results
    paths: &built
      - ${stack --stack-root:-${STACK_ROOT:-~/.stack}}/snapshots
      - ${stack --stack-root:-${STACK_ROOT:-~/.stack}}/stack.sqlite3
      - ${stack --stack-root:-${STACK_ROOT:-~/.stack}}/setup-exe-cache
      - ${stack --stack-root:-${STACK_ROOT:-~/.stack}}/programs
    exclude: ["{paths}/*/*.tar.*"]
    entries: *built
    keep-unused: forever
    optional-files: [stack.yaml, stack.yaml.lock, "**/package.yaml", "**/*.cabal"]
    tools: [stack --numeric-version]
    env: [HOME, STACK_YAML]
    system: true
    fresh-every: 30d
    credential-files: *settings
  - name: work
    kind: outputs
    paths: [.stack-work]
    members: "*.cabal"
    member-paths: [.stack-work]
    optional-files: [stack.yaml, stack.yaml.lock, "**/package.yaml", "**/*.cabal"]
    tools: [stack --numeric-version]
    env: [HOME, STACK_YAML]
    fresh-every: 30d
---
preset: cabal
detect-top: [cabal.project, "*.cabal"]
caches:
  # The help says whether cabal uses ~/.cabal. Any other question would have it write its configuration.
  - name: downloads
    shared: true
    paths:
      - ${CABAL_DIR:-${$(sh -c 'cabal --help | grep -o "/.*/[.]cabal/"'):-${XDG_CACHE_HOME:-~/.cache}/cabal}}/packages
    exclude: ["{paths}/*/0?-index*", "{paths}/*/*.json", "{paths}/*/hackage-security-lock", "*.log"]
    entries: ["{paths}/*/*/*"]
    optional-files: &files ["cabal.project*", "**/*.cabal"]
    credential-files: &settings ["${CABAL_CONFIG:-${CABAL_DIR:-~/.cabal}/config}", "${XDG_CONFIG_HOME:-~/.config}/cabal/config"]
  # cabal names a package by its sources and options. Each compiler's packages share an index.
  - name: store
    shared: true
    kind: results
    paths:
      - "${cabal --store-dir:-${CABAL_DIR:-${$(sh -c 'cabal --help | grep -o \"/.*/[.]cabal/\"'):-\
         ${XDG_STATE_HOME:-~/.local/state}/cabal}}/store}"
    exclude: ["{paths}/*/incoming/*"]
    entries: ["{paths}/*"]
    keep-unused: forever
    optional-files: *files
    tools: [cabal --numeric-version]
    optional-tools: [ghc --numeric-version]
    env: [HOME]
    system: true
    fresh-every: 30d
    credential-files: *settings
  - name: dist
    kind: outputs
    paths: ["${cabal --builddir:-dist-newstyle}"]
    optional-files: *files
    tools: [cabal --numeric-version]
    optional-tools: [ghc --numeric-version]
    env: [HOME]
    fresh-every: 30d
    credential-files: *settings
---
preset: sbt
detect-top: [build.sbt]
caches:
  # sbt fetches itself through Coursier too. Snapshots, lists of versions and failed lookups are left out.
  - shared: true
    paths: ["${COURSIER_CACHE:-${XDG_CACHE_HOME:-~/.cache}/coursier/v1}"]
    exclude: ["*SNAPSHOT*", "*maven-metadata.xml*", "*.directory*", "*.error", "*.lock", "*.part"]
    entries: ["{paths}/*/*/**/[0-9]*"]
    optional-files: ["**/*.sbt", project/build.properties, "project/*.scala", "!target/"]
    credential-files:
      ["${SBT_CREDENTIALS:-~/.sbt/.credentials}", ~/.ivy2/.credentials, "~/.sbt/*/*.sbt", ~/.sbt/repositories,
       "${XDG_CONFIG_HOME:-~/.config}/coursier/credentials.properties"]
---
preset: pixi
detect: [pixi.lock]
detect-top: [pixi.toml]
caches:
  - name: downloads
    shared: true
    paths: ["${PIXI_CACHE_DIR:-${RATTLER_CACHE_DIR:-${XDG_CACHE_HOME:-~/.cache}/rattler/cache}}/pkgs"]
    exclude: ["{paths}/.*"]
    entries: ["{paths}/*"]
    optional-files: [pixi.lock]
    credential-files: &auth ["${RATTLER_AUTH_FILE:-~/.rattler/credentials.json}", pixi.toml, .pixi/config.toml]
    built-in: pixi
  # An environment holds its own path.
  - name: envs
    kind: installed
    if-file: [pixi.lock]
    paths: [.pixi/envs]
    optional-files: [pixi.lock, pixi.toml, pyproject.toml]
    tools: [pixi --version]
    credential-files: *auth
---
preset: terraform
detect: [.terraform.lock.hcl]
caches:
  # Terraform and OpenTofu check a provider against the lock file. Their .terraform has the backend's credentials.
  - shared: true
    paths: ["${TF_PLUGIN_CACHE_DIR:-~/.terraform.d/plugin-cache}"]
    exclude: ["{paths}/*/*/*/*/*.lock"]
    entries: ["{paths}/*/*/*/*/*"]
    optional-files: [.terraform.lock.hcl]
    credential-files: ["${TF_CLI_CONFIG_FILE:-~/.terraformrc}", ~/.tofurc, ~/.terraform.d/credentials.tfrc.json]
    built-in: terraform
---
preset: zig
detect-top: [build.zig]
caches:
  - name: downloads
    shared: true
    if-file: [build.zig.zon]
    if-text: .hash
    paths: ["${zig --global-cache-dir:-${ZIG_GLOBAL_CACHE_DIR:-${XDG_CACHE_HOME:-~/.cache}/zig}}/p"]
    entries: ["{paths}/*"]
    optional-files: ["**/build.zig.zon"]
  # Zig builds its own runtime and C libraries here. A manifest in h is no good without its outputs in o.
  - name: runtime
    shared: true
    kind: results
    paths:
      - ${zig --global-cache-dir:-${ZIG_GLOBAL_CACHE_DIR:-${XDG_CACHE_HOME:-~/.cache}/zig}}/h
      - ${zig --global-cache-dir:-${ZIG_GLOBAL_CACHE_DIR:-${XDG_CACHE_HOME:-~/.cache}/zig}}/o
      - ${zig --global-cache-dir:-${ZIG_GLOBAL_CACHE_DIR:-${XDG_CACHE_HOME:-~/.cache}/zig}}/b
    entries: none
    tools: [zig version]
    fresh-every: 30d
    built-in: zig
  # The project's own cache also has the results of tests and of other programs, which may read anything.
  - name: build
    kind: outputs
    paths: ["${zig --cache-dir:-${ZIG_LOCAL_CACHE_DIR:-.zig-cache}}", zig-out]
    exclude: ["{paths}/tmp"]
    optional-files: ["**/build.zig.zon"]
    tools: [zig version]
    fresh-every: 30d
---
preset: pre-commit
detect-top: [.pre-commit-config.yaml]
caches:
  # A database names the hooks' clones by their absolute paths. The patches are a checkout's unstaged changes.
  - shared: true
    kind: results
    paths: ["${PRE_COMMIT_HOME:-${XDG_CACHE_HOME:-~/.cache}/pre-commit}"]
    exclude: ["{paths}/patch*", "{paths}/pre-commit.log", "{paths}/.lock"]
    entries: none
    optional-files: [.pre-commit-config.yaml]
    same-files: true
    optional-tools: [python3 --version]
    env: [HOME]
    fresh-every: 7d
    credential-files: ["${PIP_CONFIG_FILE:-${XDG_CONFIG_HOME:-~/.config}/pip/pip.conf}", ~/.npmrc]
    built-in: pre-commit
---
preset: playwright
detect-top: [package.json, pyproject.toml, "requirements*.txt"]
if-text: playwright
or-file: ["playwright.config.*"]
named-by: [playwright]
caches:
  # The links name this agent's checkouts, and a browser's profile has its cookies.
  - shared: true
    paths: ["${PLAYWRIGHT_BROWSERS_PATH:-${XDG_CACHE_HOME:-~/.cache}/ms-playwright}"]
    exclude: ["{paths}/.*", "{paths}/__dirlock", "{paths}/mcp-*", "{paths}/*/DEPENDENCIES_VALIDATED"]
    entries: ["{paths}/*"]
    optional-files: [package-lock.json, pnpm-lock.yaml, yarn.lock, bun.lock, uv.lock, poetry.lock, "requirements*.txt"]
---
preset: cypress
detect-top: [package.json]
if-text: '"cypress":'
or-file: ["cypress.config.*"]
named-by: [cypress]
caches:
  # Cypress notes that it could start, which depends on the agent's libraries.
  - shared: true
    paths: ["${CYPRESS_CACHE_FOLDER:-${XDG_CACHE_HOME:-~/.cache}/Cypress}"]
    exclude: ["{paths}/*/binary_state.json"]
    entries: ["{paths}/*"]
    optional-files: [package-lock.json, pnpm-lock.yaml, yarn.lock, bun.lock]
    env: [CYPRESS_INSTALL_BINARY]
---
preset: next
detect: [package.json]
if-text: next build
or-file: ["next.config.*"]
caches:
  # The rest of .next/cache has fetched data, images, the type checker's record and the keys of the build.
  # Turbopack's cache has those keys too, and every variable of the job, compressed where no search finds them.
  - kind: results
    paths: [.next/cache/webpack, .next/cache/swc]
    exclude: ["*.gz", "*.old"]
    entries: none
    optional-files: [package.json, package-lock.json, pnpm-lock.yaml, yarn.lock, bun.lock]
    config-files: ["patches/**", ".yarn/patches/**"]
    optional-tools: [node --version]
    relocatable: false
    fresh-every: 30d
    credential-files: [".env*", .next/cache/.rscinfo, .next/cache/.previewinfo]
    built-in: next
---
preset: turbo
detect-top: [turbo.json, turbo.jsonc]
caches:
  # A task's hash does not cover the version of Node.js. A manifest has the times of this checkout's outputs.
  - kind: results
    paths: ["${turbo --cache-dir:-${TURBO_CACHE_DIR:-.turbo/cache}}"]
    exclude: ["*-manifest.json", "*.tmp"]
    entries: ["{paths}/{id}.tar.zst", "{paths}/{id}-meta.json"]
    optional-files: [turbo.json, turbo.jsonc]
    optional-tools: [node --version]
    credential-files: [.turbo/config.json, "${XDG_CONFIG_HOME:-~/.config}/turborepo/config.json"]
---
preset: mypy
detect-top: [pyproject.toml, setup.cfg]
if-text: ["[tool.mypy]", "[mypy]"]
or-file: [mypy.ini, .mypy.ini]
named-by: [mypy]
caches:
  # mypy checks its own version, its options and its plugins.
  - kind: results
    paths: ["${mypy --cache-dir:-${MYPY_CACHE_DIR:-.mypy_cache}}"]
    entries: none
    optional-files: [mypy.ini, .mypy.ini, pyproject.toml, setup.cfg]
    optional-tools: [python3 --version]
    fresh-every: 30d
    built-in: mypy
---
preset: golangci-lint
detect-top: [.golangci.yml, .golangci.yaml, .golangci.toml, .golangci.json]
named-by: [golangci-lint]
caches:
  # Its findings name files by their absolute paths.
  - shared: true
    kind: results
    paths: ["${GOLANGCI_LINT_CACHE:-${XDG_CACHE_HOME:-~/.cache}/golangci-lint}"]
    exclude: ["{paths}/*.txt", "{paths}/README"]
    entries: ["{paths}/*/*"]
    optional-files: [go.mod, go.sum]
    config-files: [".golangci.*"]
    optional-tools: [go version]
    relocatable: false
---
preset: sccache
detect-top: [Cargo.toml, .cargo/config.toml, CMakeLists.txt, CMakePresets.json, Makefile, meson.build]
if-text: sccache
named-by: [sccache]
or-named-in:
  [RUSTC_WRAPPER, CARGO_BUILD_RUSTC_WRAPPER, CC, CXX, CMAKE_C_COMPILER_LAUNCHER, CMAKE_CXX_COMPILER_LAUNCHER, SCCACHE_DIR]
caches:
  # The server writes a result under a temporary name, so it need not be stopped for the save. Its notes on the
  # preprocessor would miss a new header that hides one later in the include path.
  - shared: true
    kind: results
    paths: ["${SCCACHE_DIR:-${XDG_CACHE_HOME:-~/.cache}/sccache}"]
    exclude: ["{paths}/preprocessor", ".sccachetmp*", ".tmp*"]
    entries: ["{paths}/?/?/*"]
    optional-tools: [cc --version, rustc --version]
    processor: true
    credential-files: ["${SCCACHE_CONF:-${XDG_CONFIG_HOME:-~/.config}/sccache/config}"]
---
preset: vcpkg
detect-top: [vcpkg.json]
named-by: [vcpkg install]
caches:
  # vcpkg names a binary by its port, its triplet and the compiler. A port may also look at the system's libraries.
  - shared: true
    kind: results
    paths: ["${VCPKG_DEFAULT_BINARY_CACHE:-${XDG_CACHE_HOME:-~/.cache}/vcpkg/archives}"]
    entries: ["{paths}/*/*"]
    optional-files: [vcpkg.json, vcpkg-configuration.json]
    env: [CC, CXX, CFLAGS, CXXFLAGS, LDFLAGS]
    system: true
