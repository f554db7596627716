# Archives that must be refused, ours and other tools'. Nothing outside the chosen paths may change.
load ../lib/harness

setup() {
	harness_setup
	mkdir -p site/outside site/work
	echo precious >site/outside/file
	cp -a site before
	OUTSIDE=$PWD/site/outside
}

# refused REASON KIND ITEM...: by a restore at 1 and 4 workers, and by verify. REASON is a regular expression.
refused() {
	helper forge "$2" archive "${@:3}"
	run -1 cachepipe verify - <archive
	[[ $output =~ $1 ]] || fail "verify refused it, but not for '$1': $output"
	for workers in 1 4; do
		run -1 cachepipe restore -j "$workers" -C site/work - <archive
		[[ $output =~ $1 ]] || fail "restore refused it, but not for '$1': $output"
		same_tree before site
	done
}

refused_both() {
	local items=("${@:2}")

	refused "$1" tar "${items[@]/#cut/d:a}"
	refused "$1" native path=a "${items[@]}"
}

@test "the same archives are accepted without the offending entry" {
	helper forge tar theirs d:a "s:a/link:$OUTSIDE" f:a/file:x h:a/same:a/file
	helper forge native ours path=a d:a f:a/file:x "s:a/link:$OUTSIDE" cut h:a/same:a/file
	for archive in theirs ours; do
		cachepipe verify - <"$archive"
		cachepipe restore -C "$archive.out" - <"$archive"
		equal "$(<"$archive.out/a/same")" x
	done
}

@test "names that climb or are absolute are refused" {
	refused_both 'climbs out' d:a f:a/../../outside/file:x
	refused 'absolute name' tar d:a "f:$OUTSIDE/file:x"
	refused 'absolute name' native path=a d:a "f:$OUTSIDE/file:x" f:a/z:x
	refused 'malformed path' native path=../outside d:../outside
	refused 'malformed path' native "path=$OUTSIDE" "d:$OUTSIDE"
	refused 'malformed path' native path=.cachepipe/home/../x d:.cachepipe/home/../x
}

@test "an entry beneath a symlink is refused, whichever comes first" {
	refused_both beneath d:a "s:a/link:$OUTSIDE" f:a/link/file:x
	refused_both beneath d:a "s:a/link:$OUTSIDE" cut d:a/link/new cut f:a/link/new/file:x
	refused beneath tar f:a/link/file:x "s:a/link:$OUTSIDE"
	refused 'cannot stand there' native path=a:s "s:a:$OUTSIDE" f:a/file:x
}

@test "a hard link to a file outside, or through a symlink, is refused" {
	refused_both 'absolute name' d:a "h:a/stolen:$OUTSIDE/file"
	refused_both 'climbs out' d:a h:a/stolen:../outside/file
	refused_both "hard link to 'a/link/file'|beneath" d:a "s:a/link:$OUTSIDE" h:a/stolen:a/link/file
	refused_both "hard link to 'a/absent'" d:a h:a/stolen:a/absent
	refused 'no earlier entry of the same path' native path=a path=b d:a f:a/file:x d:b h:b/link:a/file
}

@test "a later entry of the same name is not written through an earlier symlink" {
	helper forge tar archive "s:name:$OUTSIDE/file" f:name:new "s:dir:$OUTSIDE" d:dir f:dir/file:new
	cachepipe restore -C site/work - <archive
	same_tree before/outside site/outside
	equal "$(cat site/work/name site/work/dir/file)" newnew
}

@test "entries outside the declared paths, out of order or repeated are refused" {
	refused 'outside the paths' native path=a d:a f:b:x
	refused 'outside the paths' native path=. d:. f:.cachepipe/home/.bashrc:x
	refused 'does not hold what its descriptor says' native path=a d:a f:a/z:x f:a/b:x
	refused 'does not follow from' native path=a d:a f:a/b:x cut f:a/b:y
	refused 'cannot stand there' native path=a:f d:a
}

@test "declared paths that overlap are refused" {
	refused overlap native path=a path=a/b d:a d:a/b
	refused overlap native path=a path=a d:a
}

@test "setuid and setgid bits are dropped" {
	helper forge native archive path=ours:f x:ours
	cachepipe restore - <archive
	helper forge tar archive x:theirs
	cachepipe restore - <archive
	equal "$(stat -c %a ours theirs | xargs)" '755 755'
}

@test "a symlink that one archive plants does not lead the next outside" {
	helper forge native first path=door:s "s:door:$OUTSIDE"
	helper forge native second path=door/file:f f:door/file:x
	cachepipe restore -C site/work - <first
	run -2 cachepipe restore -C site/work - <second
	contains "$output" symlink
	same_tree before/outside site/outside
}

# limited COMMAND...: with little memory and time, which a refusal must not need.
limited() (
	sanitized || ulimit -v $((400 << 10))
	ulimit -t 10
	"$@"
)

@test "sizes past the limits of the format are refused at once" {
	helper forge native archive frame-size=4000000000 path=a d:a
	run -1 limited cachepipe restore - <archive
	contains "$output" 'past the limit of 128 MiB'
	helper forge native archive claim-tar=4000000000 path=a d:a
	run -1 limited cachepipe restore - <archive
	contains "$output" 'larger than the limit'
	helper forge native whole path=a d:a
	for offset in 13 "$(($(grep -abo cpipINDX whole | cut -d: -f1) - 4))"; do
		cp whole archive
		printf '\377\377\377\177' | dd of=archive bs=1 seek="$offset" conv=notrunc status=none
		run -1 limited cachepipe restore - <archive
		contains "$output" 'past the limit'
	done
	[[ ! -e a ]]
}

@test "a name past the limits is refused" {
	refused '255 a part' tar "f:$(printf 'x%.0s' {1..256})"
	refused 'limit of 4095 bytes' tar "f:$(printf 'd/%.0s' {1..2048})file"
}

@test "more entries or bytes than the limits are refused in both directions, and an option raises them" {
	sample_tree tree
	cachepipe save - tree >ours
	tar -cf theirs tree
	for archive in ours theirs; do
		run -1 limited cachepipe restore -C out --max-entries 10 - <"$archive"
		contains "$output" --max-entries
		run -1 limited cachepipe restore -C out --max-bytes 100K - <"$archive"
		contains "$output" --max-bytes
		[[ ! -e out ]]
	done
	run -1 cachepipe save --max-entries 10 key tree
	contains "$output" --max-entries
	run -3 cachepipe restore --fail-on-miss key
	mkdir huge
	truncate -s 5T huge/file || impossible "no file can be so large here"
	tar -Scf theirs huge
	run -1 limited cachepipe restore -C out - <theirs
	contains "$output" 'limit of 4.00 TiB'
	cachepipe restore -C out --max-bytes 6T - <theirs
}

@test "a stream of zeros that never ends, or a window past 2 GiB, is refused" {
	need zstd
	helper forge tar archive f:file:x
	cat archive <(head -c 100M /dev/zero) | zstd -q >bomb
	run -1 limited cachepipe restore - <bomb
	contains "$output" 'past the limit'
	printf '\x28\xb5\x2f\xfd\x00\xb0\x01\x00\x00' >window
	run -1 limited cachepipe restore - <window
	contains "$output" 'too much memory'
	[[ ! -e file ]]
}
