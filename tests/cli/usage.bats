# The command line: mistakes, help, the manual and the completions.
# shellcheck disable=SC2016,SC2154 # Other shells expand what is quoted, and bats sets $stderr.
load ../lib/harness

COMMANDS=(save restore run plan ls du rm prune inspect verify export key)

# refused WORDS ARGUMENT...: one line that holds WORDS, status 2, and nothing made.
refused() {
	run -2 cachepipe "${@:2}"
	contains "$output" "$1"
	equal "${#lines[@]}" 1
	equal "$(echo ./* "$HOME"/.c*)" "./tree $HOME/.c*"
}

# Every option in any command's help, as "--name" or, with a variable, "--name *".
options_in_help() {
	local command

	for command in "${COMMANDS[@]}"; do
		cachepipe "$command" --help
	done | sed -nE 's/^  (-., |    )(--[a-z-]+)(\[=FILE\]| [A-Z]+)? +(\*?).*/\2 \4/p' | sort -u
}

@test "a bad value exits 2, names its option and touches nothing" {
	mkdir tree
	for option in --level={0,23,-1,3x,} --workers={0,1025} --connections=0 --retries=-1 \
		--memory={0,1M,lots,99999999999T} --part-size={0,6G} --frame-size={1K,1G} --staging=disk \
		--spill-limit=-1 --spill-dir=/dev/null --split={-0.1,1.1,nan,half,0.5.5} \
		--split-granularity={0,1.5} --timeout=soon --stall-timeout=0 --trace-format=xml \
		--progress=yes --addressing=dns --max-entries=0 --max-bytes=0 --store= --clean=yes; do
		refused "${option%%=*}" run --trace trace "$option" key tree -- touch ran
	done
}

@test "options that contradict each other exit 2" {
	mkdir tree
	refused --save-on-failure run --skip-on-hit --save-on-failure key tree -- touch ran
	refused 'needs the PATHs' restore --clean key
	refused 'a PATH is needed' restore --clean key '!*.log'
	refused 'names one object' restore --fallback k "file://$PWD/object"
	refused 'can seek' restore --split 0.5 -
	refused 'both be standard input' restore --paths-from - -
	refused '--json=FILE' save --json - tree
	refused '--json=FILE' run --json key tree -- touch ran
	refused 'taken by the archive' save --trace - - tree
	refused 'save has no option --clean' save --clean key tree
}

@test "missing and surplus arguments exit 2" {
	mkdir tree
	refused 'needs a KEY' restore
	refused 'needs a PATH' save key
	refused 'is empty' save key tree ''
	refused 'needs a command' run key tree --
	refused 'needs a command' run key tree touch ran
	refused 'too many' verify key other
	refused '--older-than or --max-size' prune
	refused 'needs a value' save key tree --level
	refused "did you mean 'restore'" restor key
	run -2 cachepipe
	contains "$output" Usage:
}

@test "a file that cannot be written or read exits 2 before the job starts" {
	mkdir tree
	for option in --json --trace --outputs --paths-from; do
		refused no/file run "$option=no/file" key tree -- touch ran
	done
	refused 'cannot spill' save --staging file --spill-dir no/dir key tree
	refused no/dir save -C no/dir key tree
}

@test "--soft-fail does not hide a usage error" {
	mkdir tree
	refused UNSET restore --soft-fail '{env:UNSET}'
	refused ftp restore --soft-fail --store ftp://127.0.0.1/cache key
}

@test "a mistake does not echo the secret beside it" {
	for arguments in '--tokn=hunter2 ls' 'http://127.0.0.1/a?sig=hunter2' 'verify k hunter2' \
		'ls http://127.0.0.1/a?sig=hunter2' 'ls --store http://127.0.0.1:1 --header hunter2'; do
		read -ra words <<<"$arguments"
		run -2 cachepipe "${words[@]}" --json
		lacks "$output" hunter2
	done
}

@test "each command's help has an example that parses" {
	for command in "${COMMANDS[@]}"; do
		run -0 --separate-stderr cachepipe "$command" --help
		equal "$stderr" ''
		contains "${lines[0]}" "Usage: cachepipe $command "
		equal "$(cachepipe help "$command")" "$output"
		contains "${lines[-1]}" "  cachepipe $command "
		bash -c "${lines[-1]/cachepipe/cachepipe --version}"
	done
}

@test "--version names the libraries" {
	run -0 cachepipe --version
	for library in cachepipe libzstd libarchive libcurl OpenSSL expat jansson; do
		grep -qE "^$library [0-9]+\.[0-9]+" <<<"$output"
	done
}

@test "the manual has exactly the options and variables of the table" {
	manual=$ROOT/man/cachepipe.1
	equal "$(grep '^\.It Fl' "$manual" | grep -oP 'Fl \K-[a-z-]+' | sed 's/^/-/' | sort)" \
		"$(options_in_help | cut -d' ' -f1 | sort)"
	equal "$(grep -oP '^\.Ev CACHEPIPE_\K\w+' "$manual" | sort -u)" \
		"$(options_in_help | sed -n 's/^--\(.*\) \*$/\1/p' | tr a-z- A-Z_ | sort)"
	for command in "${COMMANDS[@]}" env keygen completions help; do
		grep -qE "^\.It Cm $command( |$)" "$manual"
	done
}

@test "the overview and the manual put the same few options first" {
	common=$(cachepipe --help | grep -oP '^      \K--[a-z-]+')
	contains "$common" --auto
	equal "$(sed -n '/^\.Sh COMMON OPTIONS/,/^\.Sh/s/^\.It Fl \([a-z-]*\).*/-\1/p' "$ROOT/man/cachepipe.1")" "$common"
}

@test "bash completes commands, options and choices" {
	complete_words() {
		bash -c 'source <(cachepipe completions bash)
			COMP_WORDS=(cachepipe "$@") COMP_CWORD=$#
			_cachepipe && echo "${COMPREPLY[*]}"' bash "$@"
	}
	equal "$(complete_words r)" 'restore run rm'
	equal "$(complete_words restore --fail)" '--fail-on-miss --fail-on-fallback'
	equal "$(complete_words save --fail)" ''
	equal "$(complete_words save --staging '')" 'memory file'
	equal "$(complete_words save --trace-format = p)" perfetto
	equal "$(complete_words run key path -- make --fail)" ''
}

@test "fish completes commands, options and choices" {
	need fish
	cachepipe completions fish >script.fish
	run -0 fish --no-config -c 'source script.fish
		for line in rest "prune --old" "save --staging f" "save --old"
			complete -C "cachepipe $line" | cut -f1
		end'
	equal "$output" $'restore\n--older-than\nfile'
}

@test "zsh completes commands, options and choices" {
	need zsh
	mkdir functions
	cachepipe completions zsh >functions/_cachepipe
	cat >drive.zsh <<-'END'
		zmodload zsh/zpty
		zpty shell zsh -f
		zpty -w shell 'fpath=($PWD/functions $fpath); autoload compinit; compinit -uD'
		zpty -w shell 'cachepipe() { print -r -- "$*" >line; exit }'
		zpty -w shell $'cachepipe rest\t--trace-f\tp\t--fail-on-m\t'
		while zpty -r shell ignored; do :; done
	END
	TERM=xterm zsh -f drive.zsh
	equal "$(<line)" 'restore --trace-format=perfetto --fail-on-miss'
}

@test "output that cannot be written is an error" {
	for command in --version 'key k' 'completions bash' 'restore -q --json k'; do
		run -1 bash -c "cachepipe $command >/dev/full"
		contains "$output" 'standard output: No space left on device'
	done
	run -1 bash -c 'cachepipe key k >&-'
	run -1 cachepipe restore --trace /dev/full k
}

@test "variables stand in for options, which win" {
	mkdir tree
	CACHEPIPE_STORE=one cachepipe save key tree
	CACHEPIPE_STORE=one cachepipe save --store two key tree
	CACHEPIPE_STORE='' cachepipe save key tree
	XDG_CACHE_HOME=$PWD/xdg cachepipe save key tree
	cachepipe save --store=~/tilde key tree
	ls {one,two,xdg/cachepipe,"$HOME"/{.cache/cachepipe,tilde}}/key.tar.zst
}

@test "-C moves paths and hashes, but not the store or the files of options" {
	mkdir -p project/tree
	echo lock >project/lock
	echo tree >list
	cachepipe save -C project --store store --paths-from list --json=report 'k-{hash:lock}'
	key=$(cd project && cachepipe key 'k-{hash:lock}')
	equal "$(jq -r .key report)" "$key"
	cachepipe restore -C new/place --store store "$key"
	same_tree project/tree new/place/tree
}

@test "a path list from Windows, with exclusions, saves what the arguments would" {
	mkdir -p a/deep 'b c'
	touch a/keep a/deep/x.log 'b c/keep'
	printf '\357\273\277# caches\r\na \r\n\r\nb c\r\n!*.log' >list
	cachepipe save --paths-from list - >listed
	cachepipe save - a 'b c' '!*.log' | cmp - listed
	cachepipe save --paths-from - - <list | cmp - listed
	run -0 cachepipe inspect --files - <listed
	contains "$output" 'b c/keep'
	lacks "$output" x.log
}

@test "a path list that names nothing does not restore everything" {
	echo '# nothing' >list
	run -2 cachepipe restore --paths-from list key
	contains "$output" 'names no PATH'
}
