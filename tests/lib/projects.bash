# Small projects for the real make, CMake, Cargo and Go, which need no network. Load repository.bash too.
#
# Whatever the tool, a project has the units a, b and app, which depends on both. b reads a symlink to one of
# two variants, and app takes in every plugin that a glob finds. The program prints what it was built from:
#
#	a=1 b=1 variant=one toolchain=1 plugins=x,y,
#
# shellcheck disable=SC2016,SC2034 # The texts are for other programs, and the variables for the tests.

# rustup would look for its toolchains in the test's own HOME.
use_rust() {
	local sysroot

	need cargo rustc
	sysroot=$(HOME=$(getent passwd "$EUID" | cut -d : -f 6) RUSTUP_AUTO_INSTALL=0 rustc --print sysroot)
	export PATH=$SUITE/bin:$sysroot/bin:$PATH CARGO_NET_OFFLINE=true
}

use_go() {
	need go
	export GOPROXY=off GOTOOLCHAIN=local GOTELEMETRY=off GOFLAGS=-buildvcs=false CGO_ENABLED=0
}

c_value() {
	put "src/$1.h" "#define ${1^^} \"$2\""
}

c_plugin() {
	put "plugins/$1.c" '#include <string.h>' 'extern char plugins[];' \
		"__attribute__((constructor)) static void add(void) { plugins['$1'] = 1; }"
}

c_sources() {
	LINK=src/variant.h VARIANTS=../variants/%s.h
	put variants/one.h '#define VARIANT "one"'
	put variants/two.h '#define VARIANT "two"'
	put src/a.c '#include "a.h"' 'const char *a = A;'
	put src/b.c '#include "b.h"' '#include "variant.h"' 'const char *b = B, *variant = VARIANT;'
	put src/app.c '#include <stdio.h>' '#include "a.h"' '#ifndef TOOLCHAIN' '#define TOOLCHAIN 1' '#endif' \
		'extern const char *b, *variant;' 'char plugins[128];' 'int main(void) {' \
		'printf("a=%s b=%s variant=%s toolchain=%d plugins=", A, b, variant, TOOLCHAIN);' \
		'for (int i = 0; i < 128; i++) if (plugins[i]) printf("%c,", i);' 'return puts("") < 0; }'
	put .gitignore /build
	OUTPUTS=(build) PROGRAM=build/app PLUGINS=plugins/%s.c VERSION=(cc --version)
}

make_project() {
	need make cc
	c_sources
	put Makefile 'OBJECTS := $(patsubst %.c,build/%.o,$(wildcard src/*.c plugins/*.c))' \
		'build/app: $(OBJECTS)' $'\t$(CC) -o $@ $(OBJECTS)' \
		'build/%.o: %.c' $'\t@mkdir -p $(@D); echo Compiling $(*F)' $'\t$(CC) -MMD -MP -c -o $@ $<' \
		'-include $(OBJECTS:.o=.d)'
	BUILD_SCRIPT='make' COMPILED='s/^Compiling \(.*\)/\1/p' LANGUAGE=c
}

cmake_project() {
	need cmake ninja cc
	c_sources
	put CMakeLists.txt 'cmake_minimum_required(VERSION 3.16)' 'project(sample C)' \
		'file(GLOB sources src/*.c plugins/*.c)' 'add_executable(app ${sources})'
	BUILD_SCRIPT='cmake -G Ninja -S . -B build && ninja -C build'
	COMPILED='s,.*Building C object .*/\(.*\)\.c\.o$,\1,p' LANGUAGE=c
}

rust_value() {
	put "$1/src/value.rs" "pub const VALUE: &str = \"$2\";"
}

rust_plugin() {
	put "app/plugins/$1.txt" "$1"
}

cargo_project() {
	local crate

	use_rust
	LINK=b/src/variant.rs VARIANTS=../../variants/%s.rs
	put Cargo.toml '[workspace]' 'members = ["a", "b", "app"]' 'resolver = "2"' '[profile.dev]' 'debug = false'
	for crate in a b app; do
		put $crate/Cargo.toml '[package]' "name = \"$crate\"" 'version = "0.1.0"' 'edition = "2021"' '[dependencies]'
	done
	printf '%s\n' 'a = { path = "../a" }' 'b = { path = "../b" }' >>app/Cargo.toml
	put variants/one.rs 'pub const VARIANT: &str = "one";'
	put variants/two.rs 'pub const VARIANT: &str = "two";'
	put a/src/lib.rs 'pub mod value;'
	put b/src/lib.rs 'pub mod value;' 'pub mod variant;'
	put app/build.rs 'fn main() {' 'let mut names: Vec<_> = std::fs::read_dir("plugins").unwrap()' \
		'.map(|item| item.unwrap().file_name().to_str().unwrap().replace(".txt", ",")).collect();' 'names.sort();' \
		'println!("cargo:rerun-if-changed=plugins");' 'println!("cargo:rustc-env=PLUGINS={}", names.concat()); }'
	put app/src/main.rs '#![allow(unknown_lints, unexpected_cfgs)]' \
		'fn main() { println!("a={} b={} variant={} toolchain={} plugins={}", a::value::VALUE,' \
		'b::value::VALUE, b::variant::VARIANT, if cfg!(other) { 2 } else { 1 }, env!("PLUGINS")); }'
	put .gitignore /target
	cargo generate-lockfile -q
	OUTPUTS=(target) PROGRAM=target/debug/app PLUGINS=app/plugins/%s.txt VERSION=(rustc -vV)
	BUILD_SCRIPT='cargo build' COMPILED='s/^ *Compiling \([a-z]*\) .*/\1/p' LANGUAGE=rust
}

go_value() {
	put "$1/value.go" "package $1" "const Value = \"$2\""
}

go_plugin() {
	put "app/$1.go" 'package main' "func init() { plugins['$1'] = true }"
}

go_project() {
	use_go
	LINK=b/variant.go VARIANTS=../variants/%s.txt
	put go.mod 'module sample' 'go 1.19'
	put variants/one.txt 'package b' 'const Variant = "one"'
	put variants/two.txt 'package b' 'const Variant = "two"'
	put b/testdata/input 'read by the test'
	put b/b_test.go 'package b' 'import ("os"; "testing")' \
		'func TestInput(t *testing.T) { if _, err := os.ReadFile("testdata/input"); err != nil { t.Fatal(err) } }'
	put app/first.go '//go:build !other' 'package main' 'const toolchain = "1"'
	put app/other.go '//go:build other' 'package main' 'const toolchain = "2"'
	put app/app.go 'package main' 'import ("os"; "sample/a"; "sample/b")' 'var plugins [128]bool' 'func main() {' \
		'line := "a=" + a.Value + " b=" + b.Value + " variant=" + b.Variant + " toolchain=" + toolchain + " plugins="' \
		'for i, has := range plugins { if has { line += string(rune(i)) + "," } }' 'os.Stdout.WriteString(line + "\n") }'
	put .gitignore /program
	# shellcheck disable=SC2088 # cachepipe expands it.
	OUTPUTS=('~/.cache/go-build') PROGRAM=./program PLUGINS=app/%s.go VERSION=(go version)
	BUILD_SCRIPT='go build -v -o program ./app' COMPILED='s,^sample/,,p' LANGUAGE=go
}

# set_value a|b VALUE, add_plugin LETTER, plugin_file LETTER and link_variant one|two edit the project.
set_value() {
	"${LANGUAGE}_value" "$@"
}

add_plugin() {
	"${LANGUAGE}_plugin" "$1"
}

plugin_file() {
	echo "${PLUGINS/\%s/$1}"
}

link_variant() {
	ln -sfn "${VARIANTS/\%s/$1}" "$LINK"
}

# start_project make|cmake|cargo|go: commits it to main in $ORIGIN, and goes there.
start_project() {
	TOOL=$1 ORIGIN=$SCRATCH/origin WORKSPACE=$SCRATCH/work/checkout
	mkdir "$ORIGIN"
	cd "$ORIGIN" || return
	start_repository
	"${TOOL}_project"
	set_value a 1
	set_value b 1
	add_plugin x
	add_plugin y
	link_variant one
	commit_all
}

# change BRANCH COMMAND...: commits what the command does in $ORIGIN. A new branch starts from main.
change() {
	cd "$ORIGIN" || return
	git switch -q "$1" 2>/dev/null || git switch -q -c "$1"
	"${@:2}"
	commit_all
	git switch -q main
}

# new_job [BRANCH]: a new clone at $WORKSPACE and a new HOME, as on a new agent.
new_job() {
	cd "$SCRATCH" || return
	rm -rf "$WORKSPACE"
	HOME=$(mktemp -d "$SCRATCH/home.XXXXXX")
	git clone -q -b "${1:-main}" "$ORIGIN" "$WORKSPACE"
	cd "$WORKSPACE" || return
}

# Puts a compiler first on PATH that has another version, and builds a program that says toolchain=2.
use_other_toolchain() {
	local name=${VERSION[0]} real

	real=$(command -v "$name")
	case $name in
	cc) put "$SCRATCH/other/cc" '#!/bin/sh' '[ "$1" != --version ] || exec echo cc 99.0' "exec $real -DTOOLCHAIN=2 \"\$@\"" ;;
	rustc) put "$SCRATCH/other/rustc" '#!/bin/sh' "case \$1 in -vV | -V | --version) $real \"\$1\" | sed '1s/\$/ other/'; exit; esac" \
		"exec $real --cfg other \"\$@\"" ;;
	go) put "$SCRATCH/other/go" '#!/bin/sh' '[ "$1" != version ] || exec echo go version go99.0' \
		"GOFLAGS=\"\$GOFLAGS -tags=other\" exec $real \"\$@\"" ;;
	esac
	chmod +x "$SCRATCH/other/$name"
	PATH=$SCRATCH/other:$PATH
}

# compiled LOG: the units that a build compiled, in order, on one line.
compiled() {
	sed -n "$COMPILED" <<<"$1" | sort -u | paste -sd ' '
}
