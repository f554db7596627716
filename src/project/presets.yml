# The presets, one document each, built into the program. A cache is written as in .cachepipe.yml, and its
# name, if any, follows the preset's. cachepipe-config(5) has a summary, which a test holds to this list.
#
# A preset is detected in a directory by:
#   detect        a file of this name;
#   detect-top    the same, unless the preset was detected in a directory above;
#   if-text       which must hold one of these texts,
#   or-named-in   or else the text must be in the command of `run`, or in NAME=VALUE for one of these variables;
#   unless        and no file of this name beside it.
#
# A preset's cache may also have:
#   if-file, if-text   It is left out unless one of these files is there, and the first of them holds one of
#                      these texts. A cache that has nothing to hold would never be a hit.
#   unless             It is left out if one of these files is there.
#   guessed            Its paths are only customary, so they count only where git ignores them.
#   shared             Its paths are the same for all projects, so a monorepo has one for all of them.
#
# A cache that is restored clean has no exclusions: what is spared keeps its sources' times from going back.
# No path here holds a tool's credentials.
---
preset: npm
detect: [package-lock.json, npm-shrinkwrap.json]
unless: [pnpm-lock.yaml, yarn.lock]
caches:
  - name: downloads
    shared: true
    if-file: [package-lock.json, npm-shrinkwrap.json]
    if-text: '"integrity"'
    paths: ["$(npm config get cache)/_cacache", "!$(npm config get cache)/_cacache/tmp"]
    optional-files: [package-lock.json, npm-shrinkwrap.json]
    fresh-every: 30d
  - name: modules
    kind: installed
    members: package.json
    member-paths: [node_modules]
    optional-files: [package-lock.json, npm-shrinkwrap.json, "**/package.json", .npmrc, "patches/**"]
    tools: [node --version]
    env: [NODE_ENV]
    relocatable: true
---
preset: pnpm
detect: [pnpm-lock.yaml]
caches:
  # The store's list of projects is links to checkouts on the agent that saved it.
  - name: store
    shared: true
    if-file: [pnpm-lock.yaml]
    if-text: "resolution:"
    paths: ["$(pnpm store path)", "!$(pnpm store path)/projects"]
    optional-files: [pnpm-lock.yaml]
    fresh-every: 30d
  # node_modules records where the store is, and pnpm refuses it beside another.
  - name: modules
    kind: installed
    members: package.json
    member-paths: [node_modules]
    optional-files: [pnpm-lock.yaml, pnpm-workspace.yaml, "**/package.json", .npmrc, "patches/**"]
    tools: [node --version, pnpm store path]
    env: [NODE_ENV]
---
preset: yarn
detect: [yarn.lock]
if-text: yarn lockfile v1
unless: [pnpm-lock.yaml]
caches:
  - name: downloads
    shared: true
    if-file: [yarn.lock]
    if-text: resolved
    paths: ["$(yarn cache dir)", "!$(yarn cache dir)/.tmp"]
    optional-files: [yarn.lock]
    fresh-every: 30d
  - name: modules
    kind: installed
    members: package.json
    member-paths: [node_modules]
    optional-files: [yarn.lock, "**/package.json", .yarnrc, .npmrc, "patches/**"]
    tools: [node --version, yarn --version]
    env: [NODE_ENV]
    relocatable: true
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
    optional-files: [yarn.lock]
    fresh-every: 30d
  # .pnp.cjs holds the way from the checkout to the cache.
  - name: modules
    kind: installed
    paths: [.pnp.cjs, .pnp.data.json, .pnp.loader.mjs, .yarn/cache, .yarn/install-state.gz, .yarn/unplugged]
    members: package.json
    member-paths: [node_modules]
    optional-files: [yarn.lock, "**/package.json", .yarnrc.yml, ".yarn/patches/**"]
    tools: [node --version, yarn --version, yarn config get cacheFolder]
---
preset: cargo
detect: [Cargo.lock]
detect-top: [Cargo.toml]
caches:
  # Cargo unpacks registry/src and git/checkouts from these. FETCH_HEAD would hold a URL's password.
  - name: downloads
    shared: true
    if-file: [Cargo.lock, Cargo.toml]
    if-text: ['source = "', "dependencies]"]
    paths:
      - ${CARGO_HOME:-~/.cargo}/registry/index
      - ${CARGO_HOME:-~/.cargo}/registry/cache
      - ${CARGO_HOME:-~/.cargo}/git/db
      - "!FETCH_HEAD"
    optional-files: [Cargo.lock, Cargo.toml]
    tools: [cargo --version]
    fresh-every: 30d
  - name: target
    kind: outputs
    paths: ["${CARGO_TARGET_DIR:-${CARGO_BUILD_TARGET_DIR:-target}}"]
    optional-files: [Cargo.lock, "**/Cargo.toml", .cargo/config.toml, rust-toolchain, rust-toolchain.toml]
    tools: ["${RUSTC:-rustc} -vV"]
    optional-tools: ["${CC:-cc} --version"]
    env: [RUSTFLAGS, CARGO_ENCODED_RUSTFLAGS, CARGO_BUILD_TARGET, CARGO_INCREMENTAL, CFLAGS, CXXFLAGS]
    clean: true
    fresh-every: 30d
---
preset: go
detect: [go.mod, go.work]
caches:
  # cache/vcs holds clones, with the URLs that they came from.
  - name: modules
    shared: true
    if-file: [go.sum, go.work.sum]
    unless: [vendor/modules.txt]
    paths: ["$(go env GOMODCACHE)", "!$(go env GOMODCACHE)/cache/vcs", "!$(go env GOMODCACHE)/cache/lock"]
    optional-files: [go.mod, go.sum, go.work.sum]
    fresh-every: 30d
  # Go finds its results by content, and drops those unused for five days. Sources matter to cached tests,
  # which go by the times of the files that they read. It does not notice another C compiler.
  - name: build
    shared: true
    kind: outputs
    paths: ["$(go env GOCACHE)"]
    optional-files: [go.mod, go.sum, go.work, go.work.sum]
    tools: [go version, go env GOOS GOARCH CGO_ENABLED]
    optional-tools: ["${CC:-cc} --version"]
---
preset: uv
detect: [uv.lock]
caches:
  - name: downloads
    shared: true
    paths: ["$(uv cache dir)", "!$(uv cache dir)/.tmp*", "!$(uv cache dir)/git-v*"]
    optional-files: [uv.lock]
    fresh-every: 30d
  # A virtual environment holds its own path and its interpreter's.
  - name: venv
    kind: installed
    paths: ["${UV_PROJECT_ENVIRONMENT:-.venv}"]
    optional-files: [uv.lock, "**/pyproject.toml", .python-version]
    tools: [uv --version]
    optional-tools: [uv python find --system, python3 --version]
    env: [UV_PYTHON]
---
preset: poetry
detect: [poetry.lock]
caches:
  # The third directory there, virtualenvs, holds every project's environment.
  - shared: true
    paths: ["$(poetry config cache-dir)/artifacts", "$(poetry config cache-dir)/cache"]
    optional-files: [poetry.lock]
    optional-tools: [python3 --version]
    fresh-every: 30d
---
preset: pip
detect: ["requirements*.txt", pylock.toml]
unless: [uv.lock, poetry.lock]
caches:
  # pip is not asked, since the one that will run is often in an environment that is not made yet.
  - shared: true
    paths:
      - ${PIP_CACHE_DIR:-${XDG_CACHE_HOME:-~/.cache}/pip}
      - "!${PIP_CACHE_DIR:-${XDG_CACHE_HOME:-~/.cache}/pip}/selfcheck"
    optional-files: ["requirements*.txt", "constraints*.txt", "requirements/*.txt", pylock.toml, pyproject.toml]
    tools: [python3 --version]
    fresh-every: 30d
---
preset: maven
detect-top: [pom.xml]
caches:
  # Maven cannot be asked for its repository without fetching a plugin, so its variables are read.
  # Snapshots change under one name, and the project's own are among them. The other two record failed lookups.
  - shared: true
    paths:
      - >-
        $(sh -c 'path=~/.m2/repository; for word in $MAVEN_OPTS $MAVEN_ARGS;
        do [ "${word%%=*}" != -Dmaven.repo.local ] || path=${word#*=}; done; echo "$path"')
      - ${MAVEN_USER_HOME:-~/.m2}/wrapper/dists
      - "!*-SNAPSHOT"
      - "!*.lastUpdated"
      - "!resolver-status.properties"
    optional-files: ["**/pom.xml", .mvn/extensions.xml, .mvn/wrapper/maven-wrapper.properties, "!target/"]
    optional-tools: [java -version]
    fresh-every: 30d
---
preset: gradle
detect-top: [settings.gradle, settings.gradle.kts, build.gradle, build.gradle.kts]
caches:
  - name: downloads
    shared: true
    paths:
      - ${GRADLE_USER_HOME:-~/.gradle}/caches/modules-2
      - ${GRADLE_USER_HOME:-~/.gradle}/wrapper/dists
      - "!*.lock"
      - "!*.lck"
      - "!gc.properties"
    optional-files:
      ["**/*.gradle", "**/*.gradle.kts", "**/gradle.lockfile", "gradle/*.toml", gradle/wrapper/gradle-wrapper.properties]
    optional-tools: [java -version]
    fresh-every: 30d
  # The build cache goes by content, so the sources' times do not matter.
  - name: build
    shared: true
    if-file: [gradle.properties]
    if-text: [org.gradle.caching=true, org.gradle.caching = true]
    kind: outputs
    paths: ["${GRADLE_USER_HOME:-~/.gradle}/caches/build-cache-1", "!*.lock", "!gc.properties"]
    optional-files: [gradle/wrapper/gradle-wrapper.properties]
    optional-tools: [java -version]
    sources: []
    relocatable: true
    fresh-every: 30d
---
preset: ccache
detect-top: [CMakeLists.txt, CMakePresets.json, Makefile, GNUmakefile, meson.build, configure.ac]
if-text: ccache
or-named-in: [CC, CXX, CMAKE_C_COMPILER_LAUNCHER, CMAKE_CXX_COMPILER_LAUNCHER, CCACHE_DIR, PATH]
caches:
  # ccache goes by content, and keeps to its max_size. With -g the checkout's path is part of what it hashes.
  # Its configuration may hold the password of a remote storage.
  - shared: true
    kind: outputs
    paths: ["$(ccache --get-config cache_dir)", "!ccache.conf", "!tmp/", "!lock/", "!*.lock"]
    tools: [ccache --version]
    optional-tools: [cc --version]
    sources: []
---
preset: cmake
detect-top: [CMakeLists.txt]
caches:
  # CMakeCache.txt keeps the first value of each option and flag, so other CMake files start afresh.
  - kind: outputs
    paths: [build, _build, out/build]
    optional-files: ["**/CMakeLists.txt", "**/*.cmake", CMakePresets.json]
    same-files: true
    tools: [cmake --version]
    optional-tools: ["${CC:-cc} --version", "${CXX:-c++} --version", clang --version, ninja --version]
    env:
      [CC, CXX, CFLAGS, CXXFLAGS, LDFLAGS, CMAKE_BUILD_TYPE, CMAKE_GENERATOR, CMAKE_PREFIX_PATH, CMAKE_TOOLCHAIN_FILE]
    clean: true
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
    optional-tools: ["${CC:-cc} --version", "${CXX:-c++} --version"]
    env: [CC, CXX, CFLAGS, CXXFLAGS, CPPFLAGS, LDFLAGS, LDLIBS]
    clean: true
    fresh-every: 30d
